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
        : Optimizer(0), normalized_(settings.at("normalized")[0] != 0), uphill_(layout.size) {}

    void configure(const Settings& settings) override { radius_ = settings.at("radius")[0]; }

    Stop step(Objective& objective, Point& from, Point& to, Move& move) override {
        const std::size_t size = from.weights.size();
        rates.freeze(from.gradient.data());
        const double slope = norm(from.gradient.data(), size);
        add_scaled(from.weights.data(), slope > 0 ? radius_ / slope : 0, from.gradient.data(),
                   uphill_.weights.data(), size);
        uphill_.step[0] = from.step[0];
        uphill_.pivot = from.tightest;
        objective.evaluate(uphill_);
        const double rate = move.size[0] * (normalized_ ? 1 : std::exp(uphill_.log_loss[0]));
        add_scaled(from.weights.data(), -rate, uphill_.gradient.data(), to.weights.data(), size);
        rates.scale(from.weights.data(), to.weights.data());
        objective.evaluate(to);
        move.log_factor[0] = normalized_ ? -uphill_.log_loss[0] : 0;
        return Stop::none;
    }

  private:
    double radius_ = 0;
    bool normalized_;
    Point uphill_;
};

const Registered registered("sam", for_one_run<Sam>);

} // namespace
} // namespace ibfast
