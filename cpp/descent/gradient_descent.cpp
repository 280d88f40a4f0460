#include "descent/runs.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Steps of a given size, with momentum and weight decay as in PyTorch.
class GradientDescent {
  public:
    explicit GradientDescent(const Settings& settings)
        : normalized_(settings.at("normalized") != 0), momentum_(settings.at("momentum")),
          decay_(settings.at("weight_decay")) {}

    [[nodiscard]] std::size_t memory_size(std::size_t weights) const {
        return plain() ? 0 : weights;
    }

    template <class T> [[nodiscard]] T apply(const Runs<T>& runs) const {
        const double *weights = runs.weights, *gradient = runs.gradient;
        double *velocities = runs.memory, *moved = runs.moved;
        const V gain(normalized_ ? T(1) : xsimd::exp(runs.log_loss)), step_size(runs.step_size);
        if (plain()) {
            for_each_vector(runs.size, [=, rate = step_size * gain](auto at) {
                at.store(moved, fnma(rate, at.load(gradient), at.load(weights)));
            });
        } else {
            for_each_vector(runs.size, [=, momentum = momentum_, decay = decay_](auto at) {
                const V pull = gain * at.load(gradient) + decay * at.load(weights);
                const V velocity = momentum * at.load(velocities) + pull;
                at.store(velocities, select(abs(velocity) < faded, V(0), velocity));
                at.store(moved, at.load(weights) - step_size * velocity);
            });
        }
        return normalized_ ? -runs.log_loss : T(0);
    }

  private:
    [[nodiscard]] bool plain() const { return momentum_ == 0 && decay_ == 0; }

    bool normalized_;
    double momentum_, decay_;
};

const Registered<OverLanes<GradientDescent>> registered("gradient descent");

} // namespace
} // namespace ibfast
