// The eigenvectors of a symmetric matrix.
//
// This is not LAPACK's, whose calls alone cost as much as a small layer's whole step, and whose
// bits depend on the number of BLAS threads.
#pragma once

#include <cstddef>
#include <vector>

#include "runtime/buffer.hpp"

namespace ibfast {

// Room for a row of doubles, in an odd number of cache lines. That spreads a column over the cache.
inline std::size_t odd_pitch(std::size_t size) {
    constexpr std::size_t line = cache_line / sizeof(double);
    return ((size + line - 1) / line | 1) * line;
}

// By Householder reflections to a tridiagonal matrix, and then implicit QR steps. Errors are at
// rounding beside the largest eigenvalue.
class SymmetricEigen {
  public:
    explicit SymmetricEigen(std::size_t most_rows);

    // Of the leading size x size block of `matrix`, which is then lost.
    void solve(std::size_t size);

    const std::size_t pitch;
    Buffer<double> matrix, vectors, values; // the vectors are rows, in no order

  private:
    struct Rotation {
        std::size_t row; // and the next
        double cosine, sine;
    };

    void tridiagonalise();
    void multiply_reflections();
    void qr_step(std::size_t first, std::size_t last);
    void rotate_vectors();

    std::size_t size_ = 0;
    Buffer<double> off_diagonal_, work_;
    std::vector<Rotation> rotations_; // that the vectors have yet to follow
};

} // namespace ibfast
