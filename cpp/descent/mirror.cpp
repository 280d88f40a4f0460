#include "descent/lanewise.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Takes a plain step on the gradient of a potential, entry by entry: that of |w|^p / p, or else
// asinh(w / (2 alpha^2)).
template <class T> class Mirror {
  public:
    Mirror(Given<T> given, const Layout& /*layout*/)
        : power_(given["p"] - 1.0), knee_(2.0 * given["alpha"] * given["alpha"]),
          hyperbolic_(given.has("alpha")), normalized_(given.has("normalized")) {}

    static std::size_t memory_size(std::size_t /*weights*/) { return 0; }

    [[nodiscard]] IBFAST_INLINE auto propose(const Runs<T>& runs) const {
        const V rate(runs.step_size * (normalized_ ? T(1) : xsimd::exp(runs.log_loss)));
        const auto moved = [this, runs, rate](auto at) {
            return after(at.load(runs.weights), rate * at.load(runs.gradient));
        };
        return Proposal{normalized_ ? -runs.log_loss : T(0), moved};
    }

  private:
    [[nodiscard]] V after(V weights, V move) const {
        const auto raised = [](V x, V power) { return copysign(exp(log(abs(x)) * power), x); };
        return hyperbolic_ ? knee_ * sinh(asinh(weights / knee_) - move)
                           : raised(raised(weights, power_) - move, 1.0 / power_);
    }

    V power_, knee_;
    bool hyperbolic_, normalized_;
};

const Registered registered("mirror", for_any_runs<Mirror>);

} // namespace
} // namespace ibfast
