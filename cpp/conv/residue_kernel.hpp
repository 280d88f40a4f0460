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
        const std::size_t inputs = plan.request.pass == Pass::backward ? 2 : 1;
        batch_ = std::clamp<std::size_t>(batch_bytes / (inputs * fft.size() * sizeof(Complex<T>)),
                                         1, plan.method.tile);
        // Prefetching pays if the data overflow the L2 cache, and a few spectra do not.
        const std::size_t numbers = plan.request.filters * plan.request.members * plan.signal.size;
        prefetching_ = numbers * sizeof(T) > cache_bytes / 2 &&
                       fft.size() * sizeof(Complex<T>) < cache_bytes / 4;
        work_ = fft.allocate(inputs * batch_, scratch);
        if (inputs == 2) {
            grad_filter_ = scratch.take_zeros<Complex<T>>(fft.size());
        }
    }

    void set_filters(const Tile<const T>& w) {
        fft_.analyse(rows(w_, w, 0)[0], filter_);
        rescale(filter_);
    }

    void forward(const Tile<const T>& x, const Tile<T>& y) {
        for (std::size_t first = 0; first < x.count; first += batch_) {
            fft::Prefetcher soon;
            expect(soon, y_, y, first);
            expect(soon, x_, x, first + batch_);
            fft_.correlate(rows(x_, x, first), filter_, rows(y_, y, first), work_, soon);
            store(y_, y, first);
        }
    }

    // Also adds to the filter's gradient, until that is taken. grad_x may be empty.
    void backward(const Tile<const T>& x, const Tile<const T>& grad, const Tile<T>& grad_x) {
        for (std::size_t first = 0; first < x.count; first += batch_) {
            fft::Prefetcher soon;
            expect(soon, grad_x_, grad_x, first);
            expect(soon, x_, x, first + batch_);
            expect(soon, grad_, grad, first + batch_);
            fft_.backward(rows(x_, x, first), rows(grad_, grad, first), filter_,
                          rows(grad_x_, grad_x, first), grad_filter_, work_, soon);
            store(grad_x_, grad_x, first);
        }
    }

    void take_filter_gradients(const Tile<T>& grad_w) {
        rescale(grad_filter_);
        fft_.synthesise(grad_filter_, rows(grad_w_, grad_w, 0)[0]);
        store(grad_w_, grad_w, 0);
        std::fill_n(grad_filter_, fft_.size(), Complex<T>{Vec<T>(0), Vec<T>(0)});
    }

  private:
    // Short rows go through each pass together, as many as leave room in the L1 cache.
    static constexpr std::size_t batch_bytes = std::size_t{16} << 10;

    static constexpr std::size_t cache_bytes = std::size_t{1} << 20;

    // One kind of array's way into the FFT, or else out of it.
    template <class Value> struct Side {
        const Placement& placement;
        std::array<fft::Row<Value>, most_in_tile> rows{};
        std::array<T*, most_in_tile> grids{}; // for blocks that do not lie in one piece
        std::uint32_t block = UINT32_MAX;     // the latest, to which the next two belong
        Index start = 0;
        std::size_t count = 0;

        bool lies_in_one_piece(const Block& next) {
            if (std::exchange(block, next[2]) != next[2]) {
                start = placement.clipped ? -1 : placement.contiguous_from(next);
                count = placement.count(next);
            }
            return start >= 0;
        }
    };

    template <class Value>
    void expect(fft::Prefetcher& soon, Side<Value>& side, const Tile<Value>& tile,
                std::size_t first) const {
        for (std::size_t i = first; prefetching_ && i < std::min(first + batch_, tile.count); ++i) {
            if (side.lies_in_one_piece(tile.blocks[i])) {
                soon.add(tile.arrays[i] + side.start, side.count);
            }
        }
    }

    template <class Value>
    std::span<const fft::Row<Value>> rows(Side<Value>& side, const Tile<Value>& tile,
                                          std::size_t first) {
        const Placement& placement = side.placement;
        const std::size_t count = first < tile.count ? std::min(batch_, tile.count - first) : 0;
        for (std::size_t i = 0; i < count; ++i) {
            const Block& block = tile.blocks[first + i];
            if (side.lies_in_one_piece(block)) {
                side.rows[i] = {tile.arrays[first + i] + side.start, side.count};
                continue;
            }
            T*& grid = side.grids[i];
            grid = grid ? grid : scratch_.take<T>(placement.grid_size);
            side.rows[i] = {grid, placement.grid_size};
            if constexpr (std::is_const_v<Value>) {
                std::fill_n(grid, placement.grid_size, T(0));
                placement.load(block, tile.arrays[first + i], grid);
            }
        }
        return {side.rows.data(), count};
    }

    // Delivers the results that went to grids.
    void store(const Side<T>& side, const Tile<T>& tile, std::size_t first) const {
        for (std::size_t i = 0; i < batch_ && first + i < tile.count; ++i) {
            if (side.rows[i].values == side.grids[i]) {
                side.placement.store(tile.blocks[first + i], side.grids[i], tile.arrays[first + i]);
            }
        }
    }

    // Also turns a reversed filter's spectrum into that of one at its lags, and back.
    void rescale(Complex<T>* spectrum) const {
        const Vec<T> re(scale_), im(plan_.reversed ? -scale_ : scale_);
        std::transform(spectrum, spectrum + fft_.size(), spectrum,
                       [&](Complex<T> value) { return Complex<T>{value.re * re, value.im * im}; });
    }

    const Plan& plan_;
    const fft::ResidueFft<T>& fft_;
    Scratch& scratch_;
    T scale_;
    std::size_t batch_;
    bool prefetching_;
    Complex<T>*filter_, *work_, *grad_filter_ = nullptr;
    Side<const T> x_{plan_.signal}, grad_{plan_.output}, w_{plan_.filter};
    Side<T> y_{plan_.output}, grad_x_{plan_.signal}, grad_w_{plan_.filter};
};

} // namespace ibfast::conv
