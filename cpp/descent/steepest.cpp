#include <algorithm>
#include <cmath>

#include "descent/runs.hpp"
#include "linalg/dense.hpp"
#include "linalg/svd.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// A singular value below this share of its layer's largest counts as zero. A softmax gradient has
// such a one, made of the rounding errors of terms that may be far larger than the gradient.
constexpr double truncated = 1e-10;

// Moves along the direction of unit p-norm in which the loss falls fastest: the norm of all weights
// or, if spectral, of all layers' singular values. A layer's first axis gives its rows.
//
// Momentum and decoupled decay are as in PyTorch's Muon. As in Adam, the velocity is held in units
// of exp(level). The memory is whether there has been a step, the level, and the velocity.
class Steepest final : public Update {
  public:
    Steepest(const Settings& settings, const Layout& layout)
        : Update(settings.at("momentum") > 0 ? 2 + layout.size : 0), p_(settings.at("norm")),
          momentum_(settings.at("momentum")), decay_(settings.at("weight_decay")),
          normalized_(settings.at("normalized") != 0), nesterov_(settings.at("nesterov") != 0),
          ahead_(nesterov_ ? layout.size : 0) {
        for (const auto& shape : settings.at("spectral") != 0 ? layout.shapes : Shapes()) {
            const std::size_t size = Layout({shape}).size, rows = shape.empty() ? 1 : shape[0];
            if (size > 0) {
                values_.resize(values_.size() + layers_.emplace_back(rows, size / rows).rank);
            }
        }
        shaped_ = values_;
    }

    Move update(const Point& from, double step_size, double* moved) override {
        const std::size_t size = from.weights.size();
        const double* pull = memory.empty() ? from.gradient.data() : with_momentum(from);
        const double level = memory.empty() ? from.log_loss : memory[1];
        double* direction = moved;
        layers_.empty() ? find_direction(pull, size, direction) : find_by_layers(pull, direction);
        const double slope = dot(pull, direction, size); // the pull's dual norm
        const double length = step_size * (normalized_ ? 1 : slope * std::exp(level));
        if (!std::isfinite(slope)) {
            return {Stop::diverged};
        }
        add_scaled(from.weights.data(), -length, direction, moved, size);
        if (decay_ > 0) {
            add_scaled(moved, -step_size * decay_, from.weights.data(), moved, size);
        }
        const bool rescaled = normalized_ && slope > 0;
        return {Stop::none, step_size, rescaled ? -level - std::log(slope) : 0};
    }

  private:
    const double* with_momentum(const Point& from) {
        const std::size_t size = from.weights.size();
        const double* gradient = from.gradient.data();
        const double faded_level = memory[0] > 0 ? memory[1] + std::log(momentum_) : -HUGE_VAL;
        const double slope = norm(gradient, size);
        memory[0] = 1;
        memory[1] = std::max({faded_level, from.log_loss + std::log(slope), lowest_level});
        const double keep = std::exp(faded_level - memory[1]), momentum = momentum_;
        const double own = slope > 0 ? std::exp(from.log_loss - memory[1]) : 0;
        double *velocities = &memory[2], *ahead = nesterov_ ? ahead_.data() : nullptr;
        for_each_vector(size, [=](auto at) {
            const V fresh = own * at.load(gradient), velocity = keep * at.load(velocities) + fresh;
            at.store(velocities, select(abs(velocity) < faded, V(0), velocity));
            if (ahead) {
                at.store(ahead, fresh + momentum * velocity);
            }
        });
        return ahead ? ahead : velocities;
    }

    void find_by_layers(const double* pull, double* direction) {
        double* values = values_.data();
        for (Svd& layer : layers_) {
            layer.factor(pull, values);
            const double least = truncated * *std::max_element(values, values + layer.rank);
            std::replace_if(
                values, values + layer.rank, [=](double one) { return one < least; }, 0);
            pull += layer.rows * layer.columns;
            values += layer.rank;
        }
        find_direction(values_.data(), values_.size(), values = shaped_.data());
        for (Svd& layer : layers_) {
            layer.compose(values, direction);
            direction += layer.rows * layer.columns;
            values += layer.rank;
        }
    }

    void find_direction(const double* gradient, std::size_t size, double* direction) const {
        if (std::isinf(p_)) {
            for_each_vector(size, [&](auto at) { at.store(direction, sign(at.load(gradient))); });
            return;
        }
        V largest(0), total(0);
        for_each_vector(size, [&](auto at) { largest = max(largest, abs(at.load(gradient))); });
        const double most = reduce_max(largest);
        if (p_ == 1 || !(most > 0)) {
            std::fill_n(direction, size, 0);
            const auto* found = std::find_if(gradient, gradient + size - 1,
                                             [&](double g) { return std::abs(g) == most; });
            direction[found - gradient] = most > 0 ? *found / most : 0;
            return;
        }
        for_each_vector(size, [&](auto at) {
            const V g = at.load(gradient) / most, power = exp(log(abs(g)) / (p_ - 1));
            at.store(direction, copysign(power, g));
            total += power * abs(g);
        });
        scale(std::pow(reduce_add(total), -1 / p_), direction, direction, size);
    }

    double p_, momentum_, decay_;
    bool normalized_, nesterov_;
    std::vector<Svd> layers_;
    std::vector<double> ahead_, values_, shaped_; // the last two: the pull's and the direction's
};

const Registered<Steepest> registered("steepest");

} // namespace
} // namespace ibfast
