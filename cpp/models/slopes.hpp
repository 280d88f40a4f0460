// What models do with a tile's slopes before they multiply by them.
#pragma once

#include "models/model.hpp"
#include "simd/vec.hpp"

namespace ibfast {

inline void drop_negligible_slopes(const Tile& tile, std::size_t outputs) {
    for (std::size_t i = 0; i < outputs * tile.pitch; i += lanes<double>) {
        const Vec<double> slope = load(tile.values + i);
        store(tile.values + i, select(abs(slope) < least_slope, Vec<double>(0), slope));
    }
}

} // namespace ibfast
