#include <algorithm>
#include <cmath>
#include <limits>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

// Backtracking on the log loss, or on a loss without a tail itself. Asking for half the decrease
// that the slope promises keeps a step below the inverse of the curvature along it, as the theorems
// assume.
//
// Each trial aims at half the inverse of the curvature last seen. Steps that go all the way zigzag
// across the steep directions for ever; shorter ones settle those, and then a long one passes.
class Automatic final : public Optimizer {
    static constexpr double epsilon = std::numeric_limits<double>::epsilon();
    static constexpr double longest_move = 0.1; // of the weights' norm
    static constexpr double shortfall = 0.5, growth = 1000;
    // Beyond this, rounding in the margins visibly changes the examples' weights.
    static constexpr double lowest_log_loss = -1e12;

  public:
    Automatic(const Settings& /*settings*/, const Layout& /*layout*/) : Optimizer(1) {}

    Move step(Objective& objective, const Point& from, Point& to, double /*step_size*/) override {
        double& next_rate = memory.front();
        if (from.log_loss < lowest_log_loss) {
            return {Stop::precision};
        }
        const std::size_t size = from.weights.size();
        const double slope = norm(from.gradient.data(), size);
        if (!std::isfinite(slope)) {
            return {Stop::diverged};
        }
        const double length = norm(from.weights.data(), size);
        const double noise = 64 * epsilon * std::max(1.0, std::abs(from.log_loss));
        double rate = (length > 0 ? longest_move * length : 1 / slope) / slope;
        rate = next_rate > 0 ? std::min(rate, next_rate) : rate;
        while (std::isfinite(rate) && rate * slope > epsilon * length) {
            add_scaled(from.weights.data(), -rate, from.gradient.data(), to.weights.data(), size);
            objective.evaluate(to);
            const double rise = to.log_loss - from.log_loss;
            const double promised = rate * slope * slope;
            const double gained = objective.loss.tailed() ? -rise : -std::expm1(rise);
            const double shrink =
                objective.loss.tailed() ? 1 : 1 - gained; // of the gradient's unit
            // The rate times the curvature. Where rounding hides the decrease, slopes show it.
            const double bend = promised > 1000 * noise || !(gained >= -noise)
                                    ? 2 * (1 - gained / promised)
                                    : 1 - shrink *
                                              dot(from.gradient.data(), to.gradient.data(), size) /
                                              slope / slope;
            if (bend <= 1) {
                next_rate = rate * (bend * growth > shortfall ? shortfall / bend : growth);
                next_rate *= shrink;
                return {Stop::none, rate, -from.log_loss};
            }
            rate *= bend < 8 ? shortfall / bend : 0.1;
        }
        return {Stop::stationary};
    }
};

const Registered<Automatic> registered("automatic");

} // namespace
} // namespace ibfast
