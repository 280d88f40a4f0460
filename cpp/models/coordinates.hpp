// Vectorised loops over coordinates that are laid out as the real parts of `pairs` complex numbers,
// then their imaginary parts, then real numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "simd/vec.hpp"

namespace ibfast {

// One coordinate, or a vector of them, with its imaginary part `pairs` further on if it has one.
template <class V, bool Paired> struct Number {
    using Lanes = V;
    static constexpr std::size_t parts = Paired ? 2 : 1;
    V re, im;

    static IBFAST_INLINE Number read(const double* at, std::size_t pairs) {
        if constexpr (std::is_same_v<V, double>) {
            return {*at, Paired ? at[pairs] : 0};
        } else {
            return {load(at), Paired ? load(at + pairs) : V(0)};
        }
    }
    IBFAST_INLINE void write(double* at, std::size_t pairs) const {
        __builtin_memcpy(at, &re, sizeof re);
        if constexpr (Paired) {
            __builtin_memcpy(at + pairs, &im, sizeof im);
        }
    }
    [[nodiscard]] IBFAST_INLINE Number plus(Number b) const { return {re + b.re, im + b.im}; }
    [[nodiscard]] IBFAST_INLINE Number times(double gain) const {
        return Paired ? Number{re * gain, im * gain} : *this;
    }
    [[nodiscard]] IBFAST_INLINE Number times(Number b) const {
        return Paired ? Number{re * b.re - im * b.im, re * b.im + im * b.re}
                      : Number{re * b.re, im};
    }
    [[nodiscard]] IBFAST_INLINE Number times_conj(Number b) const {
        return Paired ? Number{re * b.re + im * b.im, im * b.re - re * b.im}
                      : Number{re * b.re, im};
    }
};

// The last vector overlaps the one before, so `body` must write the same values when run again.
template <bool Paired, class Body>
IBFAST_INLINE void sweep(std::size_t first, std::size_t end, Body body) {
    constexpr std::size_t width = lanes<double>;
    if (end - first < width) {
        for (std::size_t i = first; i < end; ++i) {
            body(Number<double, Paired>{}, i);
        }
        return;
    }
    for (std::size_t i = first; i < end; i += width) {
        body(Number<Vec<double>, Paired>{}, std::min(i, end - width));
    }
}

// Calls body(number, i), where the number's type says how to read position i.
template <class Body>
IBFAST_INLINE void for_each_coordinate(std::size_t pairs, std::size_t size, Body body) {
    sweep<true>(0, pairs, body);
    sweep<false>(2 * pairs, size, body);
}

// Undoes the sqrt 2 of all but one of the factors in a product of `depth` complex coordinates.
inline double pair_gain(std::size_t depth) {
    return std::pow(2.0, (1 - static_cast<double>(depth)) / 2);
}

} // namespace ibfast
