// Losses of a tile's outputs. One with an exponential tail underflows beyond a margin of 745, so
// values and slopes are multiplied by exp(shift).
#pragma once

#include <algorithm>
#include <memory>
#include <string_view>

#include "objective/targets.hpp"

namespace ibfast {

inline constexpr double least_loss = 1e-290; // so that an exact fit still has a logarithm

// A loss holds references to its targets, and serves any number of threads.
class Loss {
  public:
    explicit Loss(const Targets& targets) : targets(targets) {}
    virtual ~Loss() = default;

    // Whether it has an exponential tail, so that its logarithm is the smoother of the two.
    [[nodiscard]] virtual bool tailed() const { return false; }

    // False if it may have kinks.
    [[nodiscard]] virtual bool smooth() const { return true; }
    // With kinks, the size that one example's loss has near them, or zero if that is not known.
    [[nodiscard]] virtual double unit() const { return 0; }
    // Whether a call costs so much that each batch should be a single tile.
    [[nodiscard]] virtual bool whole_batch() const { return false; }

    // For a tail, a shift that keeps sums in range. It never falls as the smallest margin rises,
    // and an example whose margin exceeds it by c has at most 2 exp(-c) of the largest loss.
    virtual void shift(const double* /*smallest_margins*/, std::size_t runs, double* shifts) const {
        std::fill_n(shifts, runs, 0);
    }

    // Replaces the tile's outputs by the loss's slopes in them, and adds each run's weighted sum to
    // `sums`. That may be left out unless `valued`, and the shifts are then zero.
    virtual void weigh(const Tile& tile, const Answers& answers, const double* shifts, bool valued,
                       double* sums) const = 0;

    const Targets targets;
};

// Throws std::invalid_argument for an unknown name, or for targets of the wrong kind.
std::unique_ptr<Loss> make_loss(std::string_view name, const Targets& targets);

// It counts the examples whose class is not the predicted one, whatever their weights.
std::unique_ptr<Loss> zero_one_loss(Targets targets);

} // namespace ibfast
