// Moves a tile of blocks between the caller's arrays and an FFT. Where the FFT can pad and crop as
// it loads and stores, nothing is copied.
#pragma once

#include <algorithm>
#include <array>

#include "conv/plan.hpp"
#include "runtime/prefetcher.hpp"
#include "runtime/scratch.hpp"

namespace ibfast::conv {

// Blocks that a kernel takes at once. Each array is a whole example.
template <class T> struct Tile {
    std::size_t count = 0;
    std::array<T*, most_in_tile> arrays;
    std::array<Block, most_in_tile> blocks;

    void add(T* array, Block block = {}) {
        arrays[count] = array;
        blocks[count++] = block;
    }
};

// Scales a filter's spectrum. That of a reversed filter becomes that of one at its lags, and back.
template <class T> void rescale(Complex<T>* spectrum, std::size_t size, T scale, bool reversed) {
    const Vec<T> re(scale), im(reversed ? -scale : scale);
    std::transform(spectrum, spectrum + size, spectrum,
                   [&](Complex<T> value) { return Complex<T>{value.re * re, value.im * im}; });
}

// One kind of array's way into an FFT, or else out of it. Its grids are allocated on first use.
template <class T> class Stage {
  public:
    Stage(const fft::SignalFft<T>& fft, const Placement& placement, Scratch& scratch)
        : fft_(fft), placement_(placement), scratch_(scratch), width_(fft.signals_per_tile()) {}

    // Lanes that the tile does not fill hold zeros.
    void begin(const Tile<const T>& tile, Complex<T>* work) {
        const T* arrays[lanes<T>];
        const auto signals = in_place(tile, arrays, true);
        for (std::size_t lane = 0; signals.count == 0 && lane < tile.count; ++lane) {
            const Block block = tile.blocks[lane];
            const bool full = placement_.count(block) == placement_.grid_size && !placement_.wraps;
            if (const Index start = full ? placement_.contiguous_from(block) : -1; start >= 0) {
                arrays[lane] = tile.arrays[lane] + start;
                continue;
            }
            if (grids_[lane] && !full && (loaded_[lane] != block || placement_.wraps)) {
                std::fill_n(grids_[lane], placement_.grid_size, T(0));
            }
            placement_.load(loaded_[lane] = block, tile.arrays[lane], grid(lane));
            arrays[lane] = grids_[lane];
        }
        fft_.begin(signals.count > 0 ? signals
                                     : fft::Signals<const T>{arrays, placement_.grid_size},
                   work);
    }

    // With `add`, the results are added to the arrays.
    void finish(Complex<T>* work, const Tile<T>& tile, bool add = false) {
        T* arrays[lanes<T>];
        if (const auto signals = in_place(tile, arrays, !add); signals.count > 0) {
            fft_.finish(work, signals);
            return;
        }
        for (std::size_t lane = 0; lane < tile.count; ++lane) {
            arrays[lane] = grid(lane);
        }
        fft_.finish(work, {arrays, placement_.grid_size});
        for (std::size_t lane = 0; lane < tile.count; ++lane) {
            placement_.store(tile.blocks[lane], arrays[lane], tile.arrays[lane], add);
        }
    }

  private:
    // The tile as the FFT can take it where it lies, or else with a count of 0.
    template <class Value>
    fft::Signals<Value> in_place(const Tile<Value>& tile, Value** arrays, bool wanted) {
        for (std::size_t lane = tile.count; lane < width_; ++lane) {
            arrays[lane] = grid(lanes<T>);
        }
        if (wanted && !placement_.slots.empty()) {
            std::copy_n(tile.arrays.begin(), tile.count, arrays);
            return {arrays, placement_.size, placement_.slots.data()};
        }
        const std::size_t count =
            wanted && !placement_.clipped ? placement_.count(tile.blocks[0]) : 0;
        for (std::size_t lane = 0; lane < tile.count; ++lane) {
            const Index start = placement_.contiguous_from(tile.blocks[lane]);
            if (start < 0 || placement_.count(tile.blocks[lane]) != count) {
                return {arrays, 0};
            }
            arrays[lane] = tile.arrays[lane] + start;
        }
        return {arrays, count};
    }

    T* grid(std::size_t lane) {
        if (grids_[lane] == nullptr) {
            grids_[lane] = scratch_.take_zeros<T>(placement_.grid_size);
        }
        return grids_[lane];
    }

    const fft::SignalFft<T>& fft_;
    const Placement& placement_;
    Scratch& scratch_;
    std::size_t width_;
    std::array<T*, lanes<T> + 1> grids_{}; // the last serves all idle lanes
    std::array<Block, lanes<T>> loaded_{};
};

} // namespace ibfast::conv
