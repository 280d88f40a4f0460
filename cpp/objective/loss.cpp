#include "objective/loss.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// A function of the margin is a struct like those below. `at` gives its value and minus its slope,
// both zero at infinity, and `fall` gives the latter alone, with no shift.
struct Term {
    V value, fall;

    // For the examples from `first`.
    [[nodiscard]] IBFAST_INLINE Term weighted(const double* weights, std::size_t first) const {
        return weights ? Term{value * load(weights + first), fall * load(weights + first)} : *this;
    }
};

struct Exponential {
    static constexpr bool tailed = true, smooth = true;
    static double shift(double smallest_margin) { return smallest_margin; }
    static Term at(V margin, V shift) {
        const V value = exp(shift - margin);
        return {value, value};
    }
    static V fall(V margin) { return exp(-margin); }
};

// With t = exp(-|m|): log(1 + exp(-m)) = log1p(t) + max(-m, 0), and minus its slope is
// exp(-max(m, 0)) / (1 + t). The shift is positive only if every margin is.
struct Logistic {
    static constexpr bool tailed = true, smooth = true;
    static double shift(double smallest_margin) { return std::max(smallest_margin, 0.0); }
    static Term at(V margin, V shift) {
        const auto wrong = margin < 0.0;
        const V t = exp(-abs(margin)), soft = log1p(t);
        const V tail = exp(shift - select(wrong, V(0), margin));
        return {select(wrong, soft - margin, tail * select(t < 1e-17, V(1), soft / t)),
                tail / (1.0 + t)};
    }
    static V fall(V margin) { return 1.0 / (1.0 + exp(margin)); }
};

struct Untailed {
    static constexpr bool tailed = false;
    static double shift(double /*smallest_margin*/) { return 0; }
};

// At the kink its slope is zero, so that descent rests once every margin is 1.
struct Hinge : Untailed {
    static constexpr bool smooth = false;
    static Term at(V margin, V /*shift*/) {
        return {select(margin >= 1.0, V(0), 1.0 - margin), fall(margin)};
    }
    static V fall(V margin) { return select(margin >= 1.0, V(0), V(1)); }
};

// The chance that standard normal noise makes the margin negative.
struct SmoothedZeroOne : Untailed {
    static constexpr bool smooth = true;
    static Term at(V margin, V /*shift*/) {
        double values[V::size];
        store(values, margin / std::numbers::sqrt2);
        std::ranges::transform(values, values, [](double value) { return std::erfc(value) / 2; });
        return {load(values), fall(margin)};
    }
    static V fall(V margin) {
        return exp(-0.5 * margin * margin) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    }
};

template <class Function, class Base = Loss> class Of : public Base {
  public:
    explicit Of(const Targets& targets) : Base(targets) {
        if (const double* weights = targets.weights) {
            mean_weight_ =
                std::reduce(weights, weights + targets.examples) / double(targets.examples);
        }
    }

    [[nodiscard]] bool tailed() const override { return Function::tailed; }
    [[nodiscard]] bool smooth() const override { return Function::smooth; }
    [[nodiscard]] double unit() const override { return Function::smooth ? 0 : mean_weight_; }
    [[nodiscard]] double shift(double margin) const override { return Function::shift(margin); }

  private:
    double mean_weight_ = 1;
};

// Terms has `V weigh_lanes(tile, answers, V shift, valued)`, which sums within each lane.
template <class Terms> class ByLanes final : public Terms {
  public:
    using Terms::Terms;

    double weigh(const Tile& tile, const Answers& answers, double shift,
                 bool valued) const override {
        return reduce_add(this->weigh_lanes(tile, answers, V(shift), valued));
    }
    void weigh_abreast(const Tile& tile, const Answers& answers, const double* shifts,
                       double* sums) const override {
        store(sums, this->weigh_lanes(tile, answers, load(shifts), true));
    }
};

// The function of each example's margin, for two classes on one output.
template <class Function> class OfMargin : public Of<Function, AbreastLoss> {
  public:
    using Of<Function, AbreastLoss>::Of;

    [[nodiscard]] IBFAST_INLINE V weigh_lanes(const Tile& tile, const Answers& answers, V shift,
                                              bool valued) const {
        const double *margins = answers.margins, *signs = answers.targets,
                     *weights = answers.weights;
        double* slopes = tile.values;
        V sum(0);
        for (std::size_t i = 0, size = tile.size; i < size; i += V::size) {
            const V margin = load(margins + i);
            const auto [value, fall] =
                (valued ? Function::at(margin, shift) : Term{V(0), Function::fall(margin)})
                    .weighted(weights, i);
            sum += value;
            store(slopes + i, signs ? -fall * load(signs + i) : -fall);
        }
        return sum;
    }
};

