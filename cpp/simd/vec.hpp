// Vector types for the target being compiled. The only header that includes xsimd.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

// GCC 12 reports false uninitialised values inside its own AVX-512 header.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

// Under a sanitizer, an unrolled kernel in one function takes many minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IBFAST_FORCED
#else
#define IBFAST_FORCED __attribute__((always_inline))
#endif
#define IBFAST_INLINE inline IBFAST_FORCED

namespace ibfast {

template <class T> using Vec = xsimd::batch<T>;
template <class T> inline constexpr std::size_t lanes = Vec<T>::size;

// 32 vector registers, as against 16.
inline constexpr bool many_registers = XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64;

template <class T> IBFAST_INLINE Vec<T> load(const T* from) { return Vec<T>::load_unaligned(from); }
template <class T> IBFAST_INLINE void store(T* to, Vec<T> value) { value.store_unaligned(to); }

constexpr std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }
template <class T> constexpr std::size_t whole_vectors(std::size_t n) {
    return ceil_div(n, lanes<T>) * lanes<T>;
}

// One vector's place in several arrays of doubles. In the last, lanes beyond the end read as zero.
template <bool Whole> struct Place {
    std::size_t first, count;

    IBFAST_INLINE Vec<double> load(const double* array) const {
        double padded[lanes<double>] = {};
        if constexpr (!Whole) {
            std::copy_n(array + first, count, padded);
        }
        return ibfast::load(Whole ? array + first : padded);
    }
    IBFAST_INLINE void store(double* array, Vec<double> value) const {
        double padded[lanes<double>];
        ibfast::store(Whole ? array + first : padded, value);
        if constexpr (!Whole) {
            std::copy_n(padded, count, array + first);
        }
    }
};

// Calls body(place) for each vector of arrays of this size.
template <class Body> IBFAST_INLINE void for_each_vector(std::size_t size, Body body) {
    const std::size_t rest = size % lanes<double>;
    for (std::size_t first = 0; first < size - rest; first += lanes<double>) {
        body(Place<true>{first, lanes<double>});
    }
    if (rest > 0) {
        body(Place<false>{size - rest, rest});
    }
}

// Calls body(i) for i = 0..N-1 with i a compile-time constant, so that small arrays of vectors
// stay in registers.
template <std::size_t N, class Body> IBFAST_INLINE void unroll(Body&& body) {
    [&]<std::size_t... I>(std::index_sequence<I...>) IBFAST_FORCED {
        (body(std::integral_constant<std::size_t, I>{}), ...);
    }(std::make_index_sequence<N>{});
}
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a parameter's name
#define IBFAST_UNROLLED(i) [&](auto i) IBFAST_FORCED

} // namespace ibfast
