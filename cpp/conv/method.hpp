// Chooses how to convolve: by direct sums or by one of the FFT layouts, and on what grid.
#pragma once

#include <algorithm>
#include <optional>

#include "conv/conv.hpp"
#include "fft/real_fft.hpp"

namespace ibfast {

struct Method {
    // Along each axis, either the signal's own size, or room for the signal and the filter's reach
    // beyond it. The second serves lengths with large prime factors, and direct sums.
    Extent grid;
    std::optional<fft::Layout> layout; // none for direct sums
    double cost = 0;                   // rough cycles for one tile of signals, one way
    bool lanes_across_filters = false; // a tile holds several filters, not several members of one
};

// `taps` is no larger than `signal`. The choice does not depend on the number of threads.
template <class T>
Method choose_method(Extent signal, Extent taps, std::size_t filters, std::size_t members);

// The best FFT for `count` separate arrays.
template <class T> Method choose_transform(Extent signal, Extent taps, std::size_t count);

// A task is worth handing to another thread from about this many cycles.
inline constexpr double task_cycles = 4e4;

inline std::size_t useful_threads(double cycles, std::size_t threads) {
    return std::min(threads, static_cast<std::size_t>(cycles / task_cycles / 2) + 1);
}

} // namespace ibfast
