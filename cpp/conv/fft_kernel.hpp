// Circular correlation of one tile of signals by FFT. Each piece of the spectrum is computed,
// multiplied and inverted while it is in the L1 cache. All arrays fill the plan's grid.
#pragma once

#include <algorithm>

#include "fft/real_fft.hpp"
#include "runtime/scratch.hpp"

namespace ibfast {

template <class T> class FftKernel {
  public:
    FftKernel(const fft::RealFft<T>& plan, double scale, std::size_t grid_size, bool backward,
              bool lanes_share_filter, Scratch& scratch)
        : plan_(plan), pieces_(plan.pieces()), pitch_(plan.piece_size(0)),
          scale_(T(scale / (plan.gain * plan.gain * static_cast<double>(grid_size)))),
          work_(scratch.take<Complex<T>>(plan.work_size())),
          piece_(scratch.take<Complex<T>>(pitch_)) {
        if (lanes_share_filter) {
            shared_ = scratch.take<T>(2 * pieces_ * pitch_);
            if (!backward && plan.folded_size() > 0) {
                folded_ = scratch.take<T>(plan.folded_size());
            }
        } else {
            filter_ = scratch.take<Complex<T>>(pieces_ * pitch_);
        }
        if (backward) {
            grad_work_ = scratch.take<Complex<T>>(plan.work_size());
            grad_piece_ = scratch.take<Complex<T>>(pitch_);
            grad_filter_ = scratch.take<Complex<T>>(pieces_ * pitch_);
        }
    }

    void set_filters(const T* const* w) {
        plan_.begin(w, work_);
        for (std::size_t p = 0; p < pieces_; ++p) {
            Complex<T>* spectrum = shared_ ? piece_ : filter_ + p * pitch_;
            const std::size_t size = plan_.piece_size(p);
            plan_.analyse(work_, p, spectrum);
            rescale(spectrum, size);
            for (std::size_t i = 0; shared_ && i < 2 * size; ++i) {
                shared_[2 * p * pitch_ + i] = reinterpret_cast<const T*>(spectrum)[i * lanes<T>];
            }
        }
        if (folded_) {
            plan_.fold(shared_, folded_);
        }
    }

    void forward(const T* const* x, T* const* y) {
        plan_.begin(x, work_);
        if (folded_) {
            plan_.correlate_folded(work_, folded_);
        }
        for (std::size_t p = 0; !folded_ && p < pieces_; ++p) {
            plan_.correlate(work_, p, filter(p), piece_);
        }
        plan_.finish(work_, y);
    }

    // Also adds to the filters' gradient, which stays a spectrum until it is taken.
    void backward(const T* const* x, const T* const* grad, T* const* grad_x) {
        plan_.begin(x, work_);
        plan_.begin(grad, grad_work_);
        for (std::size_t p = 0; p < pieces_; ++p) {
            plan_.analyse(work_, p, piece_);
            plan_.analyse(grad_work_, p, grad_piece_);
            const Complex<T>* signal = piece_;
            Complex<T>*upstream = grad_piece_, *sum = grad_filter_ + p * pitch_;
            filter(p).visit([=, summing = summing_, size = plan_.piece_size(p)](auto at) {
                for (std::size_t i = 0; i < size; ++i) {
                    const Complex<T> g = upstream[i], term = times_conj(signal[i], g);
                    sum[i] = summing ? sum[i] + term : term;
                    upstream[i] = g * at(i);
                }
            });
            plan_.synthesise(grad_piece_, p, grad_work_);
        }
        plan_.finish(grad_work_, grad_x);
        summing_ = true;
    }

    void take_filter_gradients(T* const* grad_w) {
        for (std::size_t p = 0; p < pieces_; ++p) {
            rescale(grad_filter_ + p * pitch_, plan_.piece_size(p));
            plan_.synthesise(grad_filter_ + p * pitch_, p, work_);
        }
        plan_.finish(work_, grad_w);
        summing_ = false;
    }

  private:
    [[nodiscard]] fft::FilterPiece<T> filter(std::size_t piece) const {
        return {shared_ ? nullptr : filter_ + piece * pitch_,
                shared_ ? shared_ + 2 * piece * pitch_ : nullptr};
    }

    void rescale(Complex<T>* piece, std::size_t size) const {
        const Vec<T> scale(scale_);
        std::transform(piece, piece + size, piece, [&](Complex<T> value) { return value * scale; });
    }

    const fft::RealFft<T>& plan_;
    std::size_t pieces_, pitch_;
    T scale_;
    Complex<T>*work_, *piece_, *filter_ = nullptr;
    T *shared_ = nullptr, *folded_ = nullptr;
    Complex<T>*grad_work_ = nullptr, *grad_piece_ = nullptr, *grad_filter_ = nullptr;
    bool summing_ = false;
};

} // namespace ibfast
