// Proves, without reading a row, that its margin is still above a threshold.
//
// Let u be the predictor's unit direction, and s the distance that u has travelled so far. A row z
// that had <z, u> = m at distance s0 now has <z, u> >= m - |z| (s - s0). Training mostly lengthens
// the predictor, which does not count as travel.
#pragma once

#include <cstddef>

#include "models/rows.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {

class Screen {
  public:
    explicit Screen(const Rows& rows);

    // The largest row norm over the smallest that is not zero.
    [[nodiscard]] double spread() const { return spread_; }

    // `predictor` is padded as the rows are.
    void move_to(const double* predictor);

    // Lists the rows in [first, end) whose margin may be at most `threshold`, and returns how many.
    // `first` is a multiple of Rows::padding. Threads may work on separate ranges.
    std::size_t doubtful(std::size_t first, std::size_t end, double threshold,
                         std::size_t* rows) const;

    void observe(const std::size_t* rows, const double* margins, std::size_t count) {
        for (std::size_t i = 0; i < count && inverse_norm_ > 0; ++i) {
            credit_[rows[i]] = margins[i] * inverse_norm_ + norms_[rows[i]] * travelled_;
        }
    }

  private:
    Buffer<double> norms_, credit_; // credit is m + |z| s0
    Buffer<double> direction_;
    double spread_ = 1, travelled_ = 0;
    double inverse_norm_ = 0; // 0 while the predictor has no usable direction
};

} // namespace ibfast
