#include "objective/objective.hpp"

#include <cmath>

namespace ibfast {

Objective::Objective(Model& model, const Loss& loss, const Options& options)
    : model(model), loss(loss), all_(model.sizes.examples, 0, 0),
      batches_(model.sizes.examples, options.batch_size, options.seed),
      whole_(model, loss, all_.size(), options.threads) {
    if (batches_.size() < all_.size() || loss.targets.noise > 0) {
        estimate_.emplace(model, loss, batches_.size(), options.threads);
    }
    const auto* linear = dynamic_cast<const LinearModel*>(&model);
    if (linear && loss.tailed() && !loss.targets.values && !options.entrywise) {
        screen_.emplace(*linear, loss);
    }
}

void Objective::evaluate(Point& point) {
    if (!estimate_) {
        measure(point);
        return;
    }
    const Loop::Choice choice{batches_.at(point.step), &point.step};
    note(estimate_->log_sum(point.weights.data(), choice, point.gradient.data()), point);
    point.log_loss += std::log(double(all_.size()) / double(batches_.size()));
}

void Objective::measure(Point& point, bool with_gradient) {
    const Loop::Choice choice{all_.at(0), nullptr, screen_ ? &*screen_ : nullptr, point.pivot};
    double* gradient = with_gradient ? point.gradient.data() : nullptr;
    note(whole_.log_sum(point.weights.data(), choice, gradient), point);
}

void Objective::note(const Tally& tally, Point& point) {
    point.log_loss = std::log(tally.loss) - tally.shift;
    point.margin = tally.margin;
    point.tightest = tally.tightest;
}

} // namespace ibfast
