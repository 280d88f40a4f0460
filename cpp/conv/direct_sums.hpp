// The inner loops of a `DirectKernel`, which keep a block of sums in registers.
#pragma once

#include "conv/direct_kernel.hpp"

namespace ibfast::conv {

// Calls body(first, R, V) for blocks of R rows, each with room in the registers for V vectors.
template <class Body> IBFAST_INLINE void for_each_row_block(Index rows, Body body) {
    Index first = 0;
    const auto take = [&]<Index R, Index V>() IBFAST_FORCED {
        for (; first + R <= rows; first += R) {
            body.template operator()<R, V>(first);
        }
    };
    if constexpr (many_registers) {
        take.template operator()<8, 3>();
    }
    take.template operator()<4, 3>();
    take.template operator()<1, 8>();
}

// out[r][p] = scale * sum over channels c and taps t of weights[r][c][t] in[c][p + offset of t]
template <class T> struct Correlation {
    std::span<const Tap> taps;
    const T* in;
    Index channels, in_pitch;
    const T* weights;
    Index row_pitch, channel_pitch;
    T* out;
    Index rows, out_pitch;
    T scale;

    void run(std::span<const Index> starts, Prefetcher& soon) const {
        // These many vectors of all channels stay in cache while the rows go by.
        constexpr std::size_t stretch = 24;
        soon.spread_over(starts.size() * rows / 24 + 1); // a block has at most 24 sums
        for (std::size_t first = 0; first < starts.size(); first += stretch) {
            const auto part = starts.subspan(first, std::min(stretch, starts.size() - first));
            for_each_row_block(rows, [&]<Index R, Index V>(Index row) {
                for (std::size_t i = 0; i < part.size(); i += V) {
                    soon.step();
                    block<R, V>(row, part.subspan(i));
                }
            });
        }
    }

    // Where there are too few vectors, the last is computed again.
    template <Index R, Index V>
    [[gnu::noinline]] void block(Index row, std::span<const Index> starts) const {
        const auto start = [&](std::size_t v) { return starts[std::min(v, starts.size() - 1)]; };
        Vec<T> sums[R][V];
        const T* from[V];
        unroll<R * V>(IBFAST_UNROLLED(n) { sums[n / V][n % V] = Vec<T>(0); });
        unroll<V>(IBFAST_UNROLLED(v) { from[v] = in + start(v); });
        for (Index c = 0; c < channels; ++c) {
            const T* filter = weights + row * row_pitch + c * channel_pitch;
            for (const auto& tap : taps) {
                Vec<T> values[V];
                unroll<V>(IBFAST_UNROLLED(v) { values[v] = load(from[v] + tap.offset); });
                const T* at = filter + tap.weight;
                unroll<R>(IBFAST_UNROLLED(r) {
                    const Vec<T> weight(at[Index{r} * row_pitch]);
                    unroll<V>(
                        IBFAST_UNROLLED(v) { sums[r][v] = fma(weight, values[v], sums[r][v]); });
                });
            }
            unroll<V>(IBFAST_UNROLLED(v) { from[v] += in_pitch; });
        }
        const Vec<T> factor(scale);
        const Index pitch = out_pitch;
        T* const first = out + row * pitch;
        unroll<V>(IBFAST_UNROLLED(v) {
            T* to = first + start(v);
            unroll<R>(IBFAST_UNROLLED(r) { store(to + Index{r} * pitch, sums[r][v] * factor); });
        });
    }
};

// GCC would otherwise repeat the load inside each instruction that uses it.
template <class T> IBFAST_INLINE Vec<T> load_once(const T* from) {
    Vec<T> value = load(from);
#ifdef __AVX__
    asm("" : "+v"(value.data));
#endif
    return value;
}

// A `Correlation` of one image with one filter. No other channel shares a load there, so rows do: a
// vector of x serves up to three taps that lie one above another.
template <class T> struct StackedCorrelation {
    static constexpr Index V = stacked_rows;
    std::span<const Tap> taps;
    Index columns, pitch; // a row's taps, and the step between the offsets of two rows of taps
    const T *in, *weights;
    T* out;
    T scale;

    // Each start is that of V vectors, `pitch` apart.
    void run(std::span<const Index> starts, Prefetcher& soon) const {
        soon.spread_over(starts.size() + 1);
        const Vec<T> factor(scale);
        for (const Index start : starts) {
            soon.step();
            Vec<T> sums[V];
            unroll<V>(IBFAST_UNROLLED(v) { sums[v] = Vec<T>(0); });
            const auto* tap = taps.data();
            for (Index left = std::ssize(taps); left > 0;) {
                const bool three = left == 3 * columns || left > 4 * columns;
                three ? add<3>(tap, in + start, sums) : add<2>(tap, in + start, sums);
                tap += (three ? 3 : 2) * columns;
                left -= (three ? 3 : 2) * columns;
            }
            unroll<V>(
                IBFAST_UNROLLED(v) { store(out + start + Index{v} * pitch, sums[v] * factor); });
        }
    }

    template <Index Rows>
    IBFAST_INLINE void add(const auto* tap, const T* from, Vec<T>* sums) const {
        for (const auto* end = tap + columns; tap < end; ++tap) {
            Vec<T> stack[Rows];
            unroll<Rows>(
                IBFAST_UNROLLED(r) { stack[r] = Vec<T>(weights[tap[Index{r} * columns].weight]); });
            const T* at = from + tap->offset;
            unroll<V + Rows - 1>([&](std::size_t j) IBFAST_FORCED {
                const Vec<T> value = load_once(at + Index(j) * pitch);
                unroll<Rows>(IBFAST_UNROLLED(r) {
                    if (const Index v = Index(j) - Index(r); v >= 0 && v < V) {
                        sums[v] = fma(stack[r], value, sums[v]);
                    }
                });
            });
        }
    }
};

// sums[o][i][t] += sum over positions p of x[i][p] grad[o][p + offset of t]
template <class T> struct FilterGradient {
    std::span<const Tap> taps;
    const T* x;
    Index inputs, x_pitch;
    const T* grad;
    Index outputs, grad_pitch;
    double* sums;
    Index filter_size;

    void run(std::span<const Index> starts) const {
        // Short stretches stay in cache for all taps, and keep single-precision sums accurate.
        constexpr std::size_t stretch = 64;
        for (std::size_t first = 0; first < starts.size() && !taps.empty(); first += stretch) {
            const auto part = starts.subspan(first, std::min(stretch, starts.size() - first));
            for_each_row_block(inputs, [&]<Index R, Index V>(Index input) {
                for (Next next{}; next.output < outputs;) {
                    block<R, V>(input, next, part);
                }
            });
        }
    }

    struct Next {
        Index output;
        std::size_t tap;
    };

    // Takes the next V taps, which may be of several outputs.
    template <Index R, Index V>
    [[gnu::noinline]] void block(Index input, Next& next, std::span<const Index> starts) const {
        const T* from[V];
        double* to[V];
        unroll<V>(IBFAST_UNROLLED(v) {
            const bool spare = next.output >= outputs;
            const auto& tap = taps[next.tap];
            from[v] = spare ? grad : grad + next.output * grad_pitch + tap.offset;
            to[v] =
                spare ? nullptr : sums + (next.output * inputs + input) * filter_size + tap.weight;
            next = next.tap + 1 < taps.size() ? Next{next.output, next.tap + 1}
                                              : Next{next.output + 1, 0};
        });
        Vec<T> products[R][V];
        unroll<R * V>(IBFAST_UNROLLED(n) { products[n / V][n % V] = Vec<T>(0); });
        for (const Index start : starts) {
            Vec<T> values[V];
            unroll<V>(IBFAST_UNROLLED(v) { values[v] = load(from[v] + start); });
            const T* at = x + input * x_pitch + start;
            unroll<R>(IBFAST_UNROLLED(r) {
                const Vec<T> own = load(at + Index{r} * x_pitch);
                unroll<V>(
                    IBFAST_UNROLLED(v) { products[r][v] = fma(own, values[v], products[r][v]); });
            });
        }
        unroll<R * V>(IBFAST_UNROLLED(n) {
            if (to[n % V]) {
                to[n % V][Index{n / V} * filter_size] += reduce_add(products[n / V][n % V]);
            }
        });
    }
};

} // namespace ibfast::conv
