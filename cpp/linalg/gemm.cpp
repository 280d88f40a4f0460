#include "linalg/gemm.hpp"

#include <algorithm>

#include "linalg/accumulate.hpp"
#include "linalg/dense.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast {
namespace {

template <class T> using Operand = Strided<const T>;

// A block of c fills the registers, but for one row of the panel and one entry of a.
constexpr std::size_t block_vectors = 3;
template <std::size_t N> constexpr std::size_t rows_beside = many_registers ? 8 : 10 - 2 * N;
template <class T> constexpr std::size_t panel_columns = block_vectors * lanes<T>;
// A panel of b stays in the L1 cache while a slab of a, in the L2 cache, goes by.
constexpr std::size_t panel_rows = 3072 / panel_columns<double>, slab_rows = 256;
// A thin product is bound by memory, and the hardware fetches ahead in about this many rows at
// once.
constexpr std::size_t streams = 16, cached_values = 32000;

struct Range {
    std::size_t first, size;
};

// Copies part of b into rows of N vectors, padded with zeros.
template <std::size_t N, class T>
__attribute__((noinline)) void pack(const Operand<T>& b, Range rows, Range columns, T* panel) {
    using V = Vec<T>;
    constexpr std::size_t pitch = N * V::size;
    std::size_t k = 0;
    if (columns.size >= V::size && b.column_step == 1) {
        for (; k < rows.size; ++k) {
            const T* row = &b(rows.first + k, columns.first);
            store(panel + (k + 1) * pitch - V::size, V(0));
            unroll<N>(IBFAST_UNROLLED(v) { // a last part of a vector overlaps the one before
                const std::size_t j = std::min(v * V::size, columns.size - V::size);
                store(panel + k * pitch + j, load(row + j));
            });
        }
    } else if (b.column_step == 1) {
        std::fill_n(panel, rows.size * pitch, 0);
        for (; k < rows.size; ++k) {
            std::copy_n(&b(rows.first + k, columns.first), columns.size, panel + k * pitch);
        }
    } else if (b.row_step == 1 && !b.rows) {
        for (; k + V::size <= rows.size; k += V::size) {
            for (std::size_t v = 0; v < N; ++v) {
                V square[V::size];
                unroll<V::size>(IBFAST_UNROLLED(i) {
                    const std::size_t j = v * V::size + i;
                    square[i] =
                        j < columns.size ? load(&b(rows.first + k, columns.first + j)) : V(0);
                });
                transpose(square);
                unroll<V::size>(IBFAST_UNROLLED(i) {
                    store(panel + (k + i) * pitch + v * V::size, square[i]);
                });
            }
        }
    }
    for (; k < rows.size; ++k) {
        for (std::size_t j = 0; j < pitch; ++j) {
            panel[k * pitch + j] = j < columns.size ? b(rows.first + k, columns.first + j) : 0;
        }
    }
}

// The products of a block of a's rows with N vectors, of which b(k, v) gives row k. Where the block
// has too few rows, the last is computed again.
template <std::size_t N, std::size_t R, class T, class B>
IBFAST_INLINE void sum_block(const Operand<T>& a, Range rows, Range inner, B b,
                             Vec<T> (&sums)[R][N]) {
    using V = Vec<T>;
    const T* row[R];
    unroll<R>(IBFAST_UNROLLED(r) {
        row[r] = &a(rows.first + std::min<std::size_t>(r, rows.size - 1), inner.first);
        unroll<N>(IBFAST_UNROLLED(v) { sums[r][v] = V(0); });
    });
    const std::size_t step = a.column_step;
    for (std::size_t k = 0, at = 0; k < inner.size; ++k, at += step) {
        V across[N];
        unroll<N>(IBFAST_UNROLLED(v) { across[v] = b(k, v); });
        unroll<R>(IBFAST_UNROLLED(r) {
            const V entry(row[r][at]);
            unroll<N>(IBFAST_UNROLLED(v) { sums[r][v] = fma(entry, across[v], sums[r][v]); });
        });
    }
}

// Adds a block that is at an edge of c.
template <class T, class Out>
void add_block(const T* block, std::size_t pitch, Range rows, Range columns, Out keep,
               const Strided<Out>& c) {
    for (std::size_t i = 0; i < rows.size; ++i, block += pitch) {
        Out* to = &c(rows.first + i, columns.first);
        std::size_t j = 0;
        for (; c.column_step == 1 && j + lanes<Out> <= columns.size; j += lanes<Out>) {
            const Place<Out, true> at{j, lanes<Out>};
            at.store(to, keep == 0 ? at.load(block) : keep * at.load(to) + at.load(block));
        }
        for (to += j; j < columns.size; ++j, to += c.column_step) {
            *to = keep == 0 ? block[j] : keep * *to + block[j];
        }
    }
}

// One block of c.
template <std::size_t N, std::size_t block_rows, class T, class Out>
__attribute__((noinline)) void multiply_block(const Operand<T>& a, const T* panel, Range rows,
                                              Range inner, Range columns, Out keep,
                                              const Strided<Out>& c) {
    using V = Vec<T>;
    V sums[block_rows][N];
    const auto b = [=](std::size_t k, std::size_t v) {
        return load(panel + (k * N + v) * V::size);
    };
    const bool whole = rows.size == block_rows && columns.size == N * V::size;
    if (whole && c.column_step == 1 && inner.size == panel_rows) { // c may be out of cache
        for (std::size_t r = 0; r < block_rows; ++r) {
            const Out* to = &c(rows.first + r, columns.first);
            constexpr std::size_t line = cache_line / sizeof(Out);
            unroll<N * V::size / line>(
                IBFAST_UNROLLED(n) { __builtin_prefetch(to + n * line, 1, 2); });
        }
    }
    sum_block<N>(a, rows, inner, b, sums);
    if (whole && c.column_step == 1) {
        unroll<block_rows>(IBFAST_UNROLLED(r) {
            Out* to = &c(rows.first + r, columns.first);
            unroll<N>(IBFAST_UNROLLED(v) { add_to(to + v * V::size, keep, sums[r][v]); });
        });
        return;
    }
    if constexpr (std::is_same_v<T, Out>) {
        if (rows.size == block_rows && block_rows % V::size == 0 && c.row_step == 1 && !c.rows &&
            keep == 0) {
            unroll<block_rows / V::size * N>(IBFAST_UNROLLED(n) {
                const std::size_t i = n / N * V::size, v = n % N;
                V square[V::size];
                unroll<V::size>(IBFAST_UNROLLED(r) { square[r] = sums[i + r][v]; });
                transpose(square);
                T* to = &c(rows.first + i, columns.first + v * V::size);
                unroll<V::size>(IBFAST_UNROLLED(j) {
                    if (v * V::size + j < columns.size) {
                        store(to + j * c.column_step, square[j]);
                    }
                });
            });
            return;
        }
    }
    alignas(cache_line) T block[block_rows][N * V::size];
    unroll<block_rows>(IBFAST_UNROLLED(r) {
        unroll<N>(IBFAST_UNROLLED(v) { store(block[r] + v * V::size, sums[r][v]); });
    });
    add_block(block[0], N * V::size, rows, columns, keep, c);
}

template <std::size_t N, class T, class Out>
void multiply_panel(const Operand<T>& a, const Operand<T>& b, Range slab, Range inner,
                    Range columns, Out keep, const Strided<Out>& c) {
    alignas(cache_line) T packed[panel_rows * N * lanes<T>];
    const bool ready =
        columns.size == N * lanes<T> && b.row_step == columns.size && b.column_step == 1 && !b.rows;
    if (!ready) {
        pack<N>(b, inner, columns, packed);
    }
    const T* panel = ready ? &b(inner.first, columns.first) : packed;
    for (std::size_t i = 0; i < slab.size; i += rows_beside<N>) {
        const Range rows{slab.first + i, std::min(rows_beside<N>, slab.size - i)};
        // Ten classes, say, would otherwise cost as much as sixteen.
        if (rows.size <= rows_beside<N> / 2) {
            multiply_block<N, rows_beside<N> / 2>(a, panel, rows, inner, columns, keep, c);
        } else {
            multiply_block<N, rows_beside<N>>(a, panel, rows, inner, columns, keep, c);
        }
    }
}

// sum += N rows, `pitch` apart, times their factors.
template <std::size_t N, class T, class Out>
IBFAST_INLINE void add_rows(const T* rows, std::size_t pitch, const T* factors, Out* sum,
                            std::size_t size) {
    Vec<Out> factor[N];
    unroll<N>(IBFAST_UNROLLED(r) { factor[r] = Vec<Out>(factors[r]); });
    for_each_vector<Out>(size, [&](auto at) IBFAST_FORCED {
        Vec<Out> total = at.load(sum);
        unroll<N>(IBFAST_UNROLLED(r) { total = fma(factor[r], at.load(rows + r * pitch), total); });
        at.store(sum, total);
    });
}

// A product with a vector uses each entry once, so it is bound by memory and reads it in order.
template <class T, class Out>
bool multiplied_by_vector(ProductShape shape, Operand<T> a, Operand<T> b, Out keep,
                          Strided<Out> c) {
    const auto [rows, inner, columns] = shape;
    if (columns == 1 && b.row_step == 1 && a.column_step == 1) {
        for (std::size_t i = rows; i-- > 0;) { // backwards, to start on what is still in cache
            c(i, 0) = (keep == 0 ? 0 : keep * c(i, 0)) + dot(&a(i, 0), b.values, inner);
        }
    } else if (columns == 1 && a.row_step == 1 && b.row_step == 1 && c.row_step == 1) {
        std::transform(c.values, c.values + rows, c.values,
                       [=](Out old) { return keep == 0 ? 0 : keep * old; });
        std::size_t k = 0;
        for (; k + 4 <= inner; k += 4) {
            add_rows<4>(&a(0, k), a.column_step, b.values + k, c.values, rows);
        }
        for (; k < inner; ++k) {
            add_rows<1>(&a(0, k), 0, b.values + k, c.values, rows);
        }
    } else if (keep == 0 && inner == 1 && b.column_step == 1 && c.column_step == 1) {
        for (std::size_t i = 0; i < rows; ++i) {
            const Vec<Out> factor(a(i, 0));
            Out* row = &c(i, 0);
            for_each_vector<Out>(columns,
                                 [&](auto at) { at.store(row, factor * at.load(b.values)); });
        }
    } else {
        return false;
    }
    return true;
}

} // namespace

