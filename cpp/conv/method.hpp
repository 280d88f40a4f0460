// The cost model: chooses direct sums or one of the FFT layouts, a grid, and blocks.
#pragma once

#include <algorithm>
#include <optional>

#include "conv/placement.hpp"
#include "fft/signal_fft.hpp"

namespace ibfast::conv {

enum class Pass : std::uint8_t {
    forward,
    backward,
    held // as forward, but by FFT in one block, so that its spectra also serve the gradients
};

// All that the choice depends on. The number of threads is no part of it.
struct Request {
    Geometry geometry;
    std::size_t filters, members;
    Pass pass;

    [[nodiscard]] bool has_channels() const {
        return geometry.inputs * geometry.outputs > 1 || pass == Pass::held;
    }
    bool operator==(const Request&) const = default;
};

// A tap's lag is how far it reads ahead of its output. Taps with lags outside this range read only
// zeros. On a circle, lags are reduced until they are inside it.
struct Lags {
    Index low, high;
};
Lags lags_of(const Axis& axis, bool circular);

// How one axis lies on the grid.
//
// Blocks follow the overlap-save method. Each owns `step` positions of the array that is written,
// which is y going forward and x going backward, and the other array comes with a halo for the
// filter's reach. So no two blocks write the same value.
struct Cut {
    Index grid = 1;
    Index step = 0; // or 0 if x and y both lie whole at the grid's start, and the grid wraps round
    // x may be dealt out into this many interleaved signals, which turns a stride into channels.
    // Positions then count within one of those.
    Index phases = 1;
    Index owned = 1, halo = 0; // positions of all blocks together, and of one block's halo

    [[nodiscard]] Index blocks() const { return step > 0 ? divide_up(owned, step) : 1; }
};

inline constexpr std::size_t most_in_tile = 16;
inline constexpr Index stacked_rows = 8;

struct Method {
    std::array<Cut, 3> cuts;
    std::optional<fft::Layout> layout; // none for direct sums, and for `ResidueFft`
    std::size_t tile = 1;              // the blocks that a kernel takes at once
    bool lanes_across_filters = false; // a tile holds several filters, not several blocks for one
    double cycles = 0;                 // for the whole job, roughly
    bool by_residues = false;
    bool stacked = false; // whether direct sums take `stacked_rows` rows of an image at once
};

// Axes of length 1 must come first.
template <class T> Method choose_method(const Request& request);

// A task is worth handing to another thread from about this many cycles.
inline constexpr double task_cycles = 4e4;

inline std::size_t useful_threads(double cycles, std::size_t threads) {
    return static_cast<std::size_t>(std::min(double(threads), cycles / task_cycles / 2 + 1));
}

} // namespace ibfast::conv
