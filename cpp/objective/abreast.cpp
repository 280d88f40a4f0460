#include "objective/abreast.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/gemm.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// A tile's rows stay in the L2 cache between the two products, and its slopes in the L1 cache.
constexpr std::size_t tile_values = 32000, largest_tile = 64;

Buffer<double> in_every_lane(const double* values, std::size_t size) {
    Buffer<double> spread(values ? size * V::size : 0);
    for (std::size_t i = 0; i < spread.size(); ++i) {
        spread[i] = values[i / V::size];
    }
    return spread;
}

} // namespace

Points::Points(const Map& single)
    : map(single.abreast()), weights(map->weight_count), gradient(map->weight_count),
      predictor(map->predictor_size), upstream(map->predictor_size), values(largest_tile * V::size),
      log_loss(0) {}

// As in a stripe of the loop over data, the loss so far is the true one times exp(shift).
struct AbreastObjective::Sums {
    V loss{0.0}, shift{HUGE_VAL};
    double keep[V::size]{}; // what takes earlier tiles to the last one's shift
};

bool AbreastObjective::suits(const Objective& single) {
    const auto* linear = dynamic_cast<const LinearModel*>(&single.model);
    return linear && linear->sizes.outputs == 1 && single.exact() &&
           dynamic_cast<const AbreastLoss*>(&single.loss) && linear->map().abreast();
}

AbreastObjective::AbreastObjective(const Objective& single)
    : model(dynamic_cast<const LinearModel&>(single.model)),
      loss_(dynamic_cast<const AbreastLoss&>(single.loss)),
      tile_(std::clamp(tile_values / model.rows.pitch / Tile::padding * Tile::padding,
                       2 * Tile::padding, largest_tile)),
      targets_(in_every_lane(loss_.targets.values, model.rows.count)),
      weights_(in_every_lane(loss_.targets.weights, model.rows.count)) {}

void AbreastObjective::evaluate(std::span<Points> all) {
    const Rows& rows = model.rows;
    const std::size_t count = all.size(), columns = model.map().predictor_size;
    Sums sums[most_columns];
    Column forward[most_columns], backward[most_columns];
    for (std::size_t v = 0; v < count; ++v) {
        forward[v] = {all[v].predictor.data(), nullptr, all[v].values.data()};
    }
    for (std::size_t first = 0; first < rows.count; first += tile_) {
        const std::size_t size = std::min(tile_, rows.count - first);
        const Factor data{rows[first], rows.pitch};
        multiply_columns(size, columns, data, {forward, count});
        for (std::size_t v = 0; v < count; ++v) {
            weigh(all[v], first, size, sums[v]);
            backward[v] = {all[v].values.data(), first > 0 ? sums[v].keep : nullptr,
                           all[v].upstream.data()};
        }
        multiply_columns(columns, size, data.transposed(), {backward, count});
    }
    for (std::size_t v = 0; v < count; ++v) {
        all[v].log_loss = log(sums[v].loss) - sums[v].shift;
    }
}

// Replaces a tile's outputs by slopes. The last tile also divides everything by the whole loss.
void AbreastObjective::weigh(Points& points, std::size_t first, std::size_t size,
                             Sums& sums) const {
    double* values = points.values.data();
    const std::size_t entries = size * V::size;
    double shifts[V::size] = {}, losses[V::size];
    if (loss_.tailed()) {
        V least(HUGE_VAL);
        for (std::size_t i = 0; i < entries; i += V::size) {
            least = select(load(values + i) < least, load(values + i), least);
        }
        store(shifts, least);
        std::ranges::transform(shifts, shifts, [&](double margin) { return loss_.shift(margin); });
    }
    const V shift = min(sums.shift, load(shifts)),
            keep = first > 0 ? exp(shift - sums.shift) : V(0);
    store(shifts, shift);
    const auto part = [&](const Buffer<double>& all) {
        return all.size() > 0 ? &all[first * V::size] : nullptr;
    };
    loss_.weigh_abreast({nullptr, entries, values, entries, nullptr},
                        {part(targets_), part(weights_), values}, shifts, losses);
    sums.shift = shift;
    sums.loss = keep * sums.loss + load(losses);
    V factor(1);
    if (first + size == model.rows.count) {
        sums.loss = select(sums.loss < least_loss, V(least_loss), sums.loss);
        factor = 1.0 / sums.loss;
    }
    store(sums.keep, select(keep < least_slope, V(0), keep * factor));
    for (std::size_t i = 0; i < entries; i += V::size) {
        const V slope = load(values + i);
        store(values + i, select(abs(slope) < least_slope, V(0), slope) * factor);
    }
}

void AbreastObjective::prepare(Points& points) {
    points.map->predict(points.weights.data(), points.predictor.data());
}

void AbreastObjective::differentiate(Points& points) {
    points.map->pull_back(points.weights.data(), points.upstream.data(), points.gradient.data());
}

} // namespace ibfast
