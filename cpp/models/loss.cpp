#include "models/loss.hpp"

#include <algorithm>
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
};

} // namespace

const Loss& loss_named(std::string_view name) {
    static const Exponential exponential;
    static const Logistic logistic;
    if (name == "exponential") {
        return exponential;
    }
    if (name == "logistic") {
        return logistic;
    }
    throw std::invalid_argument("unknown loss");
}

} // namespace ibfast
