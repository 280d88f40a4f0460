// What the bindings of models, losses and optimisers share.
#pragma once

#include "bindings/bindings.hpp"
#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"

namespace ibfast::bindings {

// An optimiser, with what it was made for.
struct SizedOptimizer {
    std::unique_ptr<Optimizer> optimizer;
    Layout layout;
    std::size_t runs;
    Settings settings = {};
};

// Rows of a tile's pitch, as (examples, columns).
inline Array<double> by_example(const double* rows, std::size_t columns, const Tile& tile) {
    Array<double> array({tile.size, columns});
    transpose(columns, tile.size, rows, tile.pitch, array.mutable_data(), columns);
    return array;
}

// The reverse, into the tile's values.
inline void by_output(const Array<double>& array, std::size_t outputs, const Tile& tile) {
    transpose(tile.size, outputs, sized(array, tile.size * outputs), outputs, tile.values,
              tile.pitch);
}

} // namespace ibfast::bindings
