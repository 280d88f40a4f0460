#include "descent/lanewise.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Steps of a given size, with momentum and weight decay as in PyTorch.
template <class T> class GradientDescent {
  public:
    GradientDescent(Given<T> given, const Layout& /*layout*/)
        : momentum_(given["momentum"]), decay_(given["weight_decay"]),
          normalized_(given.has("normalized")), with_momentum_(given.has("momentum")),
          with_decay_(given.has("weight_decay")) {}

    [[nodiscard]] std::size_t memory_size(std::size_t weights) const {
        return with_momentum_ ? weights : 0;
    }

    [[nodiscard]] IBFAST_INLINE auto propose(const Runs<T>& runs) const {
        const double *weights = runs.weights, *gradient = runs.gradient;
        double* velocities = runs.memory;
        const V gain(normalized_ ? T(1) : xsimd::exp(runs.log_loss)), step_size(runs.step_size);
        const V rate = step_size * gain, momentum(momentum_), decay(decay_);
        const bool plain = !with_momentum_ && !with_decay_;
        const auto moved = [=](auto at) IBFAST_FORCED {
            if (plain) {
                return fnma(rate, at.load(gradient), at.load(weights));
            }
            V velocity = gain * at.load(gradient) + decay * at.load(weights);
            if (velocities) {
                velocity += momentum * at.load(velocities);
                at.store(velocities, select(abs(velocity) < faded, V(0), velocity));
            }
            return at.load(weights) - step_size * velocity;
        };
        return Proposal{normalized_ ? -runs.log_loss : T(0), moved};
    }

  private:
    T momentum_, decay_;
    bool normalized_, with_momentum_, with_decay_;
};

const Registered registered("gradient descent", for_any_runs<GradientDescent>);

} // namespace
} // namespace ibfast
