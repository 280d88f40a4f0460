// Loads of 16-bit integers as floats, which xsimd would take through memory.
#pragma once

#include <cstdint>

#include "simd/vec.hpp"

namespace ibfast {

IBFAST_INLINE Vec<float> widened(const std::int16_t* from) {
#if XSIMD_WITH_AVX512F
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_epi16(from)));
#elif XSIMD_WITH_AVX2
    return _mm256_cvtepi32_ps(
        _mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#else
    using Narrow [[gnu::vector_size(sizeof(Vec<float>) / 2)]] = std::int16_t;
    using Wide [[gnu::vector_size(sizeof(Vec<float>))]] = float;
    Narrow narrow;
    __builtin_memcpy(&narrow, from, sizeof narrow);
    return __builtin_bit_cast(Vec<float>, __builtin_convertvector(narrow, Wide));
#endif
}

} // namespace ibfast
