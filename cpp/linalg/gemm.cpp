#include "linalg/gemm.hpp"

#include <algorithm>

#include "linalg/dense.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// A block of c fills the registers, but for one row of the panel and one entry of a.
constexpr std::size_t block_vectors = most_columns;
template <std::size_t N> constexpr std::size_t rows_beside = many_registers ? 8 : 10 - 2 * N;
constexpr std::size_t panel_columns = block_vectors * V::size;
// A panel of b stays in the L1 cache while a slab of a, in the L2 cache, goes by.
constexpr std::size_t panel_rows = 3072 / panel_columns, slab_rows = 128;
// A thin product is bound by memory, and the hardware fetches ahead in about this many rows at
// once.
constexpr std::size_t streams = 16, cached_values = 32000;

struct Range {
    std::size_t first, size;
};

// Copies part of b into rows of N vectors, padded with zeros.
template <std::size_t N>
IBFAST_INLINE void pack(Factor b, Range rows, Range columns, double* panel) {
    constexpr std::size_t pitch = N * V::size;
    std::size_t k = 0;
    if (columns.size == pitch && b.column_step == 1) {
        for (; k < rows.size; ++k) {
            std::memcpy(panel + k * pitch, &b(rows.first + k, columns.first), sizeof(V[N]));
        }
    } else if (b.row_step == 1 && !b.rows) {
        for (; k + V::size <= rows.size; k += V::size) {
            unroll<N>(IBFAST_UNROLLED(v) {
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
            });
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
template <std::size_t N, class B>
IBFAST_INLINE void sum_block(const Factor& a, Range rows, Range inner, B b,
                             V (&sums)[rows_beside<N>][N]) {
    const double* row[rows_beside<N>];
    unroll<rows_beside<N>>(IBFAST_UNROLLED(r) {
        row[r] = &a(rows.first + std::min<std::size_t>(r, rows.size - 1), inner.first);
        unroll<N>(IBFAST_UNROLLED(v) { sums[r][v] = V(0); });
    });
    const std::size_t step = a.column_step;
    for (std::size_t k = 0, at = 0; k < inner.size; ++k, at += step) {
        V across[N];
        unroll<N>(IBFAST_UNROLLED(v) { across[v] = b(k, v); });
        unroll<rows_beside<N>>(IBFAST_UNROLLED(r) {
            const V entry(row[r][at]);
            unroll<N>(IBFAST_UNROLLED(v) { sums[r][v] = fma(entry, across[v], sums[r][v]); });
        });
    }
}

// One block of c.
template <std::size_t N>
__attribute__((noinline)) void multiply_block(const Factor& a, const double* panel, Range rows,
                                              Range inner, Range columns, double keep,
                                              const Strided<double>& c) {
    constexpr std::size_t block_rows = rows_beside<N>;
    V sums[block_rows][N];
    const auto b = [=](std::size_t k, std::size_t v) {
        return load(panel + (k * N + v) * V::size);
    };
    sum_block<N>(a, rows, inner, b, sums);
    if (rows.size == block_rows && columns.size == N * V::size && c.column_step == 1) {
        unroll<block_rows>(IBFAST_UNROLLED(r) {
            double* to = &c(rows.first + r, columns.first);
            unroll<N>(IBFAST_UNROLLED(v) {
                double* at = to + v * V::size;
                store(at, keep == 0 ? sums[r][v] : fma(V(keep), load(at), sums[r][v]));
            });
        });
        return;
    }
    if (rows.size == block_rows && block_rows % V::size == 0 && columns.size == N * V::size &&
        c.row_step == 1 && !c.rows && keep == 0) {
        unroll<block_rows / V::size * N>(IBFAST_UNROLLED(n) {
            const std::size_t i = n / N * V::size, v = n % N;
            V square[V::size];
            unroll<V::size>(IBFAST_UNROLLED(r) { square[r] = sums[i + r][v]; });
            transpose(square);
            double* to = &c(rows.first + i, columns.first + v * V::size);
            unroll<V::size>(IBFAST_UNROLLED(j) { store(to + j * c.column_step, square[j]); });
        });
        return;
    }
    double block[block_rows][N * V::size];
    unroll<block_rows>(IBFAST_UNROLLED(r) {
        unroll<N>(IBFAST_UNROLLED(v) { store(block[r] + v * V::size, sums[r][v]); });
    });
    for (std::size_t i = 0; i < rows.size; ++i) {
        double* to = &c(rows.first + i, columns.first);
        for (std::size_t j = 0; j < columns.size; ++j, to += c.column_step) {
            *to = keep == 0 ? block[i][j] : keep * *to + block[i][j];
        }
    }
}

template <std::size_t N>
void multiply_panel(Factor a, Factor b, Range slab, Range inner, Range columns, double keep,
                    Strided<double> c) {
    alignas(cache_line) double panel[panel_rows * N * V::size];
    pack<N>(b, inner, columns, panel);
    for (std::size_t i = 0; i < slab.size; i += rows_beside<N>) {
        const Range rows{slab.first + i, std::min(rows_beside<N>, slab.size - i)};
        multiply_block<N>(a, panel, rows, inner, columns, keep, c);
    }
}

template <std::size_t N>
void multiply_by(std::size_t rows, std::size_t inner, const Factor& a, const Column* columns) {
    const double* factors[N];
    unroll<N>(IBFAST_UNROLLED(v) { factors[v] = columns[v].factor; });
    const auto b = [&](std::size_t k, std::size_t v) { return load(factors[v] + k * V::size); };
    for (std::size_t i = 0; i < rows; i += rows_beside<N>) {
        const std::size_t size = std::min(rows_beside<N>, rows - i);
        V sums[rows_beside<N>][N];
        sum_block<N>(a, {i, size}, {0, inner}, b, sums);
        unroll<N>(IBFAST_UNROLLED(v) {
            const double* keep = columns[v].keep;
            double* to = columns[v].product + i * V::size;
            unroll<rows_beside<N>>(IBFAST_UNROLLED(r) {
                if (double* at = to + r * V::size; r < size) {
                    store(at, keep ? fma(load(keep), load(at), sums[r][v]) : sums[r][v]);
                }
            });
        });
    }
}

// sum += N rows, `pitch` apart, times their factors.
template <std::size_t N>
IBFAST_INLINE void add_rows(const double* rows, std::size_t pitch, const double* factors,
                            double* sum, std::size_t size) {
    V factor[N];
    unroll<N>(IBFAST_UNROLLED(r) { factor[r] = V(factors[r]); });
    for_each_vector(size, [&](auto at) IBFAST_FORCED {
        V total = at.load(sum);
        unroll<N>(IBFAST_UNROLLED(r) { total = fma(factor[r], at.load(rows + r * pitch), total); });
        at.store(sum, total);
    });
}

// A product with a vector uses each entry once, so it is bound by memory and reads it in order.
bool multiplied_by_vector(ProductShape shape, Factor a, Factor b, double keep, Strided<double> c) {
    const auto [rows, inner, columns] = shape;
    if (columns == 1 && b.row_step == 1 && a.column_step == 1) {
        for (std::size_t i = rows; i-- > 0;) { // backwards, to start on what is still in cache
            c(i, 0) = (keep == 0 ? 0 : keep * c(i, 0)) + dot(&a(i, 0), b.values, inner);
        }
    } else if (keep == 0 && columns == 1 && a.row_step == 1 && b.row_step == 1 && c.row_step == 1) {
        std::fill_n(c.values, rows, 0);
        std::size_t k = 0;
        for (; k + 4 <= inner; k += 4) {
            add_rows<4>(&a(0, k), a.column_step, b.values + k, c.values, rows);
        }
        for (; k < inner; ++k) {
            add_rows<1>(&a(0, k), 0, b.values + k, c.values, rows);
        }
    } else if (keep == 0 && inner == 1 && b.column_step == 1 && c.column_step == 1) {
        for (std::size_t i = 0; i < rows; ++i) {
            const V factor(a(i, 0));
            double* row = &c(i, 0);
            for_each_vector(columns, [&](auto at) { at.store(row, factor * at.load(b.values)); });
        }
    } else {
        return false;
    }
    return true;
}

} // namespace

void multiply_columns(std::size_t rows, std::size_t inner, Factor a,
                      std::span<const Column> columns) {
    unroll<most_columns>(IBFAST_UNROLLED(v) {
        if (columns.size() == v + 1) {
            multiply_by<v + 1>(rows, inner, a, columns.data());
        }
    });
}

void multiply(ProductShape shape, Factor a, Factor b, double keep, Strided<double> c) {
    if (!a.rows && !b.rows && !c.rows && multiplied_by_vector(shape, a, b, keep, c)) {
        return;
    }
    const bool streams_c = shape.inner <= streams && shape.rows * shape.columns > cached_values;
    const bool streams_a = shape.columns <= panel_columns && a.column_step > 1 &&
                           shape.rows * shape.inner > cached_values;
    const std::size_t height = streams_c ? streams : streams_a ? shape.rows : slab_rows;
    const std::size_t depth = streams_a ? streams : panel_rows;
    for (std::size_t i = 0; i < shape.rows; i += height) {
        const Range slab{i, std::min(height, shape.rows - i)};
        for (std::size_t k = 0; k < shape.inner; k += depth) {
            const Range inner{k, std::min(depth, shape.inner - k)};
            for (std::size_t j = 0; j < shape.columns; j += panel_columns) {
                const Range columns{j, std::min(panel_columns, shape.columns - j)};
                unroll<block_vectors>(IBFAST_UNROLLED(v) {
                    if (ceil_div(columns.size, V::size) == v + 1) {
                        multiply_panel<v + 1>(a, b, slab, inner, columns, k == 0 ? keep : 1, c);
                    }
                });
            }
        }
    }
}

} // namespace ibfast
