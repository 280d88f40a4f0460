// Vector types for the target being compiled. The only header that includes xsimd.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include <xsimd/xsimd.hpp>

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

// Loads and stores between doubles in registers and floats in memory, which xsimd does lane by
// lane.
IBFAST_INLINE Vec<double> widened(const double* from) { return load(from); }
IBFAST_INLINE Vec<double> widened(const float* from) {
#if XSIMD_WITH_AVX512F
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif XSIMD_WITH_AVX2
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return Vec<double>::load_unaligned(from);
#endif
}
IBFAST_INLINE void store(float* to, Vec<double> value) {
#if XSIMD_WITH_AVX512F
    _mm256_storeu_ps(to, _mm512_cvtpd_ps(value));
#elif XSIMD_WITH_AVX2
    _mm_storeu_ps(to, _mm256_cvtpd_ps(value));
#else
    value.store_unaligned(to);
#endif
}

// One vector's place in several arrays. In the last, lanes beyond the end read as zero. A vector
// of doubles also reads and writes arrays of floats.
template <class T, bool Whole> struct Place {
    std::size_t first, count;

    template <class Stored> IBFAST_INLINE Vec<T> load(const Stored* array) const {
        Stored padded[lanes<T>] = {};
        if constexpr (!Whole) {
            std::copy_n(array + first, count, padded);
        }
        if constexpr (std::is_same_v<T, double>) {
            return widened(Whole ? array + first : padded);
        } else {
            return ibfast::load(Whole ? array + first : padded);
        }
    }
    template <class Stored> IBFAST_INLINE void store(Stored* array, Vec<T> value) const {
        Stored padded[lanes<T>];
        ibfast::store(Whole ? array + first : padded, value);
        if constexpr (!Whole) {
            std::copy_n(padded, count, array + first);
        }
    }
};

// Calls body(place) for each vector of arrays of this size.
template <class T = double, class Body>
IBFAST_INLINE void for_each_vector(std::size_t size, Body body) {
    const std::size_t rest = size % lanes<T>;
    for (std::size_t first = 0; first < size - rest; first += lanes<T>) {
        body(Place<T, true>{first, lanes<T>});
    }
    if (rest > 0) {
        body(Place<T, false>{size - rest, rest});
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
