#include <algorithm>
#include <cmath>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Moves along the direction of unit p-norm in which the loss falls fastest.
class Steepest final : public Update {
  public:
    Steepest(const Settings& settings, const Layout& /*layout*/)
        : Update(0), p_(settings.at("norm")), normalized_(settings.at("normalized") != 0) {}

    Move update(const Point& from, double step_size, double* moved) override {
        const std::size_t size = from.weights.size();
        const double* gradient = from.gradient.data();
        double* direction = moved;
        find_direction(gradient, size, direction);
        const double slope = dot(gradient, direction, size); // the gradient's dual norm
        const double length = step_size * (normalized_ ? 1 : slope * std::exp(from.log_loss));
        if (!std::isfinite(slope)) {
            return {Stop::diverged};
        }
        add_scaled(from.weights.data(), -length, direction, moved, size);
        const bool rescaled = normalized_ && slope > 0;
        return {Stop::none, step_size, rescaled ? -from.log_loss - std::log(slope) : 0};
    }

  private:
    void find_direction(const double* gradient, std::size_t size, double* direction) const {
        if (std::isinf(p_)) {
            for_each_vector(size, [&](auto at) { at.store(direction, sign(at.load(gradient))); });
            return;
        }
        V largest(0), total(0);
        for_each_vector(size, [&](auto at) { largest = max(largest, abs(at.load(gradient))); });
        const double most = reduce_max(largest);
        if (p_ == 1 || !(most > 0)) {
            std::fill_n(direction, size, 0);
            const auto* found = std::find_if(gradient, gradient + size - 1,
                                             [&](double g) { return std::abs(g) == most; });
            direction[found - gradient] = most > 0 ? *found / most : 0;
            return;
        }
        for_each_vector(size, [&](auto at) {
            const V g = at.load(gradient) / most, power = exp(log(abs(g)) / (p_ - 1));
            at.store(direction, copysign(power, g));
            total += power * abs(g);
        });
        scale(std::pow(reduce_add(total), -1 / p_), direction, direction, size);
    }

    double p_;
    bool normalized_;
};

const Registered<Steepest> registered("steepest");

} // namespace
} // namespace ibfast
