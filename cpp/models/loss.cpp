#include "models/loss.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

class Exponential final : public Loss {
  public:
    [[nodiscard]] double shift(double smallest_margin) const override { return smallest_margin; }

    double weigh(double* margins, std::size_t count, double shift) const override {
        V sum(0);
        for (std::size_t i = 0; i < count; i += V::size) {
            const V weight = exp(shift - load(margins + i));
            store(margins + i, weight);
            sum += weight;
        }
        return reduce_add(sum);
    }
};

// With t = exp(-|m|): log(1 + exp(-m)) = log1p(t) + max(-m, 0), and minus its slope is
// exp(-max(m, 0)) / (1 + t). The shift is positive only if every margin is.
class Logistic final : public Loss {
  public:
    [[nodiscard]] double shift(double smallest_margin) const override {
        return std::max(smallest_margin, 0.0);
    }

    double weigh(double* margins, std::size_t count, double shift) const override {
        V sum(0);
        for (std::size_t i = 0; i < count; i += V::size) {
            const V margin = load(margins + i);
            const auto wrong = margin < 0.0;
            const V t = exp(-abs(margin)), soft = log1p(t);
            const V tail = exp(shift - select(wrong, V(0), margin));
            store(margins + i, tail / (1.0 + t));
            sum += select(wrong, soft - margin, tail * select(t < 1e-17, V(1), soft / t));
        }
        return reduce_add(sum);
    }

    void slopes(double* margins, std::size_t count) const override {
        for (std::size_t i = 0; i < count; i += V::size) {
            store(margins + i, 1.0 / (1.0 + exp(load(margins + i))));
        }
    }
};

// Half the square. Its margins are the residuals.
class Squared final : public Loss {
    double weigh(double* margins, std::size_t count, double /*shift*/) const override {
        std::fill(margins + count, margins + whole_vectors<double>(count), 0);
        V sum(0);
        for (std::size_t i = 0; i < count; i += V::size) {
            const V residual = load(margins + i);
            store(margins + i, -residual);
            sum = fma(residual, residual, sum);
        }
        return reduce_add(sum) / 2;
    }
};

// The chance that standard normal noise makes the margin negative.
class SmoothedZeroOne final : public Loss {
    double weigh(double* margins, std::size_t count, double /*shift*/) const override {
        double sum = 0;
        std::for_each_n(margins, count,
                        [&](double m) { sum += std::erfc(m / std::numbers::sqrt2); });
        slopes(margins, count);
        return sum / 2;
    }

    void slopes(double* margins, std::size_t count) const override {
        for (std::size_t i = 0; i < count; i += V::size) {
            const V margin = load(margins + i);
            store(margins + i,
                  exp(-0.5 * margin * margin) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2));
        }
    }
};

} // namespace

const Loss& loss_named(std::string_view name) {
    static const Exponential exponential;
    static const Logistic logistic;
    static const Squared squared;
    static const SmoothedZeroOne zero_one;
    const std::pair<std::string_view, const Loss*> losses[] = {{"exponential", &exponential},
                                                               {"logistic", &logistic},
                                                               {"squared", &squared},
                                                               {"zero-one", &zero_one}};
    for (const auto& [known, loss] : losses) {
        if (name == known) {
            return *loss;
        }
    }
    throw std::invalid_argument("unknown loss");
}

} // namespace ibfast
