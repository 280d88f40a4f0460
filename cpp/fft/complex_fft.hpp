// In-place complex FFT of a smooth length, with an independent transform in every vector lane.
#pragma once

#include <algorithm>
#include <vector>

#include "simd/complex.hpp"

namespace ibfast::fft {

// A row of `columns` >= lanes<T> values is covered by whole vectors, the last one overlapping its
// neighbour. This is where vector `i` starts.
template <class T> constexpr std::size_t vector_start(std::size_t i, std::size_t columns) {
    return std::min(i * lanes<T>, columns - lanes<T>);
}

// An array that ends after `count` numbers, and is read or written `span` numbers at a time. A span
// that passes the end goes to `tail` instead, which stands for one span on each side of the end.
template <class T> struct Padded {
    T* values;
    std::size_t count, span;
    T* tail;

    [[nodiscard]] IBFAST_INLINE T* at(std::size_t i) const {
        return i + span <= count ? values + i : tail + std::min(i + span - count, span);
    }
};

// A piece of a filter's spectrum. Where all lanes hold the same filter it is kept as plain (real,
// imaginary) pairs, which leaves far more of the L1 cache to the signals.
template <class T> struct FilterPiece {
    const Complex<T>* each;
    const T* shared;

    // Calls body(at), where at(i) is element i.
    template <class Body> IBFAST_INLINE void visit(Body body) const {
        if (shared != nullptr) {
            body([pairs = shared](std::size_t i) { return Complex<T>::broadcast(pairs + 2 * i); });
        } else {
            body([values = each](std::size_t i) { return values[i]; });
        }
    }
};

// The forward transform leaves frequencies in digit-reversed order and the inverse expects them so.
// Convolution does not care, which saves the reordering. Neither direction is normalised.
template <class T> class ComplexFft {
  public:
    explicit ComplexFft(std::size_t length);

    // Where the forward transform leaves frequency k.
    [[nodiscard]] std::size_t position(std::size_t k) const;

    // Transforms the middle axis of data[count][length][width].
    void forward(Complex<T>* data, std::size_t count, std::size_t width) const;
    void inverse(Complex<T>* data, std::size_t count, std::size_t width) const;

    // Forward, times the conjugate of `filter`, and back, at a width of 1.
    void correlate(Complex<T>* data, std::size_t count, FilterPiece<T> filter) const;

    // Forward and inverse for the columns of a real matrix[2 * length][columns], whose even rows
    // are real parts and odd rows imaginary parts. `data` is [length][ceil(columns / lanes)]; the
    // inverse overwrites it. The copy is part of the outermost pass.
    void forward_from(Padded<const T> matrix, std::size_t columns, Complex<T>* data) const;
    void inverse_to(Complex<T>* data, std::size_t columns, Padded<T> matrix) const;

  private:
    struct Pass {
        std::size_t radix;
        std::size_t span;        // length of each transform that this pass leaves to later ones
        std::vector<T> twiddles; // [span][radix - 1] pairs
    };

    template <bool Inverse>
    void run(std::size_t first, std::size_t end, Complex<T>* data, std::size_t count,
             std::size_t width) const;
    template <class Real>
    void with_matrix(Padded<Real> matrix, std::size_t columns, Complex<T>* data) const;

    std::vector<Pass> passes_;
};

} // namespace ibfast::fft
