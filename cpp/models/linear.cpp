#include "models/linear.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/gemm.hpp"
#include "models/slopes.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr std::size_t tile_values = 32000;      // fit the L2 cache
constexpr std::size_t prefetched_values = 4096; // more would crowd the L1 cache
// With several outputs: long enough to repay packing the predictor, and no power of two, at which
// the outputs' rows would share a few sets of the cache.
constexpr std::size_t largest_product_tile = 120;

Model::Sizes sizes_of(const Map& map, const Rows& rows, std::size_t outputs) {
    const std::size_t fitting = tile_values / rows.pitch / Tile::padding * Tile::padding;
    const std::size_t largest = outputs == 1 ? LinearModel::largest_tile : largest_product_tile;
    return {.weights = map.weight_count,
            .examples = rows.count,
            .outputs = outputs,
            .sum = outputs == 1 ? rows.pitch : map.predictor_size,
            .work = outputs * rows.pitch,
            .tile = std::clamp(fitting, Tile::padding, largest)};
}

bool any_negligible(const double* slopes, std::size_t size) {
    const std::size_t whole = size - size % V::size;
    V::batch_bool_type found(false);
    for (std::size_t i = 0; i < whole; i += V::size) {
        found = found || abs(load(slopes + i)) < least_slope;
    }
    return any(found) || std::any_of(slopes + whole, slopes + size,
                                     [](double slope) { return std::abs(slope) < least_slope; });
}

// As Rows::combine, without reading the rows whose slopes are negligible.
void combine_sparsely(const Rows& rows, const std::size_t* examples, double* slopes,
                      std::size_t size, double keep, double* sum) {
    std::size_t counted[LinearModel::largest_tile], count = 0;
    for (std::size_t i = 0; i < size; ++i) {
        counted[count] = examples[i];
        slopes[count] = slopes[i];
        count += std::abs(slopes[i]) < least_slope ? 0 : 1;
    }
    rows.combine(counted, slopes, count, keep, sum);
}

} // namespace

LinearModel::LinearModel(Map& map, const Rows& rows, std::size_t outputs)
    : Model(sizes_of(map, rows, outputs)), rows(rows), map_(map),
      columns_(map.predictor_size / outputs), predictor_(map.predictor_size + Rows::padding) {}

void LinearModel::forward(const Tile& tile) const {
    if (sizes.outputs == 1) {
        for (std::size_t i = 0; i < tile.size; i += Rows::group) {
            rows.margins(tile.examples + i, predictor_.data(), tile.values + i);
        }
        return;
    }
    multiply({tile.size, columns_, sizes.outputs}, {rows.values, rows.pitch, 1, tile.examples},
             {predictor_.data(), 1, columns_}, 0, {tile.values, 1, tile.pitch});
}

void LinearModel::accumulate(const Tile& tile, double keep, double* sum) const {
    if (sizes.outputs > 1) {
        drop_negligible_slopes(tile, sizes.outputs);
        multiply({sizes.outputs, tile.size, columns_}, {tile.values, tile.pitch},
                 {rows.values, rows.pitch, 1, tile.examples}, keep, {sum, columns_});
        return;
    }
    for (std::size_t i = 0; i < tile.size; i += largest_tile, keep = 1) {
        const std::size_t size = std::min(largest_tile, tile.size - i);
        if (any_negligible(tile.values + i, size)) {
            combine_sparsely(rows, tile.examples + i, tile.values + i, size, keep, sum);
        } else {
            rows.combine(tile.examples + i, tile.values + i, size, keep, sum);
        }
    }
}

void LinearModel::prefetch(Batch examples) const {
    for (std::size_t n = 0; n < std::min(examples.size(), prefetched_values / rows.pitch); ++n) {
        for (std::size_t i = 0; i < rows.pitch; i += cache_line / sizeof(double)) {
            __builtin_prefetch(rows[examples[n]] + i);
        }
    }
}

} // namespace ibfast