template <class T, class Out>
void multiply(ProductShape shape, Operand<T> a, Operand<T> b, double keep, Strided<Out> c) {
    if (!a.rows && !b.rows && !c.rows && multiplied_by_vector(shape, a, b, Out(keep), c)) {
        return;
    }
    const bool streams_c = shape.inner <= streams && shape.rows * shape.columns > cached_values;
    const bool streams_a = shape.columns <= panel_columns<T> && a.column_step > 1 &&
                           shape.rows * shape.inner > cached_values;
    const std::size_t height = streams_c ? streams : streams_a ? shape.rows : slab_rows;
    const std::size_t depth = streams_a ? streams : panel_rows;
    for (std::size_t i = 0; i < shape.rows; i += height) {
        const Range slab{i, std::min(height, shape.rows - i)};
        for (std::size_t k = 0; k < shape.inner; k += depth) {
            const Range inner{k, std::min(depth, shape.inner - k)};
            for (std::size_t j = 0, vectors = 0; j < shape.columns; j += vectors * lanes<T>) {
                // A panel of one vector is bound by its loads, so four go as two and two.
                const std::size_t left = ceil_div(shape.columns - j, lanes<T>);
                vectors = left == 4 ? 2 : std::min(left, block_vectors);
                const Range columns{j, std::min(vectors * lanes<T>, shape.columns - j)};
                const auto panel = vectors == 1   ? multiply_panel<1, T, Out>
                                   : vectors == 2 ? multiply_panel<2, T, Out>
                                                  : multiply_panel<block_vectors, T, Out>;
                panel(a, b, slab, inner, columns, Out(k == 0 ? keep : 1), c);
            }
        }
    }
}

template void multiply(ProductShape, Operand<float>, Operand<float>, double, Strided<float>);
template void multiply(ProductShape, Operand<float>, Operand<float>, double, Strided<double>);
template void multiply(ProductShape, Operand<double>, Operand<double>, double, Strided<double>);

} // namespace ibfast
