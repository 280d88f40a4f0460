// What models do with a tile's slopes before they multiply by them.
#pragma once

#include "models/model.hpp"
#include "simd/vec.hpp"

namespace ibfast {

// For products in T.
template <class T> void drop_negligible_slopes(const Tile& tile, std::size_t outputs) {
    for (double* row = tile.values; row < tile.values + outputs * tile.pitch; row += tile.pitch) {
        for (std::size_t i = 0, size = tile.size; i < size; i += lanes<double>) {
            const Vec<double> slope = load(row + i);
            store(row + i, select(abs(slope) < least_slope<T>, Vec<double>(0), slope));
        }
    }
}

} // namespace ibfast
