#include "objective/objective.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/dense.hpp"

namespace ibfast {

Objective::Objective(Model& model, const Loss& loss, const Options& options)
    : model(model), loss(loss), rounded(options.rounded), runs(model.sizes.runs),
      examples(model.sizes.examples / options.data_sets),
      batch_size(options.batch_size == 0 ? examples : std::min(options.batch_size, examples)),
      singles(rounded ? model.sizes.weights : 0), all_(examples * runs + Tile::padding),
      drawn_(batch_size < examples ? batch_size * runs + Tile::padding : 0),
      batches_(drawn_.empty() ? 0 : runs, Batches(drawn_.empty() ? 0 : examples, batch_size)),
      whole_(model, loss, examples * runs, options.threads) {
    for (std::size_t i = 0; i < examples * runs; ++i) {
        all_[i] = i / runs;
    }
    if (!drawn_.empty() || loss.targets.noise > 0) {
        estimate_.emplace(model, loss, batch_size * runs, options.threads);
    }
    if (loss.targets.kind != Targets::Kind::reals) {
        wrong_ = zero_one_loss(loss.targets);
        errors_.emplace(model, *wrong_, examples * runs, options.threads);
    }
    const auto* linear = dynamic_cast<const LinearModel*>(&model);
    if (linear && loss.tailed() && !loss.targets.values && !options.entrywise && runs == 1) {
        screen_.emplace(*linear, loss);
    }
}

void Objective::assign(std::size_t lane, std::size_t data_set, std::uint64_t seed) {
    const std::size_t first = data_set * examples;
    for (std::size_t n = 0; first != draws_.firsts[lane] && n < examples; ++n) {
        all_[n * runs + lane] = first + n;
    }
    draws_.firsts[lane] = first;
    draws_.seeds[lane] = seed;
}

Batch Objective::draw(const Point& point) {
    std::copy_n(point.step.begin(), runs, draws_.steps.begin());
    if (drawn_.empty()) {
        return {all_.data(), examples * runs};
    }
    for (std::size_t lane = 0; lane < runs; ++lane) {
        batches_[lane].draw(draws_.seeds[lane], point.step[lane], draws_.firsts[lane],
                            &drawn_[lane], runs);
    }
    return {drawn_.data(), batch_size * runs};
}

void Objective::narrow(Point& point) const {
    if (rounded) {
        round_to_single(point.weights.data(), point.weights.size(), singles.data());
    }
}

Loop::Choice Objective::all_examples(const Point& point) {
    return {{all_.data(), examples * runs}, nullptr, screen_ ? &*screen_ : nullptr, point.pivot};
}

void Objective::evaluate(Point& point, bool narrowed) {
    if (!narrowed) {
        narrow(point);
    }
    if (!estimate_) {
        run(whole_, all_examples(point), point, true);
        return;
    }
    run(*estimate_, {draw(point), &draws_}, point, true);
    const double log_share = std::log(double(batch_size) / double(examples));
    for (std::size_t r = 0; r < runs; ++r) {
        point.log_loss[r] -= log_share;
    }
}

void Objective::measure(Point& point, bool with_gradient) {
    narrow(point);
    run(whole_, all_examples(point), point, with_gradient);
}

Each<double> Objective::errors(const double* weights, const Each<double>& margins) {
    Each<double> shares{};
    const auto separated = [](double margin) { return margin > 0; };
    if (errors_ && !std::all_of(margins.begin(), margins.begin() + runs, separated)) {
        const Batch all(all_.data(), examples * runs);
        const Tally& counts = errors_->sum(weights, all, true, nullptr);
        for (std::size_t r = 0; r < runs; ++r) {
            shares[r] = counts.loss[r] / double(examples);
        }
    }
    return shares;
}

void Objective::run(Loop& loop, Loop::Choice choice, Point& point, bool with_gradient) const {
    choice.singles = rounded ? singles.data() : nullptr;
    const Tally& tally =
        loop.log_sum(point.weights.data(), choice, with_gradient ? point.gradient.data() : nullptr);
    for (std::size_t r = 0; r < runs; ++r) {
        point.log_loss[r] = std::log(tally.loss[r]) - tally.shift[r] + loss.targets.log_scale;
        point.margin[r] = tally.margin[r];
    }
    point.tightest = tally.tightest;
}

} // namespace ibfast
