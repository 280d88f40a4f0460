#include "models/product_curvature.hpp"

#include "models/coordinates.hpp"

namespace ibfast {
namespace {

template <class N> using Real = Number<typename N::Lanes, false>;

template <class N> IBFAST_INLINE typename N::Lanes get(const double* at) {
    return Real<N>::read(at, 0).re;
}
template <class N> IBFAST_INLINE void put(double* at, typename N::Lanes value) {
    Real<N>{value, value}.write(at, 0);
}

} // namespace

ProductCurvature::ProductCurvature(std::size_t depth, std::size_t pairs, std::size_t size,
                                   const double* weights, const double* upstream)
    : depth_(depth), pairs_(pairs), size_(size) {
    factors_.resize(entry(pairs > 0 ? 2 * depth : depth, 0));
    for_each_coordinate(pairs, size, [&]<class N>(N, std::size_t i) {
        fill<N>(i, weights, upstream);
        factor<N>(i);
    });
}

// Layer l's gradient is upstream times the conjugates of the other layers. So a move x of layer j
// changes it by c conj(x), where c leaves out both l and j.
template <class N>
void ProductCurvature::fill(std::size_t i, const double* weights, const double* upstream) {
    using V = typename N::Lanes;
    constexpr std::size_t parts = N::parts;
    double* matrix = factors_.data() + group(i);
    const auto layer = [&](std::size_t l) { return N::read(weights + l * size_ + i, pairs_); };
    N later = N::read(upstream + i, pairs_).times(pair_gain(depth_));
    for (std::size_t l = depth_; l-- > 0;) {
        const std::size_t row = parts * l;
        // On the way down the first column of each block holds the product of the layers above j.
        N above = later;
        for (std::size_t j = l; j-- > 0;) {
            above.write(matrix + entry(row, parts * j), entry(0, 1));
            above = above.times_conj(layer(j));
        }
        N below{V(-1), V(0)};
        for (std::size_t j = 0; j < l; ++j) {
            double* block = matrix + entry(row, parts * j);
            const N c = N::read(block, entry(0, 1)).times_conj(below);
            c.write(block, entry(0, 1));
            if constexpr (parts == 2) {
                N{c.im, -c.re}.write(matrix + entry(row + 1, 2 * j), entry(0, 1));
            }
            below = below.times(layer(j));
        }
        put<N>(matrix + entry(row, row), V(1));
        if constexpr (parts == 2) {
            N{V(0), V(1)}.write(matrix + entry(row + 1, row), entry(0, 1));
        }
        later = later.times_conj(layer(l));
    }
}

template <class N> void ProductCurvature::factor(std::size_t i) {
    double* matrix = factors_.data() + group(i);
    for (std::size_t row = 0; row < N::parts * depth_; ++row) {
        // The row holds L D until it is complete.
        for (std::size_t column = 1; column < row; ++column) {
            auto value = get<N>(matrix + entry(row, column));
            for (std::size_t k = 0; k < column; ++k) {
                value -= get<N>(matrix + entry(row, k)) * get<N>(matrix + entry(column, k));
            }
            put<N>(matrix + entry(row, column), value);
        }
        auto pivot = get<N>(matrix + entry(row, row));
        for (std::size_t k = 0; k < row; ++k) {
            const auto scaled = get<N>(matrix + entry(row, k));
            const auto value = scaled * get<N>(matrix + entry(k, k));
            put<N>(matrix + entry(row, k), value);
            pivot -= value * scaled;
        }
        put<N>(matrix + entry(row, row), 1.0 / pivot);
    }
}

std::size_t ProductCurvature::negatives() const {
    std::size_t count = 0;
    for (std::size_t row = 0; entry(row, 0) < factors_.size(); ++row) {
        const double* pivots = factors_.data() + entry(row, row);
        count += std::count_if(pivots, pivots + size_ - pairs_, [](double d) { return d < 0; });
    }
    return count;
}

void ProductCurvature::solve(double* values) const {
    // Overlapping vectors must see the right-hand side, not each other's solution.
    const std::vector<double> given(values, values + size());
    for_each_coordinate(pairs_, size_, [&]<class N>(N, std::size_t i) {
        const double* matrix = factors_.data() + group(i);
        const std::size_t order = N::parts * depth_;
        const auto at = [&](std::size_t row) {
            return row / N::parts * size_ + row % N::parts * pairs_ + i;
        };
        for (std::size_t row = 0; row < order; ++row) {
            auto value = get<N>(given.data() + at(row));
            for (std::size_t k = 0; k < row; ++k) {
                value -= get<N>(matrix + entry(row, k)) * get<N>(values + at(k));
            }
            put<N>(values + at(row), value);
        }
        for (std::size_t row = order; row-- > 0;) {
            auto value = get<N>(values + at(row)) * get<N>(matrix + entry(row, row));
            for (std::size_t k = row + 1; k < order; ++k) {
                value -= get<N>(matrix + entry(k, row)) * get<N>(values + at(k));
            }
            put<N>(values + at(row), value);
        }
    });
}

} // namespace ibfast
