// The thin singular value decomposition, for functions of a matrix's singular values.
#pragma once

#include <cstddef>
#include <vector>

#include "runtime/buffer.hpp"

namespace ibfast {

// By one-sided Jacobi rotations, which are quickest on the narrow matrices that layers usually are.
class Svd {
  public:
    Svd(std::size_t rows, std::size_t columns);

    // Writes `rank` singular values, in no order.
    void factor(const double* matrix, double* values);

    // The matrix with the same singular vectors and these values. That of a zero must stay zero.
    void compose(const double* values, double* matrix);

    const std::size_t rows, columns, rank;

  private:
    bool sweep();
    [[nodiscard]] double* vector(std::size_t i) const { return &vectors_[i * pitch_]; }

    std::size_t length_, padded_, pitch_;
    // Each holds a singular vector of the longer side times its value, and then that of the
    // shorter.
    Buffer<double> vectors_;
    std::vector<double> squares_;
};

} // namespace ibfast
