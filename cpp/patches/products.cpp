#include "patches/products.hpp"

#include <algorithm>
#include <cstdint>

#include "runtime/buffer.hpp"
#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"
#include "simd/widen.hpp"

namespace ibfast {
namespace {

// Two vectors of sums for each of this many classes fill the registers.
constexpr std::size_t most_classes = sizeof(Vec<float>) == 64 ? 12 : 5;
constexpr std::size_t block_rows = 16, block_columns = 32;
constexpr std::size_t task_work = 1'000'000; // multiplications that are worth another thread

// Calls body(first, count) for even parts of the classes, with the count as a constant.
template <class Body> IBFAST_INLINE void for_class_parts(std::size_t classes, Body body) {
    const std::size_t step = ceil_div(classes, ceil_div(classes, most_classes));
    for (std::size_t first = 0; first < classes; first += step) {
        unroll<most_classes>(IBFAST_UNROLLED(k) {
            if (k + 1 == std::min(step, classes - first)) {
                body(first, std::integral_constant<std::size_t, k + 1>());
            }
        });
    }
}

// Adds two rows' products with K vectors to their lanes' sums, and fetches what lies `ahead`.
template <std::size_t K, class Stored, class T>
__attribute__((noinline)) void score_pair(const Stored* first, const Stored* second,
                                          std::size_t ahead, std::size_t length, const T* weights,
                                          Vec<T>* totals) {
    Vec<T> sums[2 * K];
    unroll<2 * K>(IBFAST_UNROLLED(n) { sums[n] = totals[n]; });
    for (std::size_t i = 0; i < length; i += lanes<T>, weights += K * lanes<T>) {
        __builtin_prefetch(first + ahead + i);
        __builtin_prefetch(second + ahead + i);
        const Vec<T> a = widened(first + i), b = widened(second + i);
        unroll<K>(IBFAST_UNROLLED(k) {
            const Vec<T> weight = load(weights + k * lanes<T>);
            sums[2 * k] = fma(a, weight, sums[2 * k]);
            sums[2 * k + 1] = fma(b, weight, sums[2 * k + 1]);
        });
    }
    unroll<2 * K>(IBFAST_UNROLLED(n) { totals[n] = sums[n]; });
}

// Rows of a block that lie a multiple of 4 kB apart share one set of the L1 cache. Where a strip
// takes only part of a cache line, the line would be gone before the next strip, so it is copied.
constexpr bool copies_lines = sizeof(Vec<float>) < cache_line;

// Adds `count` rows, two vectors wide and `pitch` apart, to K rows of sums that are `size` apart.
template <std::size_t K, class Stored, class T>
__attribute__((noinline)) void add_strip(const Stored* values, std::size_t count, std::size_t pitch,
                                         const T* factors, std::size_t classes, T* out,
                                         std::size_t size) {
    Vec<T> sums[2 * K];
    unroll<2 * K>(IBFAST_UNROLLED(n) { sums[n] = Vec<T>(0); });
    for (std::size_t n = 0; n < count; ++n, values += pitch, factors += classes) {
        if constexpr (!copies_lines) {
            __builtin_prefetch(values + block_rows * pitch, 0, 2);
        }
        const Vec<T> a = widened(values), b = widened(values + lanes<T>);
        unroll<K>(IBFAST_UNROLLED(k) {
            const Vec<T> factor(factors[k]);
            sums[2 * k] = fma(a, factor, sums[2 * k]);
            sums[2 * k + 1] = fma(b, factor, sums[2 * k + 1]);
        });
    }
    unroll<2 * K>(IBFAST_UNROLLED(n) {
        T* at = out + n / 2 * size + n % 2 * lanes<T>;
        store(at, load(at) + sums[n]);
    });
}

// Adds a block of up to block_rows rows to the sums of every class.
template <class Stored, class T>
IBFAST_INLINE void add_block(const Stored* values, std::size_t count, std::size_t size,
                             const T* factors, std::size_t classes, T* sums) {
    alignas(cache_line) Stored copy[block_rows * block_columns];
    if constexpr (copies_lines) {
        for (std::size_t n = 0; n < count; ++n) {
            __builtin_prefetch(values + n * size + 2 * block_columns, 0, 2);
            __builtin_memcpy(copy + n * block_columns, values + n * size,
                             block_columns * sizeof(Stored));
        }
    }
    for_class_parts(classes, [&](std::size_t first, auto k) {
        for (std::size_t i = 0; i < block_columns; i += 2 * lanes<T>) {
            add_strip<k>((copies_lines ? copy : values) + i, count,
                         copies_lines ? block_columns : size, factors + first, classes,
                         sums + first * size + i, size);
        }
    });
}

} // namespace

template <class Stored, class T>
void score_rows(const FeatureRows<Stored>& rows, const T* weights, std::size_t classes,
                double* scores, std::size_t threads) {
    // A stretch of the weights stays in the L1 cache while a block of rows goes by.
    constexpr std::size_t block = 64, stretch = 2048 / sizeof(T);
    const std::size_t size = rows.size;
    threads = std::min(threads, rows.count * size * classes / task_work + 1);
    for_class_parts(classes, [&](std::size_t first_class, auto k) {
        run_tasks(ceil_div(rows.count, block), threads, [&](Tasks& tasks) {
            alignas(cache_line) T packed[k * stretch];
            Scratch scratch;
            auto* totals = scratch.take<Vec<T>>(block * k);
            while (const auto task = tasks.next()) {
                const std::size_t first = *task * block,
                                  count = std::min(block, rows.count - first);
                std::fill_n(totals, block * k, Vec<T>(0));
                for (std::size_t start = 0; start < size; start += stretch) {
                    const std::size_t length = std::min(stretch, size - start);
                    for (std::size_t i = 0; i < length; i += lanes<T>) {
                        unroll<k>(IBFAST_UNROLLED(c) {
                            store(packed + i * k + c * lanes<T>,
                                  load(weights + (first_class + c) * size + start + i));
                        });
                    }
                    for (std::size_t n = 0; n < count; n += 2) {
                        const Stored* row = rows.values + (first + n) * size + start;
                        const std::size_t ahead =
                            n + 4 < count ? 4 * size : stretch - (count - 4) * size;
                        score_pair<k>(row, n + 1 < count ? row + size : row, ahead, length, packed,
                                      totals + n * k);
                    }
                }
                for (std::size_t at = 0; at < count * k; ++at) {
                    const std::size_t n = at / k, c = at % k;
                    scores[(first + n) * classes + first_class + c] =
                        reduce_add(totals[n / 2 * 2 * k + 2 * c + n % 2]);
                }
            }
        });
    });
}

template <class Stored, class T>
void add_rows(const FeatureRows<Stored>& rows, const T* factors, std::size_t classes, T* sums,
              std::size_t threads) {
    // A task owns some columns, whose sums stay in the L2 cache while all rows go by.
    constexpr std::size_t stretch = 2048;
    const std::size_t size = rows.size;
    threads = std::min(threads, rows.count * size * classes / task_work + 1);
    run_tasks(ceil_div(size, stretch), threads, [&](Tasks& tasks) {
        while (const auto task = tasks.next()) {
            const std::size_t start = *task * stretch, end = std::min(start + stretch, size);
            for (std::size_t first = 0; first < rows.count; first += block_rows) {
                for (std::size_t i = start; i < end; i += block_columns) {
                    add_block(rows.values + first * size + i,
                              std::min(block_rows, rows.count - first), size,
                              factors + first * classes, classes, sums + i);
                }
            }
        }
    });
}

template void score_rows(const FeatureRows<float>&, const double*, std::size_t, double*,
                         std::size_t);
template void score_rows(const FeatureRows<std::int16_t>&, const float*, std::size_t, double*,
                         std::size_t);
template void add_rows(const FeatureRows<float>&, const double*, std::size_t, double*, std::size_t);
template void add_rows(const FeatureRows<std::int16_t>&, const float*, std::size_t, float*,
                       std::size_t);

} // namespace ibfast
