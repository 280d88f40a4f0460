#include <cmath>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

// Steps of a given size, with momentum and weight decay as in PyTorch.
class GradientDescent final : public Update {
  public:
    GradientDescent(const Settings& settings, const Layout& layout)
        : Update(settings.at("momentum") > 0 || settings.at("weight_decay") > 0 ? layout.size : 0),
          normalized_(settings.at("normalized") != 0), momentum_(settings.at("momentum")),
          decay_(settings.at("weight_decay")) {}

    Move update(const Point& from, double step_size, double* moved) override {
        const double *weights = from.weights.data(), *gradient = from.gradient.data();
        const double gain = normalized_ ? 1 : std::exp(from.log_loss);
        if (memory.empty()) {
            add_scaled(weights, -step_size * gain, gradient, moved, from.weights.size());
        } else {
            double* velocities = memory.data();
            const double momentum = momentum_, decay = decay_;
            for_each_vector(memory.size(), [&](auto at) {
                const auto pull = gain * at.load(gradient) + decay * at.load(weights);
                const auto velocity = momentum * at.load(velocities) + pull;
                at.store(velocities, select(abs(velocity) < faded, Vec<double>(0), velocity));
                at.store(moved, at.load(weights) - step_size * velocity);
            });
        }
        return {Stop::none, step_size, normalized_ ? -from.log_loss : 0};
    }

  private:
    bool normalized_;
    double momentum_, decay_;
};

const Registered<GradientDescent> registered("gradient descent");

} // namespace
} // namespace ibfast
