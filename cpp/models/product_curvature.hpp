// I - C in factored form, where C is the Hessian of <upstream, predictor> in the weights of a
// product map. C couples only the layers of one coordinate, so each coordinate has its own small
// L D L' factorisation. An implicit step of gradient flow solves with it.
#pragma once

#include <cstddef>
#include <vector>

namespace ibfast {

class ProductCurvature {
  public:
    // `size` is the predictor's. There is no pivoting: a zero pivot gives solutions that are not
    // finite, and the caller then shortens its step.
    ProductCurvature(std::size_t depth, std::size_t pairs, std::size_t size, const double* weights,
                     const double* upstream);

    [[nodiscard]] std::size_t size() const { return depth_ * size_; }
    // The number of negative eigenvalues.
    [[nodiscard]] std::size_t negatives() const;
    // Overwrites size() values.
    void solve(double* values) const;

  private:
    // Where the lower triangle of coordinate i starts. Its entries are size_ - pairs_ apart.
    [[nodiscard]] std::size_t group(std::size_t i) const { return i < pairs_ ? i : i - pairs_; }
    [[nodiscard]] std::size_t entry(std::size_t row, std::size_t column) const {
        return (row * (row + 1) / 2 + column) * (size_ - pairs_);
    }
    template <class N> void fill(std::size_t i, const double* weights, const double* upstream);
    template <class N> void factor(std::size_t i);

    std::size_t depth_, pairs_, size_;
    std::vector<double> factors_; // L below the diagonal, and 1 / D on it
};

} // namespace ibfast
