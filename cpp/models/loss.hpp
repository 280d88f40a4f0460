// Losses of the margin. One with an exponential tail underflows beyond a margin of 745, so
// everything here is multiplied by exp(shift).
#pragma once

#include <cstddef>
#include <string_view>

namespace ibfast {

class Loss {
  public:
    virtual ~Loss() = default;

    // For an exponential tail, a shift that keeps sums in range. It never falls as the smallest
    // margin rises, and an example whose margin exceeds it by c weighs at most 2 exp(-c) of the
    // heaviest.
    [[nodiscard]] virtual double shift(double /*smallest_margin*/) const { return 0; }

    // Replaces each margin by minus the loss's slope there, and returns the summed loss. `margins`
    // is padded with infinity to a multiple of 8.
    virtual double weigh(double* margins, std::size_t count, double shift) const = 0;

    // The same with no shift, where the sum is not wanted.
    virtual void slopes(double* margins, std::size_t count) const { weigh(margins, count, 0); }
};

// Throws std::invalid_argument for an unknown name.
const Loss& loss_named(std::string_view name);

} // namespace ibfast
