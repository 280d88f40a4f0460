#include <algorithm>
#include <cmath>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

// Kingma and Ba (2015), with weight decay added to the gradient as in PyTorch.
//
// The gradient underflows long before training ends, so the averages are held in units of
// exp(level), which follows them. Gradient, decay and eps are brought to those units at each step.
// The memory is the number of steps, the level, the means and the mean squares.
class Adam final : public Update {
  public:
    Adam(const Settings& settings, const Layout& layout)
        : Update(2 + 2 * layout.size), first_(settings.at("beta1")), second_(settings.at("beta2")),
          eps_(settings.at("eps")), decay_(settings.at("weight_decay")) {}

    Move update(const Point& from, double step_size, double* moved) override {
        const std::size_t size = from.weights.size();
        const double *weights = from.weights.data(), *gradient = from.gradient.data();
        const double first = first_, second = second_;
        const double count = ++memory[0], before = count > 1 ? memory[1] : -HUGE_VAL;
        const double slope = norm(gradient, size);
        const double decay = decay_ > 0 ? decay_ * norm(weights, size) : 0;
        const double level = memory[1] =
            std::max({before + std::log(second) / 2, from.log_loss + std::log(slope),
                      std::log(decay), -1e300});
        const auto in_units = [&](double log) { return std::exp(log - level); };

        const double of_gradient = slope > 0 ? in_units(from.log_loss) : 0;
        const double of_weights = decay > 0 ? in_units(std::log(decay_)) : 0;
        const double keep_mean = in_units(before + std::log(first));
        const double keep_square = std::pow(in_units(before + std::log(second) / 2), 2);
        const double root = std::sqrt(1 - std::pow(second, count));
        const double eps = in_units(std::log(eps_)) * root;
        const double rate = step_size * root / (1 - std::pow(first, count));
        double *means = &memory[2], *squares = means + size;
        for_each_vector(size, [&](auto at) {
            using V = Vec<double>;
            const V g = of_gradient * at.load(gradient) + of_weights * at.load(weights);
            const V mean = keep_mean * at.load(means) + (1 - first) * g;
            const V square = keep_square * at.load(squares) + (1 - second) * g * g;
            at.store(means, select(abs(mean) < faded, V(0), mean));
            at.store(squares, select(square < faded, V(0), square));
            const V spread = sqrt(square) + eps;
            at.store(moved, at.load(weights) - select(spread == 0.0, V(0), rate * mean / spread));
        });
        return {Stop::none, step_size, 0};
    }

  private:
    double first_, second_, eps_, decay_;
};

const Registered<Adam> registered("adam");

} // namespace
} // namespace ibfast
