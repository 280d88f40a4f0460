// Convolution of a tile of blocks by FFT, without channels. Each piece of the spectrum is computed,
// multiplied and inverted while it is in the L1 cache.
#pragma once

#include <algorithm>

#include "conv/staging.hpp"

namespace ibfast::conv {

template <class T> class FftKernel {
  public:
    FftKernel(const Plan& plan, const fft::SignalFft<T>& fft, double scale, Scratch& scratch)
        : fft_(fft), pieces_(fft.pieces()), pitch_(fft.piece_size(0)),
          scale_(T(scale / plan.gain())), reversed_(plan.reversed), x_(fft, plan.signal, scratch),
          y_(fft, plan.output, scratch), w_(fft, plan.filter, scratch),
          grad_x_(fft, plan.signal, scratch), grad_w_(fft, plan.filter, scratch),
          work_(scratch.take<Complex<T>>(fft.work_size())),
          piece_(scratch.take<Complex<T>>(pitch_)) {
        const bool backward = plan.request.pass == Pass::backward;
        if (plan.method.tile > 1 && !plan.method.lanes_across_filters) {
            shared_ = scratch.take<T>(2 * pieces_ * pitch_);
            if (!backward && fft.folded_size() > 0) {
                folded_ = scratch.take<T>(fft.folded_size());
            }
        } else {
            filter_ = scratch.take<Complex<T>>(pieces_ * pitch_);
        }
        if (backward) {
            grad_work_ = scratch.take<Complex<T>>(fft.work_size());
            grad_piece_ = scratch.take<Complex<T>>(pitch_);
            grad_filter_ = scratch.take<Complex<T>>(pieces_ * pitch_);
        }
    }

    void set_filters(const Tile<const T>& w) {
        w_.begin(w, work_);
        for (std::size_t p = 0; p < pieces_; ++p) {
            Complex<T>* spectrum = shared_ ? piece_ : filter_ + p * pitch_;
            const std::size_t size = fft_.piece_size(p);
            fft_.analyse(work_, p, spectrum);
            rescale(spectrum, size, scale_, reversed_);
            for (std::size_t i = 0; shared_ && i < 2 * size; ++i) {
                shared_[2 * p * pitch_ + i] = reinterpret_cast<const T*>(spectrum)[i * lanes<T>];
            }
        }
        if (folded_) {
            fft_.fold(shared_, folded_);
        }
    }

    void forward(const Tile<const T>& x, const Tile<T>& y, Prefetcher& soon) {
        x_.begin(x, work_);
        soon.spread_over((folded_ ? 1 : pieces_) + 1);
        soon.step();
        if (folded_) {
            fft_.correlate_folded(work_, folded_);
            soon.step();
        }
        for (std::size_t p = 0; !folded_ && p < pieces_; ++p) {
            fft_.correlate(work_, p, filter(p), piece_);
            soon.step();
        }
        y_.finish(work_, y);
    }

    // Also adds to the filters' gradient, which stays a spectrum until it is taken. grad_x may be
    // empty.
    void backward(const Tile<const T>& x, const Tile<const T>& grad, const Tile<T>& grad_x,
                  Prefetcher& soon) {
        soon.spread_over(3 * pieces_);
        x_.begin(x, work_);
        y_.begin(grad, grad_work_);
        for (std::size_t p = 0; p < pieces_; ++p) {
            soon.step();
            fft_.analyse(work_, p, piece_);
            soon.step();
            fft_.analyse(grad_work_, p, grad_piece_);
            const Complex<T>* signal = piece_;
            Complex<T>*upstream = grad_piece_, *sum = grad_filter_ + p * pitch_;
            filter(p).visit([=, summing = summing_, size = fft_.piece_size(p)](auto at) {
                for (std::size_t i = 0; i < size; ++i) {
                    const Complex<T> g = upstream[i], term = times_conj(signal[i], g);
                    sum[i] = summing ? sum[i] + term : term;
                    upstream[i] = g * at(i);
                }
            });
            soon.step();
            fft_.synthesise(grad_piece_, p, grad_work_);
        }
        if (grad_x.count > 0) {
            grad_x_.finish(grad_work_, grad_x);
        }
        summing_ = true;
    }

    void take_filter_gradients(const Tile<T>& grad_w) {
        for (std::size_t p = 0; p < pieces_; ++p) {
            Complex<T>* piece = grad_filter_ + p * pitch_;
            const std::size_t size = fft_.piece_size(p);
            for (std::size_t i = 0; shared_ && i < size; ++i) { // each lane holds a part of the sum
                piece[i] = {Vec<T>(reduce_add(piece[i].re)), Vec<T>(reduce_add(piece[i].im))};
            }
            rescale(piece, size, scale_, reversed_);
            fft_.synthesise(piece, p, work_);
        }
        grad_w_.finish(work_, grad_w);
        summing_ = false;
    }

  private:
    [[nodiscard]] fft::FilterPiece<T> filter(std::size_t piece) const {
        return {shared_ ? nullptr : filter_ + piece * pitch_,
                shared_ ? shared_ + 2 * piece * pitch_ : nullptr};
    }

    const fft::SignalFft<T>& fft_;
    std::size_t pieces_, pitch_;
    T scale_;
    bool reversed_;
    Stage<T> x_, y_, w_, grad_x_, grad_w_;
    Complex<T>*work_, *piece_, *filter_ = nullptr;
    T *shared_ = nullptr, *folded_ = nullptr;
    Complex<T>*grad_work_ = nullptr, *grad_piece_ = nullptr, *grad_filter_ = nullptr;
    bool summing_ = false;
};

} // namespace ibfast::conv
