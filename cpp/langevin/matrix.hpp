// A square matrix that multiplies every chain of a block.
#pragma once

#include <algorithm>
#include <vector>

#include "langevin/block.hpp"

namespace ibfast {

class Matrix {
  public:
    // `values` holds the diagonal alone, or all rows.
    Matrix(std::size_t dim, std::vector<double> values) : dim_(dim), values_(std::move(values)) {}

    [[nodiscard]] Matrix transposed() const {
        Matrix result = *this;
        for (std::size_t i = 0; values_.size() > dim_ && i < values_.size(); ++i) {
            result.values_[i] = values_[i % dim_ * dim_ + i / dim_];
        }
        return result;
    }

    // `out` does not overlap `in`.
    void apply(const Block& block, const double* in, double* out) const;

  private:
    std::size_t dim_;
    std::vector<double> values_;
};

} // namespace ibfast
