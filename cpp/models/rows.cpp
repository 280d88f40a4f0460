#include "models/rows.hpp"

#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;
static_assert(Rows::padding % V::size == 0);

template <std::size_t N>
IBFAST_INLINE void combine_vectors(const double* values, std::size_t pitch, const std::size_t* rows,
                                   const double* weights, std::size_t size, double keep,
                                   double* sum) {
    V sums[N];
    if (keep == 0) {
        unroll<N>(IBFAST_UNROLLED(v) { sums[v] = V(0); });
    } else {
        unroll<N>(IBFAST_UNROLLED(v) { sums[v] = keep * load(sum + v * V::size); });
    }
    for (std::size_t i = 0; i < size; ++i) {
        const V weight(weights[i]);
        const double* row = values + rows[i] * pitch;
        unroll<N>(IBFAST_UNROLLED(v) { sums[v] = fma(weight, load(row + v * V::size), sums[v]); });
    }
    unroll<N>(IBFAST_UNROLLED(v) { store(sum + v * V::size, sums[v]); });
}

} // namespace

void Rows::four_margins(const std::size_t* rows, const double* vector, double* margins) const {
    const double* row[4];
    V even[4], odd[4];
    unroll<4>(IBFAST_UNROLLED(r) {
        row[r] = (*this)[rows[r]];
        even[r] = odd[r] = V(0);
    });
    std::size_t i = 0;
    for (; i + 2 * V::size <= pitch; i += 2 * V::size) {
        const V first = load(vector + i), second = load(vector + i + V::size);
        unroll<4>(IBFAST_UNROLLED(r) {
            even[r] = fma(first, load(row[r] + i), even[r]);
            odd[r] = fma(second, load(row[r] + i + V::size), odd[r]);
        });
    }
    if (i < pitch) {
        unroll<4>(
            IBFAST_UNROLLED(r) { even[r] = fma(load(vector + i), load(row[r] + i), even[r]); });
    }
    unroll<4>(IBFAST_UNROLLED(r) { margins[r] = reduce_add(even[r] + odd[r]); });
}

void Rows::combine(const std::size_t* rows, const double* weights, std::size_t size, double keep,
                   double* sum) const {
    const std::size_t end = pitch;
    std::size_t i = 0;
    for (; i + 8 * V::size <= end; i += 8 * V::size) {
        combine_vectors<8>(values + i, end, rows, weights, size, keep, sum + i);
    }
    for (; i < end; i += padding) {
        combine_vectors<padding / V::size>(values + i, end, rows, weights, size, keep, sum + i);
    }
}

} // namespace ibfast
