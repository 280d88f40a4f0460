// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) and normal variates from its words.
//
// Each 64-bit lane runs one generator, with a 32-bit word in its low half. The high half holds
// leftovers that nothing reads, which spares masking between rounds.
#pragma once

#include <array>
#include <cstdint>
#include <numbers>

#include "simd/series.hpp"

namespace ibfast {

using Word = Vec<std::uint64_t>;
using Words = std::array<Word, 4>;

IBFAST_INLINE Word low_half(Word a) { return a & Word(0xffffffff); }

// The full product of the low halves.
IBFAST_INLINE Word widening_product(Word a, Word b) {
#if XSIMD_WITH_AVX512F
    return _mm512_mul_epu32(a, b);
#elif XSIMD_WITH_AVX2
    return _mm256_mul_epu32(a, b);
#elif XSIMD_WITH_SSE2
    return _mm_mul_epu32(a, b);
#else
    return low_half(a) * low_half(b);
#endif
}

// Replaces N counters by their random words. Several at once hide the multiplier's latency.
// The key is one 64-bit integer, or a Word with one for each lane.
template <std::size_t N, class Key> IBFAST_INLINE void philox(Words* counters, Key key) {
    Key first = key, second = key >> 32;
    for (int round = 0; round < 10; ++round, first += Key(0x9E3779B9), second += Key(0xBB67AE85)) {
        unroll<N>(IBFAST_UNROLLED(n) {
            Words& c = counters[n];
            const Word a = widening_product(c[0], Word(0xD2511F53));
            const Word b = widening_product(c[2], Word(0xCD9E8D57));
            c = {(b >> 32) ^ c[1] ^ Word(first), b, (a >> 32) ^ c[3] ^ Word(second), a};
        });
    }
}

// The low half of each lane, as a number.
IBFAST_INLINE Vec<double> word_value(Word word) {
    return xsimd::bitwise_cast<double>(low_half(word) | Word(0x4330000000000000)) - 0x1p52;
}

namespace detail {

// -2 log u for a normal number u, from log m = 2 atanh((m - 1) / (m + 1)) near m = 1.
template <class T> IBFAST_INLINE Vec<T> minus_twice_log(Vec<T> u) {
    using Bits = xsimd::as_unsigned_integer_t<T>;
    constexpr bool single = sizeof(T) == 4;
    constexpr int digits = single ? 23 : 52;
    const auto bits = xsimd::bitwise_cast<Bits>(u);
    const auto root = Vec<Bits>(__builtin_bit_cast(Bits, T(std::numbers::sqrt2)));
    const Vec<Bits> halvings = (root - bits) >> digits;
    const Vec<T> m = xsimd::bitwise_cast<T>(bits + (halvings << digits));
    const Vec<T> shifter(single ? 0x1p23 : 0x1p52);
    const Vec<T> count =
        xsimd::bitwise_cast<T>(halvings | xsimd::bitwise_cast<Bits>(shifter)) - shifter;
    const Vec<T> s = (T(1) - m) / (T(1) + m);
    const Vec<T> tail =
        series<single ? 5 : 10>(s * s, [](std::size_t k) { return 4 / (2 * double(k) + 1); });
    return fma(s, tail, count * T(2 * std::numbers::ln2));
}

// Box and Muller. `u` is in (0, 1] and `angle` within an eighth of a turn of zero; the two highest
// bits of `turn` pick the quarter.
template <class T, class Bits>
IBFAST_INLINE std::array<Vec<T>, 2> box_muller(Vec<T> u, Vec<T> angle, Vec<Bits> turn) {
    constexpr bool single = sizeof(T) == 4;
    const Vec<T> square = angle * angle;
    const Vec<T> cosine = series<single ? 5 : 9>(square, Trigonometric<0>());
    const Vec<T> sine = angle * series<single ? 5 : 8>(square, Trigonometric<1>());
    const Vec<T> radius = sqrt(minus_twice_log(u)) ^ (xsimd::bitwise_cast<T>(turn) & Vec<T>(-0.0));
    const auto swap =
        xsimd::batch_bool_cast<T>(xsimd::bitwise_cast<std::make_signed_t<Bits>>(turn << 1) < 0);
    return {radius * select(swap, sine, cosine), radius * select(swap, cosine, sine)};
}

inline constexpr double angle_unit = std::numbers::pi / 2 * 0x1p-32;

} // namespace detail

// Two normals per lane. The radius's word stands for (word + 1/2) / 2**32, so they reach 6.76.
IBFAST_INLINE std::array<Vec<double>, 2> normal_pair(Word radius, Word angle) {
    const Vec<double> u = fma(word_value(radius), Vec<double>(0x1p-32), Vec<double>(0x1p-33));
    const Vec<double> centred = word_value(angle << 2) - (0x1p31 - 2);
    return detail::box_muller(u, centred * detail::angle_unit, angle << 32);
}

// Each generator's four normals, one generator after another. Both types give the same numbers,
// to rounding.
template <class T> using Normals = std::array<Vec<T>, 4 * Word::size / lanes<T>>;

template <class T> IBFAST_INLINE Normals<T> normals(const Words& words) {
    if constexpr (sizeof(T) == 8) {
        const auto a = normal_pair(words[0], words[1]), b = normal_pair(words[2], words[3]);
        const auto low = std::array{zip_lo(a[0], b[0]), zip_lo(a[1], b[1])};
        const auto high = std::array{zip_hi(a[0], b[0]), zip_hi(a[1], b[1])};
        return {zip_lo(low[0], low[1]), zip_hi(low[0], low[1]), zip_lo(high[0], high[1]),
                zip_hi(high[0], high[1])};
    } else {
        const auto radius = xsimd::bitwise_cast<std::uint32_t>(low_half(words[0]) | words[2] << 32);
        const auto angle = xsimd::bitwise_cast<std::uint32_t>(low_half(words[1]) | words[3] << 32);
        const Vec<float> u =
            fma(xsimd::batch_cast<float>(radius), Vec<float>(0x1p-32F), Vec<float>(0x1p-33F));
        const auto centred = xsimd::bitwise_cast<std::int32_t>((angle << 2) ^ 0x80000002U);
        const auto pair = detail::box_muller(
            u, xsimd::batch_cast<float>(centred) * float(detail::angle_unit), angle);
        return {zip_lo(pair[0], pair[1]), zip_hi(pair[0], pair[1])};
    }
}

} // namespace ibfast
