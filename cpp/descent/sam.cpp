#include <cmath>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

// Sharpness-aware minimisation (Foret et al., 2021): a step along the gradient that is found one
// radius uphill, on the same minibatch.
class Sam final : public Optimizer {
  public:
    Sam(const Settings& settings, const Layout& layout)
        : Optimizer(0), radius_(settings.at("radius")), normalized_(settings.at("normalized") != 0),
          uphill_(layout.size) {}

    Move step(Objective& objective, const Point& from, Point& to, double step_size) override {
        const std::size_t size = from.weights.size();
        const double slope = norm(from.gradient.data(), size);
        add_scaled(from.weights.data(), slope > 0 ? radius_ / slope : 0, from.gradient.data(),
                   uphill_.weights.data(), size);
        uphill_.step = from.step;
        uphill_.pivot = from.tightest;
        objective.evaluate(uphill_);
        const double rate = step_size * (normalized_ ? 1 : std::exp(uphill_.log_loss));
        add_scaled(from.weights.data(), -rate, uphill_.gradient.data(), to.weights.data(), size);
        objective.evaluate(to);
        return {Stop::none, step_size, normalized_ ? -uphill_.log_loss : 0};
    }

  private:
    double radius_;
    bool normalized_;
    Point uphill_;
};

const Registered<Sam> registered("sam");

} // namespace
} // namespace ibfast
