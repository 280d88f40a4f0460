// Convolution of vectors by `ResidueFft`, without channels.
#pragma once

#include "conv/staging.hpp"
#include "fft/residue_fft.hpp"

namespace ibfast::conv {

template <class T> class ResidueKernel {
  public:
    ResidueKernel(const Plan& plan, const fft::ResidueFft<T>& fft, double scale, Scratch& scratch)
        : plan_(plan), fft_(fft), scratch_(scratch), scale_(T(scale / fft.gain())),
          filter_(fft.allocate(1, scratch)) {
        const bool backward = plan.request.pass == Pass::backward;
        work_ = fft.allocate((backward ? 2 : 1) * plan.method.tile, scratch);
        grad_filter_ = backward ? scratch.take_zeros<Complex<T>>(fft.size()) : nullptr;
    }

    void set_filters(const Tile<const T>& w) {
        fft_.analyse(rows(w_, w)[0], filter_);
        rescale(filter_, fft_.size(), scale_, plan_.reversed);
    }

    void forward(const Tile<const T>& x, const Tile<T>& y, Prefetcher& soon) {
        fft_.correlate(rows(x_, x), filter_, rows(y_, y), work_, soon);
        store(y_, y);
    }

    // Also adds to the filter's gradient, until that is taken. grad_x may be empty.
    void backward(const Tile<const T>& x, const Tile<const T>& grad, const Tile<T>& grad_x,
                  Prefetcher& soon) {
        fft_.backward(rows(x_, x), rows(grad_, grad), filter_, rows(grad_x_, grad_x), grad_filter_,
                      work_, soon);
        store(grad_x_, grad_x);
    }

    void take_filter_gradients(const Tile<T>& grad_w) {
        rescale(grad_filter_, fft_.size(), scale_, plan_.reversed);
        fft_.synthesise(grad_filter_, rows(grad_w_, grad_w)[0]);
        store(grad_w_, grad_w);
        std::fill_n(grad_filter_, fft_.size(), Complex<T>{Vec<T>(0), Vec<T>(0)});
    }

  private:
    // One kind of array's way into the FFT, or else out of it.
    template <class Value> struct Side {
        const Placement& placement;
        std::array<fft::Row<Value>, most_in_tile> rows{};
        std::array<T*, most_in_tile> grids{}; // for blocks that do not lie in one piece
        std::uint32_t block = UINT32_MAX;     // the latest, to which the next two belong
        Index start = 0;
        std::size_t count = 0;
    };

    template <class Value>
    std::span<const fft::Row<Value>> rows(Side<Value>& side, const Tile<Value>& tile) {
        const Placement& placement = side.placement;
        for (std::size_t i = 0; i < tile.count; ++i) {
            const Block& block = tile.blocks[i];
            if (std::exchange(side.block, block[2]) != block[2]) {
                side.start = placement.clipped ? -1 : placement.contiguous_from(block);
                side.count = placement.count(block);
            }
            if (side.start >= 0) {
                side.rows[i] = {tile.arrays[i] + side.start, side.count};
                continue;
            }
            T*& grid = side.grids[i];
            grid = grid ? grid : scratch_.take<T>(placement.grid_size);
            side.rows[i] = {grid, placement.grid_size};
            if constexpr (std::is_const_v<Value>) {
                std::fill_n(grid, placement.grid_size, T(0));
                placement.load(block, tile.arrays[i], grid);
            }
        }
        return {side.rows.data(), tile.count};
    }

    // Delivers the results that went to grids.
    static void store(const Side<T>& side, const Tile<T>& tile) {
        for (std::size_t i = 0; i < tile.count; ++i) {
            if (side.rows[i].values == side.grids[i]) {
                side.placement.store(tile.blocks[i], side.grids[i], tile.arrays[i]);
            }
        }
    }

    const Plan& plan_;
    const fft::ResidueFft<T>& fft_;
    Scratch& scratch_;
    T scale_;
    Complex<T>*filter_, *work_, *grad_filter_;
    Side<const T> x_{plan_.signal}, grad_{plan_.output}, w_{plan_.filter};
    Side<T> y_{plan_.output}, grad_x_{plan_.signal}, grad_w_{plan_.filter};
};

} // namespace ibfast::conv
