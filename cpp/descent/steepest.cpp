#include <algorithm>
#include <cmath>

#include "descent/lanewise.hpp"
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
template <class T> class Steepest {
  public:
    Steepest(Given<T> given, const Layout& layout)
        : p_(given.settings.at("norm")[0]), momentum_(given["momentum"]),
          decay_(given["weight_decay"]), with_momentum_(given.has("momentum")),
          normalized_(given.has("normalized")), ahead_(given.has("nesterov") ? layout.size : 0) {
        for (const auto& shape : given.has("spectral") ? layout.shapes : Shapes()) {
            const std::size_t size = Layout({shape}).size, rows = shape.empty() ? 1 : shape[0];
            if (size > 0) {
                values_.resize(values_.size() + layers_.emplace_back(rows, size / rows).rank);
            }
        }
        shaped_ = values_;
    }

    [[nodiscard]] std::size_t memory_size(std::size_t weights) const {
        return with_momentum_ ? 2 + weights : 0;
    }

    [[nodiscard]] auto propose(const Runs<T>& runs) {
        using xsimd::select;
        const double* velocity = with_momentum_ ? accelerate(runs) : runs.gradient;
        const T level = with_momentum_ ? read<T>(runs.memory_at(1)) : runs.log_loss;
        double* direction = runs.spare;
        T slope(0); // the velocity's dual norm
        if constexpr (Runs<T>::single) {
            layers_.empty() ? find_direction(velocity, runs.size, direction)
                            : find_by_layers(velocity, direction);
            slope = dot(velocity, direction, runs.size);
        } else {
            runs.for_each([&](auto at) {
                at.store(direction, sign(at.load(velocity)));
                slope += abs(at.load(velocity));
            });
        }
        // A slope that is not finite makes the weights NaN, and so stops the run.
        const V length(runs.step_size *
                       (normalized_ ? 1.0 + 0.0 * slope : slope * xsimd::exp(level)));
        const V decay(runs.step_size * decay_);
        const auto moved = [=, weights = runs.weights](auto at) IBFAST_FORCED {
            return fnma(decay, at.load(weights),
                        fnma(length, at.load(direction), at.load(weights)));
        };
        return Proposal{normalized_ ? select(slope > 0.0, -level - xsimd::log(slope), T(0)) : T(0),
                        moved};
    }

  private:
    const double* accelerate(const Runs<T>& runs) {
        using xsimd::exp, xsimd::log, xsimd::max, xsimd::select;
        const auto begun = read<T>(runs.memory) > 0.0;
        const T faded_level =
            select(begun, read<T>(runs.memory_at(1)) + log(momentum_), T(-HUGE_VAL));
        const T slope = runs.norm(runs.gradient);
        const T level = max(max(faded_level, runs.log_loss + log(slope)), T(lowest_level));
        write(runs.memory, T(1));
        write(runs.memory_at(1), level);
        const V keep(exp(faded_level - level)), momentum(momentum_);
        const V own(select(slope > 0.0, exp(runs.log_loss - level), T(0)));
        double *velocities = runs.memory_at(2), *ahead = ahead_.empty() ? nullptr : ahead_.data();
        runs.for_each([=, gradient = runs.gradient](auto at) {
            const V fresh = own * at.load(gradient), velocity = keep * at.load(velocities) + fresh;
            at.store(velocities, select(abs(velocity) < faded, V(0), velocity));
            if (ahead) {
                at.store(ahead, fresh + momentum * velocity);
            }
        });
        return ahead ? ahead : velocities;
    }

    void find_by_layers(const double* velocity, double* direction) {
        double* values = values_.data();
        for (Svd& layer : layers_) {
            layer.factor(velocity, values);
            const double least = truncated * *std::max_element(values, values + layer.rank);
            std::replace_if(
                values, values + layer.rank, [=](double one) { return one < least; }, 0);
            velocity += layer.rows * layer.columns;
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

    double p_;
    T momentum_, decay_;
    bool with_momentum_, normalized_;
    std::vector<Svd> layers_;
    // Nesterov's look-ahead, and the singular values of the velocity and of the direction.
    std::vector<double> ahead_, values_, shaped_;
};

// Only sign descent acts entry by entry.
std::unique_ptr<Optimizer> make(const Settings& settings, const Layout& layout, std::size_t runs) {
    const Given<double> given{settings, 0};
    const bool signs =
        std::isinf(given["norm"]) && !given.has("spectral") && !given.has("nesterov");
    return runs == 1 || signs ? for_any_runs<Steepest>(settings, layout, runs) : nullptr;
}

const Registered registered("steepest", make);

} // namespace
} // namespace ibfast
