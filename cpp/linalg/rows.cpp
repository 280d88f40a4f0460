#include "linalg/rows.hpp"

#include <algorithm>
#include <vector>

#include "linalg/dense.hpp"
#include "runtime/parallel.hpp"
#include "simd/transpose.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;
static_assert(Rows::padding % V::size == 0);

// Rows that are read side by side. More streams than this come slower out of the L2 cache.
constexpr std::size_t side_by_side = 4;
constexpr std::size_t short_row = 256, cached_values = 8192;
constexpr std::size_t task_values = 200000; // worth waking a thread for

// The rows as they are stored. They are widened as they are read.
template <class T> struct Stored {
    const T* values;
    std::size_t pitch;

    const T* operator[](std::size_t row) const { return values + row * pitch; }
};

template <std::size_t N, class T>
IBFAST_INLINE void add_rows(Stored<T> data, const std::size_t* rows, const double* weights,
                            double* sum) {
    const T* row[N];
    V weight[N];
    unroll<N>(IBFAST_UNROLLED(r) {
        row[r] = data[rows[r]];
        weight[r] = V(weights[r]);
    });
    for (std::size_t i = 0, end = data.pitch; i < end; i += V::size) {
        V total = load(sum + i);
        unroll<N>(IBFAST_UNROLLED(r) { total = fma(weight[r], widened(row[r] + i), total); });
        store(sum + i, total);
    }
}

// For rows that fit the L1 cache together: N vectors of the sum stay in registers.
template <std::size_t N, class T>
IBFAST_INLINE void add_columns(Stored<T> data, const std::size_t* rows, const double* weights,
                               std::size_t size, std::size_t first, double keep, double* sum) {
    V totals[N];
    unroll<N>(IBFAST_UNROLLED(v) {
        totals[v] = keep == 0 ? V(0) : keep * load(sum + first + v * V::size);
    });
    for (std::size_t r = 0; r < size; ++r) {
        const T* row = data[rows[r]] + first;
        const V weight(weights[r]);
        unroll<N>(
            IBFAST_UNROLLED(v) { totals[v] = fma(weight, widened(row + v * V::size), totals[v]); });
    }
    unroll<N>(IBFAST_UNROLLED(v) { store(sum + first + v * V::size, totals[v]); });
}

template <class T>
IBFAST_INLINE void find_margins(Stored<T> data, const std::size_t* rows, const double* vector,
                                double* margins) {
    constexpr std::size_t group = Rows::group;
    const std::size_t pitch = data.pitch;
    V sums[group];
    unroll<group / side_by_side>(IBFAST_UNROLLED(part) {
        const T* row[side_by_side];
        V even[side_by_side], odd[side_by_side];
        unroll<side_by_side>(IBFAST_UNROLLED(r) {
            row[r] = data[rows[part * side_by_side + r]];
            even[r] = odd[r] = V(0);
        });
        const auto add = [&](V* to, std::size_t i) IBFAST_FORCED {
            const V factor = load(vector + i);
            unroll<side_by_side>(
                IBFAST_UNROLLED(r) { to[r] = fma(factor, widened(row[r] + i), to[r]); });
        };
        std::size_t i = 0;
        for (; i + 2 * V::size <= pitch; i += 2 * V::size) {
            add(even, i);
            add(odd, i + V::size);
        }
        if (i < pitch) {
            add(even, i);
        }
        unroll<side_by_side>(
            IBFAST_UNROLLED(r) { sums[part * side_by_side + r] = even[r] + odd[r]; });
    });
    unroll<group / V::size>(IBFAST_UNROLLED(block) {
        store(margins + block * V::size, lane_sums(sums + block * V::size));
    });
}

template <class T>
IBFAST_INLINE void combine_rows(Stored<T> data, const std::size_t* rows, const double* weights,
                                std::size_t size, double keep, double* sum) {
    const std::size_t pitch = data.pitch;
    if (pitch <= short_row && pitch * size <= cached_values) {
        const std::size_t whole = pitch - pitch % (8 * V::size);
        for (std::size_t first = 0; first < whole; first += 8 * V::size) {
            add_columns<8>(data, rows, weights, size, first, keep, sum);
        }
        unroll<7>(IBFAST_UNROLLED(n) {
            if (pitch - whole == (n + 1) * V::size) {
                add_columns<n + 1>(data, rows, weights, size, whole, keep, sum);
            }
        });
        return;
    }
    for (std::size_t i = 0; i < pitch && keep != 1; i += V::size) {
        store(sum + i, keep == 0 ? V(0) : keep * load(sum + i));
    }
    std::size_t done = 0;
    for (; done + side_by_side <= size; done += side_by_side) {
        add_rows<side_by_side>(data, rows + done, weights + done, sum);
    }
    for (; done < size; ++done) {
        add_rows<1>(data, rows + done, weights + done, sum);
    }
}

} // namespace

double Rows::norm(std::size_t row) const {
    if (!singles) {
        return ibfast::norm((*this)[row], pitch);
    }
    const std::vector<double> wide(singles + row * pitch, singles + (row + 1) * pitch);
    return ibfast::norm(wide.data(), pitch);
}

double Rows::margin(std::size_t row, const double* vector) const {
    if (!singles) {
        return dot((*this)[row], vector, pitch);
    }
    V sum(0);
    for (std::size_t i = 0; i < pitch; i += V::size) {
        sum = fma(widened(singles + row * pitch + i), load(vector + i), sum);
    }
    return reduce_add(sum);
}

void Rows::margins(const std::size_t* rows, const double* vector, double* margins) const {
    singles ? find_margins(Stored<float>{singles, pitch}, rows, vector, margins)
            : find_margins(Stored<double>{values, pitch}, rows, vector, margins);
}

void Rows::combine(const std::size_t* rows, const double* weights, std::size_t size, double keep,
                   double* sum) const {
    singles ? combine_rows(Stored<float>{singles, pitch}, rows, weights, size, keep, sum)
            : combine_rows(Stored<double>{values, pitch}, rows, weights, size, keep, sum);
}

void Rows::all_margins(const double* vector, double* all, std::size_t threads) const {
    const std::size_t block = ceil_div(task_values, pitch * group) * group;
    run_tasks(ceil_div(count, block), threads, [&](Tasks& tasks) {
        while (const auto task = tasks.next()) {
            const std::size_t end = std::min(count, (*task + 1) * block);
            for (std::size_t first = *task * block; first < end; first += group) {
                std::size_t rows[group];
                double values[group];
                unroll<group>(IBFAST_UNROLLED(r) { rows[r] = std::min(first + r, end - 1); });
                margins(rows, vector, values);
                std::copy_n(values, std::min(group, end - first), all + first);
            }
        }
    });
}

} // namespace ibfast
