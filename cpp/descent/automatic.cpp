#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

constexpr double longest_move = 0.1; // of the weights' norm
constexpr double shortfall = 0.5, growth = 1000;
// The rounding error of the margins that visibly changes the examples' weights.
constexpr double visible_rounding = 2.22e-4;

// Over a move this short, beside the weights, a smooth loss is quadratic. Its values and its slopes
// then show the same bend, to this share.
constexpr double short_move = 1e-4, agreement = 0.25;
// Slacks, as shares of the loss. Without a tail, less ends closer to the minimum. Once a tailed
// loss has separated the classes, the margin outgrows a lasting slack, and grows many times faster
// for it.
constexpr double first_slack = 0.05, first_tailed_slack = 0.5, lasting_slack = 0.1;
constexpr double growth_among_kinks = 1.5;

// Below it, products of gradients underflow. Only weights that decay to zero get there.
constexpr double least_slope = 1e-140;

double slack(const Loss& loss, double log_value, bool grows, double since_kink) {
    const double fade = 1 / std::sqrt(since_kink);
    if (loss.tailed()) {
        return first_tailed_slack * fade + (grows ? lasting_slack : 0);
    }
    const double sum = std::exp(log_value - loss.targets.log_scale);
    return std::max(first_slack, loss.unit() > 0 ? loss.unit() / sum : 0) * fade;
}

// Backtracking on the log loss, or on a loss without a tail itself. Asking for half the decrease
// that the slope promises keeps a step below the inverse of the curvature along it, as the theorems
// assume.
//
// Each trial aims at half the inverse of the curvature last seen. Steps that go all the way zigzag
// across the steep directions for ever; shorter ones settle those, and then a long one passes.
//
// Across a kink no step may pass, however short. Once one is met, a step may miss that decrease by
// a slack, as in Nesterov's universal gradient method. The slack fades as 1 / sqrt(steps).
//
// With weight decay, the loss here is the loss plus the decay.
//
// The memory is the next step's rate, and the number of steps since the first kink.
class Automatic final : public Optimizer {
  public:
    Automatic(const Settings& /*settings*/, const Layout& /*layout*/) : Optimizer(2) {}

    void configure(const Settings& settings) override {
        const auto found = settings.find("weight_decay");
        decay_ = found == settings.end() ? 0 : found->second[0];
    }

    Stop step(Objective& objective, Point& from, Point& to, Move& move) override {
        double &next_rate = memory[0], &since_kink = memory[1];
        const double epsilon = objective.rounded ? std::numeric_limits<float>::epsilon()
                                                 : std::numeric_limits<double>::epsilon();
        const double before = log_value(from);
        if (before * epsilon < -visible_rounding) {
            return Stop::precision;
        }
        const std::size_t size = from.weights.size();
        const double* gradient = gradient_of(from, before, decayed_[0]);
        const double* direction = direction_of(gradient, size);
        // The move's length and the descent rate are speed and slope^2, for each unit of the rate.
        const double speed = norm(direction, size);
        const double slope =
            rates.arrays.empty() ? speed : std::sqrt(dot(direction, gradient, size));
        if (!std::isfinite(slope)) {
            return Stop::diverged;
        }
        if (decay_ > 0 && slope < least_slope) {
            return Stop::stationary;
        }
        const bool tailed = objective.loss.tailed();
        const bool smooth = objective.model.smooth() && objective.loss.smooth();
        since_kink = smooth || since_kink == 0 ? 0 : since_kink + 1;
        const double length = norm(from.weights.data(), size);
        const double noise = 64 * epsilon * std::max(1.0, std::abs(before));
        double rate = length > 0 ? longest_move * length / speed : 1 / slope / slope;
        rate = next_rate > 0 ? std::min(rate, next_rate) : rate;
        while (std::isfinite(rate) && rate * speed > epsilon * length) {
            add_scaled(from.weights.data(), -rate, direction, to.weights.data(), size);
            objective.evaluate(to);
            move.size[0] = rate;
            move.log_factor[0] = -before;
            const double after = log_value(to), rise = after - before;
            const double promised = rate * slope * slope;
            const double gained = tailed ? -rise : -std::expm1(rise);
            const double shrink = tailed ? 1 : 1 - gained; // of the gradient's unit
            if (since_kink > 0) {
                const bool grows = from.margin[0] > 0 && decay_ == 0;
                if (gained >= promised / 2 - slack(objective.loss, before, grows, since_kink)) {
                    next_rate = rate * growth_among_kinks * shrink;
                    return Stop::none;
                }
                rate /= 2;
                continue;
            }
            // The rate times the curvature. Where rounding hides the decrease, slopes show it.
            const bool visible = promised > 1000 * noise;
            const auto by_slopes = [&] {
                const double* reached = gradient_of(to, after, decayed_[1]);
                return 1 - shrink * dot(direction, reached, size) / slope / slope;
            };
            const double bend =
                visible || !(gained >= -noise) ? 2 * (1 - gained / promised) : by_slopes();
            // Steps that pass can zigzag across a kink too, and shrink for ever.
            const bool suspect = !smooth && bend > shortfall && rate * speed < short_move * length;
            // In single precision, rounding hides the decrease long before moves are that short.
            const bool kink = visible ? suspect && std::abs(bend - by_slopes()) > agreement * bend
                                      : suspect && objective.rounded;
            since_kink = kink ? 1 : 0;
            if (bend <= 1) {
                next_rate = rate * (bend * growth > shortfall ? shortfall / bend : growth);
                next_rate *= shrink;
                return Stop::none;
            }
            rate *= bend < 8 ? shortfall / bend : 0.1;
        }
        return Stop::stationary;
    }

  private:
    [[nodiscard]] double log_value(const Point& point) const {
        const double loss = point.log_loss[0];
        if (decay_ == 0) {
            return loss;
        }
        const double length = norm(point.weights.data(), point.weights.size());
        const double paid = std::log(decay_ / 2) + 2 * std::log(length);
        return std::max(loss, paid) + std::log1p(std::exp(-std::abs(loss - paid)));
    }

    // Of `log_value`, which is `value` at this point.
    const double* gradient_of(const Point& point, double value, std::vector<double>& room) const {
        if (decay_ == 0) {
            return point.gradient.data();
        }
        room.resize(point.weights.size());
        scale(std::exp(point.log_loss[0] - value), point.gradient.data(), room.data(), room.size());
        add_scaled(room.data(), decay_ * std::exp(-value), point.weights.data(), room.data(),
                   room.size());
        return room.data();
    }

    const double* direction_of(const double* gradient, std::size_t size) {
        if (rates.arrays.empty()) {
            return gradient;
        }
        scaled_.assign(gradient, gradient + size);
        for (const auto& [first, end, rate] : rates.arrays) {
            scale(rate[0], scaled_.data() + first, scaled_.data() + first, end - first);
        }
        return scaled_.data();
    }

    double decay_ = 0;
    std::vector<double> scaled_;
    std::array<std::vector<double>, 2> decayed_;
};

const Registered registered("automatic", for_one_run<Automatic>);

} // namespace
} // namespace ibfast
