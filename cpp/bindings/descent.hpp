// What the bindings of models, losses and optimisers share.
#pragma once

#include "bindings/bindings.hpp"
#include "descent/optimizer.hpp"

namespace ibfast::bindings {

// An optimiser, with the number of weights for which it was made.
struct SizedOptimizer {
    std::unique_ptr<Optimizer> optimizer;
    std::size_t size;
};

// Rows of a tile's pitch, as an array (examples, columns).
inline Array<double> by_example(const double* rows, std::size_t columns, const Tile& tile) {
    Array<double> array({tile.size, columns});
    double* to = array.mutable_data();
    for (std::size_t i = 0; i < tile.size; ++i) {
        for (std::size_t k = 0; k < columns; ++k) {
            *to++ = rows[k * tile.pitch + i];
        }
    }
    return array;
}

// The reverse, into the tile's values.
inline void by_output(const Array<double>& array, std::size_t outputs, const Tile& tile) {
    const double* from = sized(array, tile.size * outputs);
    for (std::size_t i = 0; i < tile.size; ++i) {
        for (std::size_t k = 0; k < outputs; ++k) {
            tile.values[k * tile.pitch + i] = *from++;
        }
    }
}

} // namespace ibfast::bindings
