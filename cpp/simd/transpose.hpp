// Transposition of a square tile of vectors, at any width. xsimd's goes through memory on AVX-512.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "simd/vec.hpp"

namespace ibfast {
namespace detail {

// Lane i of the result is lane Pattern::pick(i) of a and b laid end to end.
template <class Pattern, class T, std::size_t... I>
IBFAST_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, std::index_sequence<I...> /*lanes*/) {
    using Raw [[gnu::vector_size(sizeof(Vec<T>))]] = T;
    const Raw x = __builtin_bit_cast(Raw, a), y = __builtin_bit_cast(Raw, b);
#ifdef __clang__
    return __builtin_bit_cast(Vec<T>, __builtin_shufflevector(x, y, Pattern::pick(I)...));
#else
    using Index = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
    using Indices [[gnu::vector_size(sizeof(Vec<T>))]] = Index;
    return __builtin_bit_cast(Vec<T>, __builtin_shuffle(x, y, Indices{Index(Pattern::pick(I))...}));
#endif
}

// Within each span of lanes, alternates runs from the low (or high) half of a and of b.
template <std::size_t Width, std::size_t Span, std::size_t Run, bool High> struct Zip {
    static constexpr std::size_t pick(std::size_t i) {
        const std::size_t run = i % Span / Run;
        return run % 2 * Width + i / Span * Span + (High ? Span / 2 : 0) + run / 2 * Run + i % Run;
    }
};

// Zips each vector with the one `Distance` further on. The tile is square unless `Rows` is given.
template <std::size_t Distance, std::size_t Span, std::size_t Run, std::size_t Rows = 0, class T>
IBFAST_INLINE void zip_rows(Vec<T>* tile) {
    constexpr std::size_t width = lanes<T>;
    constexpr auto all = std::make_index_sequence<width>{};
    unroll<(Rows > 0 ? Rows : width) / 2>(IBFAST_UNROLLED(pair) {
        const std::size_t i = pair / Distance * 2 * Distance + pair % Distance;
        const Vec<T> a = tile[i], b = tile[i + Distance];
        tile[i] = shuffle<Zip<width, Span, Run, false>>(a, b, all);
        tile[i + Distance] = shuffle<Zip<width, Span, Run, true>>(a, b, all);
    });
}

} // namespace detail

// Transposes lanes<T> vectors in place: first inside 128-bit blocks, where shuffles are cheapest,
// then the blocks themselves.
template <class T> IBFAST_INLINE void transpose(Vec<T>* tile) {
    constexpr std::size_t block = 16 / sizeof(T);
    if constexpr (block == 4) {
        detail::zip_rows<2, block, 1>(tile);
    }
    detail::zip_rows<1, block, 1>(tile);
    if constexpr (lanes<T> >= 2 * block) {
        detail::zip_rows<block, 2 * block, block>(tile);
    }
    if constexpr (lanes<T> >= 4 * block) {
        detail::zip_rows<2 * block, 4 * block, 2 * block>(tile);
    }
}

// Transposes squares of N x N runs of lanes in N vectors, for N of 2 or 4.
template <std::size_t N, std::size_t Run, class T> IBFAST_INLINE void transpose_runs(Vec<T>* tile) {
    constexpr bool in_block = Run * sizeof(T) == 4; // there, zips are cheaper than swaps
    if constexpr (N == 4) {
        detail::zip_rows<2, 4 * Run, in_block ? Run : 2 * Run, N>(tile);
    }
    detail::zip_rows<1, in_block ? 4 : 2 * Run, Run, N>(tile);
}

// Lane i of the result is the sum of the lanes of tile[i]. Overwrites the tile.
template <class T> IBFAST_INLINE Vec<T> lane_sums(Vec<T>* tile) {
    transpose(tile);
    unroll<lanes<T> - 1>(IBFAST_UNROLLED(step) {
        constexpr std::size_t i = lanes<T> - 1 - step; // a tree, which keeps the chain short
        tile[i - std::bit_floor(i)] += tile[i];
    });
    return tile[0];
}

} // namespace ibfast
