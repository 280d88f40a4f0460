// The exponential of a vector of doubles, to about one rounding. Unlike xsimd's, it needs no
// division, and losses spend most of their time in it.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "simd/series.hpp"

namespace ibfast {

// Taylor coefficients of the exponential: every second one, from the power First.
template <std::size_t First> struct InverseFactorial {
    constexpr double operator()(std::size_t k) const {
        return Trigonometric<First>()(k) * (k % 2 == 0 ? 1 : -1);
    }
};

// exp(x) = 2**k exp(r), with |r| at most half of log 2. What would be subnormal is zero.
IBFAST_INLINE Vec<double> exponential(Vec<double> x) {
    using V = Vec<double>;
    using xsimd::bitwise_cast;
    // Adding `rounder` leaves the nearest integer in the low bits. `high` times k is exact.
    constexpr double rounder = 0x1.8p52, high = 0x1.62e42feep-1, low = 0x1.a39ef35793c76p-33;
    constexpr double least = -708, most = 709.78;
    const V rounded = fma(x, V(std::numbers::log2e), V(rounder)), k = rounded - rounder;
    const V r = fnma(k, V(low), fnma(k, V(high), x)), square = r * r;
    const V rest =
        fma(series<6>(square, InverseFactorial<3>()), r, series<6>(square, InverseFactorial<2>()));
    const auto bits = bitwise_cast<std::uint64_t>(1.0 + fma(rest, square, r)) +
                      (bitwise_cast<std::uint64_t>(rounded) << 52);
    return select(x <= most, select(x < least, V(0), bitwise_cast<double>(bits)), x + HUGE_VAL);
}

} // namespace ibfast
