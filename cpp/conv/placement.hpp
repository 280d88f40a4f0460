// Where an array lies on the grid that a kernel works on. Padding, cropping, periodic extension,
// blocks, stride, dilation and the wrapping of long filters are all this one map or its adjoint.
#pragma once

#include <cstdint>
#include <span>

#include "conv/conv.hpp"

namespace ibfast::conv {

using Index = Axis::Index;

// Which stretch of each axis is on the grid.
using Block = std::array<std::uint32_t, 3>;

// The map along one axis: for each block, some runs of evenly spaced elements.
struct Track {
    struct Run {
        Index array, grid, length;
    };

    Index array_size, grid_size;
    Index array_step = 1, grid_step = 1; // within a run
    std::vector<Run> runs{};
    std::vector<std::size_t> starts{0}; // of each block's runs

    // Adds a block. Element i of the array is at position i * grid_step, again after every `period`
    // positions unless that is 0, and the first `count` cells hold positions start + g *
    // array_step. One of the two steps is 1.
    void add_block(Index start, Index count, Index period);

    [[nodiscard]] std::span<const Run> operator[](std::size_t block) const {
        return {runs.data() + starts[block], runs.data() + starts[block + 1]};
    }
};

class Placement {
  public:
    Placement() = default;
    // Each element is `parts` numbers.
    Placement(std::array<Track, 3> tracks, Index parts);

    // The grid must hold zeros outside the block, and everywhere if the placement wraps.
    template <class T> void load(Block block, const T* array, T* grid) const;
    template <class T> void store(Block block, const T* grid, T* array, bool add = false) const;

    // The numbers that a load or a store moves.
    [[nodiscard]] std::size_t count(Block block) const;

    // Where the block starts in the array, if it lies in one piece there and at the grid's start.
    // Otherwise -1.
    [[nodiscard]] Index contiguous_from(Block block) const;

    std::size_t size = 0, grid_size = 0; // in numbers
    bool wraps = false;                  // several elements may share a cell
    bool clipped = false; // some taps read only zeros, so are on no grid, and a store clears them
    // For an array that lies on one grid one to one, its place in the FFT's `slots()`. Else empty.
    std::vector<std::uint32_t> slots;

  private:
    template <bool Load, class T> void copy(Block block, const T* from, T* to, bool add) const;

    std::array<Track, 3> tracks_{}; // with places and steps in numbers
    Index parts_ = 1;
};

constexpr Index floor_div(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr Index modulo(Index a, Index b) { return a - floor_div(a, b) * b; }
constexpr Index divide_up(Index a, Index b) { return -floor_div(-a, b); }

} // namespace ibfast::conv