// Returns a function that replaces each output of one vector of examples, those from `first`, with
// by(output, whether it is their class's).
IBFAST_INLINE auto replacer(const Tile& tile, std::size_t outputs, const Answers& answers,
                            std::size_t first) {
    return [=, label = load(answers.targets + first)](auto by) IBFAST_FORCED {
        for (std::size_t k = 0; k < outputs; ++k) {
            double* at = tile.values + k * tile.pitch + first;
            store(at, by(load(at), label == double(k)));
        }
    };
}

// The sum of the function over a class's leads on the others.
template <class Function> class OfEachLead final : public Of<Function> {
  public:
    using Of<Function>::Of;

    double weigh(const Tile& tile, const Answers& answers, double shift,
                 bool /*valued*/) const override {
        V sum(0);
        for (std::size_t i = 0; i < tile.size; i += V::size) {
            const auto replace = replacer(tile, this->targets.outputs, answers, i);
            // Lanes beyond the tile's end lead by infinity.
            V mine = select(load(answers.margins + i) == HUGE_VAL, V(HUGE_VAL), V(0)), total(0);
            replace([&](V output, auto own) {
                mine += select(own, output, V(0));
                return output;
            });
            replace([&](V output, auto own) {
                const V lead = select(own, V(HUGE_VAL), mine - output);
                const Term term = Function::at(lead, shift).weighted(answers.weights, i);
                sum += term.value;
                total += term.fall;
                return term.fall;
            });
            replace([&](V fall, auto own) { return select(own, -total, fall); });
        }
        return reduce_add(sum);
    }
};

// The function of one soft margin, -log sum exp(-lead), over a class's leads on the others. So the
// logistic loss becomes the softmax loss, and the exponential one a sum over the leads.
template <class Function> class OfSoftLead final : public Of<Function> {
  public:
    explicit OfSoftLead(const Targets& targets)
        : Of<Function>(targets), softening_(std::log(double(targets.outputs - 1))) {}

    [[nodiscard]] double shift(double margin) const override {
        return Function::shift(margin - softening_);
    }

    double weigh(const Tile& tile, const Answers& answers, double shift,
                 bool /*valued*/) const override {
        V sum(0);
        for (std::size_t i = 0; i < tile.size; i += V::size) {
            const auto replace = replacer(tile, this->targets.outputs, answers, i);
            V rival(-HUGE_VAL), total(0);
            replace([&](V output, auto own) {
                rival = select(own, rival, max(rival, output));
                return output;
            });
            replace([&](V output, auto own) {
                const V share = exp(select(own, V(-HUGE_VAL), output - rival));
                total += share;
                return share;
            });
            const V soft = load(answers.margins + i) - log(total);
            const Term term = Function::at(soft, shift).weighted(answers.weights, i);
            const V factor = term.fall / total;
            replace([&](V share, auto own) { return select(own, -term.fall, factor * share); });
            sum += term.value;
        }
        return reduce_add(sum);
    }

  private:
    double softening_; // the most by which the soft margin is below the least lead
};

// Half the square of each residual.
class Squared : public AbreastLoss {
  public:
    using AbreastLoss::AbreastLoss;

    [[nodiscard]] IBFAST_INLINE V weigh_lanes(const Tile& tile, const Answers& answers, V /*shift*/,
                                              bool /*valued*/) const {
        V sum(0);
        const double* weights = answers.weights;
        for (std::size_t row = 0; row < targets.outputs * tile.pitch; row += tile.pitch) {
            const double* wanted = answers.targets + row;
            double* values = tile.values + row;
            for (std::size_t i = 0, size = tile.size; i < size; i += V::size) {
                const V residual = load(values + i) - load(wanted + i);
                const V slope = weights ? residual * load(weights + i) : residual;
                store(values + i, slope);
                sum = fma(slope, residual, sum);
            }
        }
        return sum / 2;
    }
};

template <class Chosen> std::unique_ptr<Loss> make(const Targets& targets) {
    return std::make_unique<Chosen>(targets);
}

using enum Targets::Kind;

constexpr struct {
    std::string_view name;
    Targets::Kind kind;
    std::unique_ptr<Loss> (*make)(const Targets&);
} losses[] = {
    {"exponential", signs, make<ByLanes<OfMargin<Exponential>>>},
    {"exponential", classes, make<OfSoftLead<Exponential>>},
    {"logistic", signs, make<ByLanes<OfMargin<Logistic>>>},
    {"logistic", classes, make<OfSoftLead<Logistic>>},
    {"hinge", signs, make<ByLanes<OfMargin<Hinge>>>},
    {"hinge", classes, make<OfEachLead<Hinge>>},
    {"squared", reals, make<ByLanes<Squared>>},
    {"zero-one", signs, make<ByLanes<OfMargin<SmoothedZeroOne>>>},
};

} // namespace

std::unique_ptr<Loss> make_loss(std::string_view name, const Targets& targets) {
    for (const auto& loss : losses) {
        if (loss.name == name && loss.kind == targets.kind) {
            return loss.make(targets);
        }
    }
    throw std::invalid_argument("there is no such loss for these targets");
}

} // namespace ibfast
