#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "descent/optimizer.hpp"
#include "models/dense.hpp"

namespace ibfast {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();

// Moves against the gradient of the log loss.
void descend(Objective& objective, const Point& from, double rate, Point& to) {
    add_scaled(from.weights.data(), -rate, from.gradient.data(), to.weights.data(),
               to.weights.size());
    to.pivot = from.tightest;
    objective.evaluate(to);
}

class Textbook final : public Optimizer {
    Move step(Objective& objective, const Point& from, Point& to, double step_size,
              double& /*memory*/) const override {
        descend(objective, from, step_size * std::exp(from.log_loss), to);
        return {Stop::none, step_size, 0};
    }
};

class Normalized final : public Optimizer {
    Move step(Objective& objective, const Point& from, Point& to, double step_size,
              double& /*memory*/) const override {
        descend(objective, from, step_size, to);
        return {Stop::none, step_size, -from.log_loss};
    }
};

// Backtracking on the log loss. Asking for half the decrease that the slope promises keeps a step
// below the inverse of the curvature along it, as the theorems assume.
//
// Each trial aims at half the inverse of the curvature last seen. Steps that go all the way zigzag
// across the steep directions for ever; shorter ones settle those, and then a long one passes.
class Automatic final : public Optimizer {
    static constexpr double longest_move = 0.1; // of the weights' norm
    static constexpr double shortfall = 0.5, growth = 1000;
    // Beyond this, rounding in the margins visibly changes the examples' weights.
    static constexpr double lowest_log_loss = -1e12;

    Move step(Objective& objective, const Point& from, Point& to, double /*step_size*/,
              double& next_rate) const override {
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
            descend(objective, from, rate, to);
            const double promised = rate * slope * slope, gained = from.log_loss - to.log_loss;
            // The rate times the curvature. Where rounding hides the decrease, slopes show it.
            const double bend =
                promised > 1000 * noise || !(gained >= -noise)
                    ? 2 * (1 - gained / promised)
                    : 1 - dot(from.gradient.data(), to.gradient.data(), size) / slope / slope;
            if (bend <= 1) {
                next_rate = rate * (bend * growth > shortfall ? shortfall / bend : growth);
                return {Stop::none, rate, -from.log_loss};
            }
            rate *= bend < 8 ? shortfall / bend : 0.1;
        }
        return {Stop::stationary};
    }
};

} // namespace

const Optimizer& optimizer_named(std::string_view name) {
    static const Textbook textbook;
    static const Normalized normalized;
    static const Automatic automatic;
    if (name == "textbook") {
        return textbook;
    }
    if (name == "normalized") {
        return normalized;
    }
    if (name == "automatic") {
        return automatic;
    }
    throw std::invalid_argument("unknown optimizer");
}

} // namespace ibfast
