#include "linalg/svd.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr std::size_t most_sweeps = 60; // ten are usual
constexpr double orthogonal = 1e-14;    // a cosine that is only rounding
// Rotations converge quadratically, so a sweep that meets no larger cosine is the last.
constexpr double nearly_orthogonal = 1e-9;
constexpr double noise = 1e-30; // a square, beside the whole matrix's

} // namespace

Svd::Svd(std::size_t rows, std::size_t columns)
    : rows(rows), columns(columns), rank(std::min(rows, columns)), length_(std::max(rows, columns)),
      padded_(whole_vectors<double>(length_)), pitch_(padded_ + whole_vectors<double>(rank)),
      vectors_(rank * pitch_), squares_(rank) {}

void Svd::factor(const double* matrix, double* values) {
    const double size = norm(matrix, rows * columns);
    const Factor tall = rows >= columns ? Factor{matrix, columns} : Factor{matrix, 1, columns};
    std::fill_n(vectors_.data(), vectors_.size(), 0);
    for (std::size_t i = 0; i < rank; ++i) {
        for (std::size_t k = 0; k < length_ && size > 0; ++k) {
            vector(i)[k] = tall(k, i) / size;
        }
        vector(i)[padded_ + i] = 1;
    }
    for (std::size_t sweeps = 0, more = 1;; ++sweeps) {
        for (std::size_t i = 0; i < rank; ++i) {
            squares_[i] = dot(vector(i), vector(i), padded_);
        }
        if (more == 0 || sweeps == most_sweeps) {
            break;
        }
        more = sweep() ? 1 : 0;
    }
    std::ranges::transform(squares_, values,
                           [=](double square) { return size * std::sqrt(square); });
}

// Makes each pair orthogonal in turn, and says whether another sweep is needed.
bool Svd::sweep() {
    bool more = false;
    for (std::size_t distance = 1; distance < rank; ++distance) {
        for (std::size_t i = 0, j = distance; j < rank; ++i, ++j) {
            double *a = vector(i), *b = vector(j);
            const double inner = dot(a, b, padded_), both = squares_[i] * squares_[j];
            if (!(inner * inner > orthogonal * orthogonal * both) ||
                std::min(squares_[i], squares_[j]) < noise) {
                continue;
            }
            more = more || inner * inner > nearly_orthogonal * nearly_orthogonal * both;
            const double half = (squares_[j] - squares_[i]) / 2;
            const double tangent =
                inner / (half + std::copysign(std::sqrt(half * half + inner * inner), half));
            const V cosine(1 / std::sqrt(1 + tangent * tangent)), sine = cosine * tangent;
            for (std::size_t k = 0; k < pitch_; k += V::size) {
                const V first = load(a + k), second = load(b + k);
                store(a + k, fnma(sine, second, cosine * first));
                store(b + k, fma(sine, first, cosine * second));
            }
            // Where the smaller is mostly cancelled, only a new sum is accurate.
            for (const auto& [n, change] : {std::pair(i, -tangent * inner), {j, tangent * inner}}) {
                const bool cancels = change < -0.99 * squares_[n];
                squares_[n] = cancels ? dot(vector(n), vector(n), padded_) : squares_[n] + change;
            }
        }
    }
    return more;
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
