#include "descent/runs.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Takes a plain step on the gradient of a potential, entry by entry: that of |w|^p / p, or else
// asinh(w / (2 alpha^2)).
class Mirror {
  public:
    explicit Mirror(const Settings& settings)
        : power_(settings.at("p") - 1), knee_(2 * settings.at("alpha") * settings.at("alpha")),
          normalized_(settings.at("normalized") != 0) {}

    static std::size_t memory_size(std::size_t /*weights*/) { return 0; }

    template <class T> [[nodiscard]] T apply(const Runs<T>& runs) const {
        const V rate(runs.step_size * (normalized_ ? T(1) : xsimd::exp(runs.log_loss)));
        const auto raised = [](V x, double power) { return copysign(exp(log(abs(x)) * power), x); };
        for_each_vector(runs.size, [&](auto at) {
            const V weights = at.load(runs.weights), move = rate * at.load(runs.gradient);
            at.store(runs.moved, knee_ > 0 ? knee_ * sinh(asinh(weights / knee_) - move)
                                           : raised(raised(weights, power_) - move, 1 / power_));
        });
        return normalized_ ? -runs.log_loss : T(0);
    }

  private:
    double power_, knee_;
    bool normalized_;
};

const Registered<OverLanes<Mirror>> registered("mirror");

} // namespace
} // namespace ibfast
