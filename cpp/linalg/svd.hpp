// The thin singular value decomposition, for functions of a matrix's singular values.
#pragma once

#include "linalg/eigen.hpp"

namespace ibfast {

// From the eigenvectors of the smaller Gram matrix. Squaring loses the small singular values, so
// only the large ones are kept, and the rest is factored again once those are projected out.
class Svd {
  public:
    Svd(std::size_t rows, std::size_t columns);

    // Writes `rank` singular values, in no order.
    void factor(const double* matrix, double* values);

    // The matrix with the same singular vectors and these values. That of a zero must stay zero.
    void compose(const double* values, double* matrix);

    const std::size_t rows, columns, rank;

  private:
    std::size_t split_off_largest(std::size_t first);
    [[nodiscard]] double* vector(std::size_t i) const { return &vectors_[i * pitch_]; }

    std::size_t padded_, pitch_; // the former is the longer side, in whole SIMD vectors
    // Each row holds a singular vector of the longer side times its value, and then that of the
    // shorter.
    Buffer<double> vectors_, rotated_;
    std::vector<double> squares_;
    SymmetricEigen gram_;
};

} // namespace ibfast
