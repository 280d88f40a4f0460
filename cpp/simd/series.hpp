// Polynomials whose coefficients are worked out at compile time.
#pragma once

#include "simd/vec.hpp"

namespace ibfast {

// The sum of coefficient(k) x**k for k below Terms.
template <std::size_t Terms, class T, class Coefficient>
IBFAST_INLINE Vec<T> series(Vec<T> x, Coefficient coefficient) {
    Vec<T> sum(T(coefficient(Terms - 1)));
    unroll<Terms - 1>(IBFAST_UNROLLED(k) {
        constexpr T next = T(Coefficient()(Terms - 2 - k));
        sum = fma(sum, x, Vec<T>(next));
    });
    return sum;
}

// Taylor coefficients of cos x, or of sin x / x, in x**2.
template <std::size_t Offset> struct Trigonometric {
    constexpr double operator()(std::size_t k) const {
        double value = k % 2 == 0 ? 1 : -1;
        for (std::size_t i = 2; i <= 2 * k + Offset; ++i) {
            value /= static_cast<double>(i);
        }
        return value;
    }
};

} // namespace ibfast
