#include "models/score_objective.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "models/dense.hpp"
#include "runtime/parallel.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t tile = 32, most_stripes = 32;
constexpr std::size_t stripe_values = 25000; // worth a thread of its own
// Below this a weight or a loss counts as this or as zero, which keeps clear of subnormal numbers.
constexpr double tiny = 1e-290;

} // namespace

ScoreObjective::ScoreObjective(Map& map, const Data& data, const Loss& loss, std::size_t batch_size,
                               std::uint64_t seed, std::size_t threads)
    : map_(map), data_(data), loss_(loss), batches_(data.rows.count, batch_size, seed),
      columns_(map.predictor_size / data.outputs), threads_(threads),
      predictors_(data.outputs * data.rows.pitch) {
    const std::size_t size = batches_.size(), tiles = ceil_div(size, tile);
    const std::size_t count = std::clamp<std::size_t>(size * predictors_.size() / stripe_values, 1,
                                                      std::min(tiles, most_stripes));
    stripes_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
        stripes_[i].first = tiles * i / count * tile;
        stripes_[i].end = std::min(tiles * (i + 1) / count * tile, size);
        stripes_[i].scores = Buffer<double>(data.outputs * tile);
        stripes_[i].pull = Buffer<double>(predictors_.size());
    }
}

void ScoreObjective::evaluate(Point& point) {
    map_.predict(point.weights.data(), point.predictor.data());
    for (std::size_t k = 0; k < data_.outputs; ++k) {
        std::copy_n(&point.predictor[k * columns_], columns_, &predictors_[k * data_.rows.pitch]);
    }
    const std::size_t* rows = batches_.at(point.step);
    const auto work = [&](Tasks& tasks) {
        while (const auto task = tasks.next()) {
            scan(stripes_[*task], rows);
        }
    };
    run_tasks(stripes_.size(), threads_, std::cref(work));
    merge(point);
    map_.pull_back(point.weights.data(), point.predictor_gradient.data(), point.gradient.data());
}

void ScoreObjective::scan(Stripe& stripe, const std::size_t* rows) const {
    const std::size_t pitch = data_.rows.pitch;
    stripe.margin = stripe.shift = infinity;
    for (std::size_t first = stripe.first; first < stripe.end; first += tile) {
        const std::span chosen(rows + first, std::min(tile, stripe.end - first));
        for (std::size_t i = 0; i < chosen.size(); i += Rows::group) {
            for (std::size_t k = 0; k < data_.outputs; ++k) {
                data_.rows.margins(&chosen[i], &predictors_[k * pitch],
                                   &stripe.scores[k * tile + i]);
            }
        }
        const double before = stripe.shift;
        const double loss = data_.targets ? weigh_residuals(stripe, chosen)
                            : data_.labels
                                ? weigh_classes(stripe, chosen)
                                : weigh_margins(stripe, stripe.scores.data(), chosen.size());
        const double keep = first == stripe.first ? 0 : std::exp(stripe.shift - before);
        stripe.loss = (first == stripe.first ? 0 : keep * stripe.loss) + loss;
        for (std::size_t k = 0; k < data_.outputs; ++k) {
            double* weights = &stripe.scores[k * tile];
            std::size_t counted[tile], count = 0;
            for (std::size_t i = 0; i < chosen.size(); ++i) {
                counted[count] = chosen[i];
                weights[count] = weights[i];
                count += std::abs(weights[i]) < tiny ? 0 : 1;
            }
            data_.rows.combine(counted, weights, count, keep, &stripe.pull[k * pitch]);
        }
    }
}

double ScoreObjective::weigh_residuals(Stripe& stripe, std::span<const std::size_t> rows) const {
    double agreements[tile] = {}, loss = 0;
    for (std::size_t k = 0; k < data_.outputs; ++k) {
        double* scores = &stripe.scores[k * tile];
        for (std::size_t i = 0; i < rows.size(); ++i) {
            const double target = data_.targets[rows[i] * data_.outputs + k];
            agreements[i] += target * scores[i];
            scores[i] -= target;
        }
        loss += loss_.weigh(scores, rows.size(), 0);
    }
    stripe.margin =
        std::min(stripe.margin, *std::min_element(agreements, agreements + rows.size()));
    stripe.shift = 0;
    return loss;
}

double ScoreObjective::weigh_margins(Stripe& stripe, double* margins, std::size_t count) const {
    std::fill(margins + count, margins + tile, infinity);
    const double least = *std::min_element(margins, margins + count);
    stripe.margin = data_.labels ? stripe.margin : std::min(stripe.margin, least);
    stripe.shift = std::min(stripe.shift, loss_.shift(least));
    return loss_.weigh(margins, count, stripe.shift);
}

// An example's loss is that of one soft margin, -log sum exp(-lead), over its class's leads on the
// others. So the logistic loss becomes the softmax loss.
double ScoreObjective::weigh_classes(Stripe& stripe, std::span<const std::size_t> rows) const {
    const auto score = [&](std::size_t k, std::size_t i) { return &stripe.scores[k * tile + i]; };
    alignas(cache_line) double margins[tile] = {}, totals[tile];
    for (std::size_t i = 0; i < rows.size(); ++i) {
        margins[i] = std::exchange(*score(data_.labels[rows[i]], i), -infinity);
    }
    for (std::size_t i = 0; i < rows.size(); i += V::size) {
        V rival(-infinity), total(0);
        for (std::size_t k = 0; k < data_.outputs; ++k) {
            rival = max(rival, load(score(k, i)));
        }
        for (std::size_t k = 0; k < data_.outputs; ++k) {
            const V share = exp(load(score(k, i)) - rival);
            store(score(k, i), share);
            total += share;
        }
        store(margins + i, load(margins + i) - rival);
        store(totals + i, total);
    }
    stripe.margin = std::min(stripe.margin, *std::min_element(margins, margins + rows.size()));
    for (std::size_t i = 0; i < rows.size(); i += V::size) {
        store(margins + i, load(margins + i) - log(load(totals + i)));
    }
    const double loss = weigh_margins(stripe, margins, rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const double share = -margins[i] / totals[i];
        for (std::size_t k = 0; k < data_.outputs; ++k) {
            *score(k, i) *= share;
        }
        *score(data_.labels[rows[i]], i) = margins[i];
    }
    return loss;
}

void ScoreObjective::merge(Point& point) const {
    point.margin = std::ranges::min_element(stripes_, {}, &Stripe::margin)->margin;
    const double shift = std::ranges::min_element(stripes_, {}, &Stripe::shift)->shift;
    double factors[most_stripes], loss = 0;
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
        factors[i] = std::exp(shift - stripes_[i].shift);
        loss += factors[i] * stripes_[i].loss;
    }
    loss = std::max(loss, tiny); // an exact fit still has a logarithm
    point.log_loss = std::log(loss * (double(data_.rows.count) / double(batches_.size()))) - shift;

    std::fill_n(point.predictor_gradient.data(), map_.predictor_size, 0);
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
        for (std::size_t k = 0; k < data_.outputs; ++k) {
            double* gradient = &point.predictor_gradient[k * columns_];
            add_scaled(gradient, -factors[i] / loss, &stripes_[i].pull[k * data_.rows.pitch],
                       gradient, columns_);
        }
    }
}

} // namespace ibfast
