// Correlation of one signal with a short filter by direct sums.
//
// Signals fill a grid that has room for the filter's reach, and are treated as flat, so that a tap
// is just an offset and narrow images still fill the vectors. Filters are compact.
#pragma once

#include <algorithm>

#include "conv/conv.hpp"
#include "runtime/scratch.hpp"
#include "simd/vec.hpp"

namespace ibfast {

template <class T> class DirectKernel {
    static constexpr std::size_t width = lanes<T>;

  public:
    // Every grid must be followed by this many zeros, or by room for as many outputs.
    static constexpr std::size_t slack = width;

    DirectKernel(Extent grid, Extent taps, double scale, bool backward, Scratch& scratch)
        : size_(grid.size()), taps_(taps.size()),
          reach_((taps.rows - 1) * grid.columns + taps.columns - 1), scale_(scale),
          offsets_(scratch.take<std::size_t>(taps_)), filter_(scratch.take<T>(2 * taps_)) {
        for (std::size_t t = 0; t < taps_; ++t) {
            offsets_[t] = t / taps.columns * grid.columns + t % taps.columns;
        }
        if (backward) {
            delayed_ = scratch.take_zeros<T>(reach_ + size_ + slack);
            grad_filter_ = scratch.take_zeros<double>(taps_);
        }
    }

    void set_filters(const T* const* w) {
        std::transform(w[0], w[0] + taps_, filter_, [&](T tap) { return T(tap * scale_); });
        std::reverse_copy(filter_, filter_ + taps_, filter_ + taps_);
    }

    void forward(const T* const* x, T* const* y) const {
        correlate(x[0], filter_, size_ - reach_, y[0]);
    }

    void backward(const T* const* x, const T* const* grad, T* const* grad_x) {
        // The offsets are symmetric, so the adjoint is the reversed filter on a delayed copy.
        std::copy_n(grad[0], size_ - reach_, delayed_ + reach_);
        correlate(delayed_, filter_ + taps_, size_, grad_x[0]);
        // Short runs stay in cache for all taps, and keep single-precision sums accurate.
        constexpr std::size_t run = 128 * width;
        for (std::size_t start = 0; start < size_ - reach_; start += run) {
            const std::size_t length = std::min(run, size_ - reach_ - start);
            std::size_t t = 0;
            for (; t + 8 <= taps_; t += 8) {
                add_products<8>(x[0] + start, grad[0] + start, length, t);
            }
            for (; t + 3 <= taps_; t += 3) {
                add_products<3>(x[0] + start, grad[0] + start, length, t);
            }
            for (; t < taps_; ++t) {
                add_products<1>(x[0] + start, grad[0] + start, length, t);
            }
        }
    }

    void take_filter_gradients(T* const* grad_w) {
        for (std::size_t t = 0; t < taps_; ++t) {
            grad_w[0][t] = T(std::exchange(grad_filter_[t], 0) * scale_);
        }
    }

  private:
    void correlate(const T* in, const T* filter, std::size_t count, T* out) const {
        std::size_t i = 0;
        for (; i + 8 * width <= count; i += 8 * width) {
            correlate_vectors<8>(in + i, filter, out + i);
        }
        for (; i + 3 * width <= count; i += 3 * width) {
            correlate_vectors<3>(in + i, filter, out + i);
        }
        for (; i < count; i += width) {
            correlate_vectors<1>(in + i, filter, out + i);
        }
    }

    template <std::size_t N> void correlate_vectors(const T* in, const T* filter, T* out) const {
        Vec<T> sums[N];
        unroll<N>(IBFAST_UNROLLED(v) { sums[v] = Vec<T>(0); });
        for (std::size_t t = 0; t < taps_; ++t) {
            const Vec<T> tap(filter[t]);
            const T* at = in + offsets_[t];
            unroll<N>(IBFAST_UNROLLED(v) { sums[v] = fma(tap, load(at + v * width), sums[v]); });
        }
        unroll<N>(IBFAST_UNROLLED(v) { store(out + v * width, sums[v]); });
    }

    template <std::size_t N>
    void add_products(const T* x, const T* grad, std::size_t length, std::size_t first) {
        Vec<T> sums[N];
        unroll<N>(IBFAST_UNROLLED(t) { sums[t] = Vec<T>(0); });
        for (std::size_t i = 0; i < length; i += width) {
            const Vec<T> g = load(grad + i);
            unroll<N>(IBFAST_UNROLLED(t) {
                sums[t] = fma(g, load(x + offsets_[first + t] + i), sums[t]);
            });
        }
        unroll<N>(IBFAST_UNROLLED(t) { grad_filter_[first + t] += reduce_add(sums[t]); });
    }

    std::size_t size_, taps_, reach_;
    double scale_;
    std::size_t* offsets_;
    T* filter_; // scaled, then reversed
    T* delayed_ = nullptr;
    double* grad_filter_ = nullptr;
};

} // namespace ibfast
