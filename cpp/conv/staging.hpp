// Moves a tile of arrays between the caller's memory and the grid that a kernel works on. Where the
// two agree, nothing is copied.
#pragma once

#include <algorithm>
#include <array>

#include "conv/method.hpp"
#include "conv/window.hpp"
#include "runtime/scratch.hpp"

namespace ibfast {

// Taps beyond the signal's size wrap round onto earlier ones.
inline Extent wrapped_taps(const Convolution& job) {
    return {std::min(job.taps.rows, job.signal.rows),
            std::min(job.taps.columns, job.signal.columns)};
}

// How one kind of array lies on the grid.
struct Placement {
    Window window;
    bool periodic_outside; // whether the caller holds the window's periodic side
    std::size_t size, grid_size;
    bool in_place;
};

struct Placements {
    Placement signal, output, filter;

    // Along an axis that the grid wraps, the origin shifts the filter. Along a padded one, it
    // shifts the signal's periodic extension.
    Placements(const Convolution& job, const Method& method) {
        const Extent size = job.signal, grid = method.grid, taps = wrapped_taps(job);
        Extent reach = size, period = size, signal_shift{0, 0}, filter_shift = job.origin;
        for (const auto axis : {&Extent::rows, &Extent::columns}) {
            if (!method.layout || grid.*axis != size.*axis) {
                reach.*axis += taps.*axis - 1;
                period.*axis = taps.*axis;
                std::swap(signal_shift.*axis, filter_shift.*axis);
            }
        }
        const bool exact = method.layout && grid == size;
        const Extent filter_grid = method.layout ? grid : taps;
        signal = {{reach, grid.columns, size, size.columns, signal_shift},
                  true,
                  size.size(),
                  grid.size(),
                  exact};
        output = {{size, grid.columns, size, size.columns}, true, size.size(), grid.size(), exact};
        filter = {{job.taps, job.taps.columns, period, filter_grid.columns, filter_shift},
                  false,
                  job.taps.size(),
                  filter_grid.size(),
                  job.taps == period && period == filter_grid && filter_shift == Extent{0, 0}};
    }
};

// A null pointer marks a lane that the batch does not fill.
template <class T> using Tile = std::array<T*, lanes<std::remove_const_t<T>>>;

// The grids of one tile, each followed by a vector of slack. Allocated on first use.
template <class T> class Grids {
  public:
    Grids(const Placement& placement, std::size_t count, Scratch& scratch)
        : placement(placement), count(count), scratch_(scratch) {}

    T* operator[](std::size_t lane) {
        if (grids_[lane] == nullptr) {
            grids_[lane] = scratch_.take_zeros<T>(placement.grid_size + lanes<T>);
        }
        return grids_[lane];
    }

    const Placement& placement;
    const std::size_t count;

  private:
    Scratch& scratch_;
    Tile<T> grids_{};
};

template <class T> Tile<const T> stage_inputs(Tile<const T> arrays, Grids<T>& grids) {
    const Placement& placement = grids.placement;
    for (std::size_t lane = 0; lane < grids.count; ++lane) {
        const T* array = arrays[lane];
        if (array != nullptr && placement.in_place) {
            continue;
        }
        T* grid = grids[lane];
        if (array == nullptr || !placement.periodic_outside) {
            std::fill_n(grid, placement.grid_size, T(0));
        }
        if (array != nullptr && placement.periodic_outside) {
            placement.window.unroll(array, grid);
        } else if (array != nullptr) {
            placement.window.add_wrapped(array, grid);
        }
        arrays[lane] = grid;
    }
    return arrays;
}

// Where a kernel should write the results that are bound for `arrays`.
template <class T> Tile<T> stage_outputs(Tile<T> arrays, Grids<T>& grids) {
    for (std::size_t lane = 0; lane < grids.count; ++lane) {
        if (arrays[lane] == nullptr || !grids.placement.in_place) {
            arrays[lane] = grids[lane];
        }
    }
    return arrays;
}

// Brings those results back, by the adjoint of stage_inputs.
template <class T> void deliver(const Tile<T>& arrays, Grids<T>& grids) {
    const Placement& placement = grids.placement;
    const Window& window = placement.window;
    for (std::size_t lane = 0; lane < grids.count && !placement.in_place; ++lane) {
        if (arrays[lane] == nullptr) {
            continue;
        }
        if (!placement.periodic_outside) {
            window.unroll(grids[lane], arrays[lane]);
        } else if (window.count == window.period && window.shift == Extent{0, 0}) {
            const Window crop{window.count, window.periodic_pitch, window.count, window.flat_pitch};
            crop.unroll(grids[lane], arrays[lane]);
        } else {
            std::fill_n(arrays[lane], placement.size, T(0));
            window.add_wrapped(grids[lane], arrays[lane]);
        }
    }
}

} // namespace ibfast
