// Losses of a tile's outputs. One with an exponential tail underflows beyond a margin of 745, so
// values and slopes are multiplied by exp(shift).
#pragma once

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
    [[nodiscard]] virtual double shift(double /*smallest_margin*/) const { return 0; }

    // Replaces the tile's outputs by the loss's slopes in them, and returns the weighted sum. That
    // may be left out unless `valued`, and the shift is then zero.
    virtual double weigh(const Tile& tile, const Answers& answers, double shift,
                         bool valued) const = 0;

    const Targets targets;
};

// A loss of one output that can also weigh a vector of runs. The tile and its answers then hold
// each example once for every lane, and each lane has a shift and a sum of its own.
class AbreastLoss : public Loss {
  public:
    using Loss::Loss;

    virtual void weigh_abreast(const Tile& tile, const Answers& answers, const double* shifts,
                               double* sums) const = 0;
};

// Throws std::invalid_argument for an unknown name, or for targets of the wrong kind.
std::unique_ptr<Loss> make_loss(std::string_view name, const Targets& targets);

} // namespace ibfast
