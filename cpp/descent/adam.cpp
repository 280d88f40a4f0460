#include <algorithm>
#include <cmath>

#include "descent/optimizer.hpp"
#include "models/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

// Kingma and Ba (2015), with weight decay added to the gradient as in PyTorch.
//
// The gradient underflows long before training ends, so the averages are held in units of
// exp(level), which follows them. Gradient, decay and eps are brought to those units at each step.
class Adam final : public Optimizer {
  public:
    Adam(Rule rule, std::size_t size) : Optimizer(2 + 2 * size), rule_(std::move(rule)) {}

    [[nodiscard]] bool entrywise() const override { return true; }

    Move step(Objective& objective, const Point& from, Point& to, double step_size) override {
        const std::size_t size = from.weights.size();
        const double *weights = from.weights.data(), *gradient = from.gradient.data();
        const double first = rule_.momentum, second = rule_.square_momentum;
        const double count = ++memory[0], before = count > 1 ? memory[1] : -HUGE_VAL;
        const double slope = norm(gradient, size);
        const double decay = rule_.weight_decay > 0 ? rule_.weight_decay * norm(weights, size) : 0;
        const double level = memory[1] =
            std::max({before + std::log(second) / 2, from.log_loss + std::log(slope),
                      std::log(decay), -1e300});
        const auto in_units = [&](double log) { return std::exp(log - level); };

        const double of_gradient = slope > 0 ? in_units(from.log_loss) : 0;
        const double of_weights = decay > 0 ? in_units(std::log(rule_.weight_decay)) : 0;
        const double keep_mean = in_units(before + std::log(first));
        const double keep_square = std::pow(in_units(before + std::log(second) / 2), 2);
        const double root = std::sqrt(1 - std::pow(second, count));
        const double eps = in_units(std::log(rule_.eps)) * root;
        const double rate = step_size * root / (1 - std::pow(first, count));
        double *means = &memory[2], *squares = means + size, *moved = to.weights.data();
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
        objective.evaluate(to);
        return {Stop::none, step_size, 0};
    }

  private:
    Rule rule_;
};

} // namespace

std::unique_ptr<Optimizer> adam(const Rule& rule, std::size_t weight_count) {
    return std::make_unique<Adam>(rule, weight_count);
}

} // namespace ibfast
