#include "linalg/svd.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

// Vectors whose squares are within this share of the largest come out orthogonal to 1e-10.
constexpr double kept_share = 1e-6;
constexpr double noise = 1e-28;  // a square that is only rounding, beside the whole matrix's
constexpr std::size_t band = 48; // columns, a whole number of a product's panels

} // namespace

Svd::Svd(std::size_t rows, std::size_t columns)
    : rows(rows), columns(columns), rank(std::min(rows, columns)),
      padded_(whole_vectors<double>(std::max(rows, columns))), pitch_(odd_pitch(padded_ + rank)),
      vectors_(rank * pitch_), rotated_(rank * pitch_), squares_(rank), gram_(rank) {}

void Svd::factor(const double* matrix, double* values) {
    const double size = norm(matrix, rows * columns);
    std::fill_n(vectors_.data(), vectors_.size(), 0);
    if (rows >= columns) {
        transpose(rows, columns, matrix, columns, vectors_.data(), pitch_);
    }
    for (std::size_t i = 0; i < rank; ++i) {
        std::copy_n(matrix + i * columns, rows < columns ? columns : 0, vector(i));
        for_each_vector(padded_, [=, to = vector(i)](auto at) {
            at.store(to, size > 0 ? at.load(to) / size : Vec<double>(0));
        });
        vector(i)[padded_ + i] = 1;
    }
    for (std::size_t first = 0; first < rank;) {
        for (std::size_t i = first; i < rank; ++i) {
            squares_[i] = dot(vector(i), vector(i), padded_);
        }
        const bool more =
            first + 1 < rank && std::reduce(&squares_[first], &squares_[0] + rank) > noise;
        first = more ? split_off_largest(first) : rank;
    }
    std::ranges::transform(squares_, values,
                           [=](double square) { return size * std::sqrt(square); });
}

// Among the vectors from `first` on. Returns where the others now start.
std::size_t Svd::split_off_largest(std::size_t first) {
    const std::size_t count = rank - first;
    const Factor given{vector(first), pitch_};
    const Strided<double> inner{gram_.matrix.data(), gram_.pitch};
    // The Gram matrix is symmetric, so only its lower half is multiplied out.
    for (std::size_t at = 0; at < count; at += band) {
        const std::size_t width = std::min(band, count - at), below = count - at - width;
        const Factor part{vector(first + at), pitch_};
        multiply({count - at, padded_, width}, part, part.transposed(), 0,
                 {&inner(at, at), gram_.pitch});
        if (below > 0) {
            transpose(below, width, &inner(at + width, at), gram_.pitch, &inner(at, at + width),
                      gram_.pitch);
        }
    }
    gram_.solve(count);
    // At first the shorter vectors are the identity.
    multiply({count, count, first == 0 ? padded_ : pitch_}, {gram_.vectors.data(), gram_.pitch},
             given, 0, {rotated_.data(), pitch_});
    for (std::size_t i = 0; first == 0 && i < rank; ++i) {
        std::copy_n(&gram_.vectors[i * gram_.pitch], rank, &rotated_[i * pitch_ + padded_]);
    }
    const double least = kept_share * *std::max_element(&gram_.values[0], &gram_.values[count]);
    std::size_t kept = first;
    for (std::size_t i = 0, end = rank; i < count; ++i) {
        const std::size_t to = gram_.values[i] < least ? --end : kept++;
        std::copy_n(&rotated_[i * pitch_], pitch_, vector(to));
        squares_[to] = dot(vector(to), vector(to), padded_);
    }
    if (kept < rank) {
        const Factor large{vector(0), pitch_};
        multiply({rank - kept, padded_, kept}, {vector(kept), pitch_}, large.transposed(), 0,
                 inner);
        for (std::size_t i = 0; i < rank - kept; ++i) {
            std::transform(&inner(i, 0), &inner(i, kept), squares_.begin(), &inner(i, 0),
                           [](double product, double square) { return -product / square; });
        }
        multiply({rank - kept, kept, padded_}, {inner.values, inner.row_step}, large, 1,
                 {vector(kept), pitch_});
    }
    return kept;
}

void Svd::compose(const double* values, double* matrix) {
    for (std::size_t i = 0; i < rank; ++i) {
        double* shorter = vector(i) + padded_;
        scale(values[i] == 0 ? 0 : values[i] / std::sqrt(squares_[i]), shorter, shorter, rank);
    }
    const Factor longer{vectors_.data(), pitch_}, shorter{vectors_.data() + padded_, pitch_};
    const bool tall = rows >= columns;
    multiply({rows, rank, columns}, (tall ? longer : shorter).transposed(), tall ? shorter : longer,
             0, {matrix, columns});
}

} // namespace ibfast
