#include "descent/lanewise.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Kingma and Ba (2015), with weight decay as in PyTorch: added to the gradient, or decoupled.
//
// The gradient underflows long before training ends, so the averages are held in units of
// exp(level), which follows them. Gradient, decay and eps are brought to those units at each step.
// The memory is the number of steps, the level, the means and the mean squares.
template <class T> class Adam {
  public:
    Adam(Given<T> given, const Layout& /*layout*/)
        : first_(given["beta1"]), second_(given["beta2"]), log_first_(xsimd::log(first_)),
          log_second_(xsimd::log(second_)), log_eps_(xsimd::log(given["eps"])),
          log_decay_(xsimd::log(given["weight_decay"])), decoupled_(given["decoupled"]),
          with_decay_(given.has("weight_decay")) {}

    static std::size_t memory_size(std::size_t weights) { return 2 + 2 * weights; }

    [[nodiscard]] IBFAST_INLINE auto propose(const Runs<T>& runs) const {
        using xsimd::exp, xsimd::expm1, xsimd::log, xsimd::max, xsimd::select, xsimd::sqrt;
        const double *weights = runs.weights, *gradient = runs.gradient;
        const T count = read<T>(runs.memory_at(0)) + 1.0;
        const T before = select(count > 1.0, read<T>(runs.memory_at(1)), T(-HUGE_VAL));
        const T slope = runs.norm(gradient), length(with_decay_ ? runs.norm(weights) : T(0));
        const T level = max(max(before + log_second_ / 2, runs.log_loss + log(slope)),
                            max(log_decay_ + log(length), T(lowest_level)));
        write(runs.memory_at(0), count);
        write(runs.memory_at(1), level);

        const V of_gradient(select(slope > 0.0, exp(runs.log_loss - level), T(0)));
        const V of_weights(select(length > 0.0, exp(log_decay_ - level), T(0)));
        const V keep_mean(exp(before + log_first_ - level));
        const V keep_square(exp(2.0 * (before + log_second_ / 2 - level)));
        const T root = sqrt(-expm1(count * log_second_));
        const V eps(exp(log_eps_ - level) * root);
        const V rate(runs.step_size * root / -expm1(count * log_first_));
        const V shrink(1.0 - runs.step_size * decoupled_);
        double *means = runs.memory_at(2), *squares = runs.memory_at(2 + runs.size);
        const auto moved = [=, first = V(first_), second = V(second_)](auto at) IBFAST_FORCED {
            const V g = of_gradient * at.load(gradient) + of_weights * at.load(weights);
            const V mean = keep_mean * at.load(means) + (1.0 - first) * g;
            const V square = keep_square * at.load(squares) + (1.0 - second) * g * g;
            at.store(means, select(abs(mean) < faded, V(0), mean));
            at.store(squares, select(square < faded, V(0), square));
            const V spread = sqrt(square) + eps;
            return shrink * at.load(weights) - select(spread == 0.0, V(0), rate * mean / spread);
        };
        return Proposal{T(0), moved};
    }

  private:
    T first_, second_, log_first_, log_second_, log_eps_, log_decay_, decoupled_;
    bool with_decay_;
};

const Registered registered("adam", for_any_runs<Adam>);

} // namespace
} // namespace ibfast
