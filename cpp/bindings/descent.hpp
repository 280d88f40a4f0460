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

// Rows of a tile's pitch, as (examples, columns).
inline void by_example(const double* rows, std::size_t columns, const Tile& tile, double* to) {
    for (std::size_t i = 0; i < tile.size; ++i) {
        for (std::size_t k = 0; k < columns; ++k) {
            *to++ = rows[k * tile.pitch + i];
        }
    }
}

inline Array<double> by_example(const double* rows, std::size_t columns, const Tile& tile) {
    Array<double> array({tile.size, columns});
    by_example(rows, columns, tile, array.mutable_data());
    return array;
}

// The reverse, into the tile's values.
inline void by_output(const double* from, std::size_t outputs, const Tile& tile) {
    for (std::size_t i = 0; i < tile.size; ++i) {
        for (std::size_t k = 0; k < outputs; ++k) {
            tile.values[k * tile.pitch + i] = *from++;
        }
    }
}

inline void by_output(const Array<double>& array, std::size_t outputs, const Tile& tile) {
    by_output(sized(array, tile.size * outputs), outputs, tile);
}

} // namespace ibfast::bindings
