#include "objective/loss.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "simd/exp.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// A function of the margin is a struct like those below. `at` gives its value and minus its slope,
// both zero at infinity, and `decrease` gives the latter alone, with no shift.
struct Term {
    V value, decrease;

    // For the examples from `first`.
    [[nodiscard]] IBFAST_INLINE Term weighted(const double* weights, std::size_t first) const {
        return weights ? Term{value * load(weights + first), decrease * load(weights + first)}
                       : *this;
    }
};

struct Exponential {
    static constexpr bool tailed = true, smooth = true;
    static double shift(double smallest_margin) { return smallest_margin; }
    static IBFAST_INLINE Term at(V margin, V shift) {
        const V value = exponential(shift - margin);
        return {value, value};
    }
    static V decrease(V margin) { return exponential(-margin); }
    static IBFAST_INLINE Term at_soft(V margin, V total, V shift) {
        const V tail = exponential(shift - margin);
        return {total * tail, tail};
    }
};

// With t = exp(-|m|): log(1 + exp(-m)) = log1p(t) + max(-m, 0), and minus its slope is
// exp(-max(m, 0)) / (1 + t). The shift is positive only if every margin is.
struct Logistic {
    static constexpr bool tailed = true, smooth = true;
    static double shift(double smallest_margin) { return std::max(smallest_margin, 0.0); }
    static IBFAST_INLINE Term at(V margin, V shift) {
        const auto wrong = margin < 0.0;
        const V t = exponential(-abs(margin)), soft = log1p(t);
        const V tail = exponential(shift - select(wrong, V(0), margin));
        return {select(wrong, soft - margin, tail * select(t < 1e-17, V(1), soft / t)),
                tail / (1.0 + t)};
    }
    static V decrease(V margin) { return 1.0 / (1.0 + exponential(margin)); }
    static IBFAST_INLINE Term at_soft(V margin, V total, V shift) {
        const auto wrong = margin < 0.0;
        const V tail = exponential(shift - abs(margin));
        const V t = select(wrong, total - 1.0 + tail, total * exponential(-margin)),
                soft = log1p(t);
        return {select(wrong, soft - margin, total * tail * select(t < 1e-17, V(1), soft / t)),
                select(wrong, V(1), tail) / (1.0 + t)};
    }
};

struct Untailed {
    static constexpr bool tailed = false;
    static double shift(double /*smallest_margin*/) { return 0; }
};

// At the kink its slope is zero, so that descent rests once every margin is 1.
struct Hinge : Untailed {
    static constexpr bool smooth = false;
    static IBFAST_INLINE Term at(V margin, V /*shift*/) {
        return {select(margin >= 1.0, V(0), 1.0 - margin), decrease(margin)};
    }
    static V decrease(V margin) { return select(margin >= 1.0, V(0), V(1)); }
};

// The chance that standard normal noise makes the margin negative.
struct SmoothedZeroOne : Untailed {
    static constexpr bool smooth = true;
    static IBFAST_INLINE Term at(V margin, V /*shift*/) {
        double values[V::size];
        store(values, margin / std::numbers::sqrt2);
        std::ranges::transform(values, values, [](double value) { return std::erfc(value) / 2; });
        return {load(values), decrease(margin)};
    }
    static V decrease(V margin) {
        return exponential(-0.5 * margin * margin) *
               (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    }
};

template <class Function> class Of : public Loss {
  public:
    explicit Of(const Targets& targets) : Loss(targets) {
        if (const double* weights = targets.weights) {
            mean_weight_ =
                std::reduce(weights, weights + targets.examples) / double(targets.examples);
        }
    }

    [[nodiscard]] bool tailed() const override { return Function::tailed; }
    [[nodiscard]] bool smooth() const override { return Function::smooth; }
    [[nodiscard]] double unit() const override { return Function::smooth ? 0 : mean_weight_; }
    void shift(const double* margins, std::size_t runs, double* shifts) const override {
        std::transform(margins, margins + runs, shifts,
                       [this](double margin) { return Function::shift(margin - softening_); });
    }

  protected:
    double softening_ = 0; // the most by which the function's argument is below the margin

  private:
    double mean_weight_ = 1;
};

// The vectors of a tile that belong to the same runs.
struct Steps {
    std::size_t first, step;
};

// Terms has `V weigh_vectors(tile, answers, steps, V shift, valued)`, which sums within each lane.
template <class Terms> class ByVectors final : public Terms {
  public:
    using Terms::Terms;

    void weigh(const Tile& tile, const Answers& answers, const double* shifts, bool valued,
               double* sums) const override {
        const bool single = tile.runs == 1;
        for (std::size_t r = 0; r < tile.runs; r += V::size) {
            const V sum = this->weigh_vectors(tile, answers, {r, std::max(tile.runs, V::size)},
                                              single ? V(*shifts) : load(shifts + r), valued);
            single ? void(*sums += reduce_add(sum)) : store(sums + r, load(sums + r) + sum);
        }
    }
};

// The function of each example's margin, for two classes on one output.
template <class Function> class OfMargin : public Of<Function> {
  public:
    using Of<Function>::Of;

    [[nodiscard]] IBFAST_INLINE V weigh_vectors(const Tile& tile, const Answers& answers,
                                                Steps steps, V shift, bool valued) const {
        const double *margins = answers.margins, *signs = answers.targets,
                     *weights = answers.weights;
        double* slopes = tile.values;
        V sum(0);
        for (std::size_t i = steps.first, size = tile.size; i < size; i += steps.step) {
            const V margin = load(margins + i);
            const auto [value, decrease] =
                (valued ? Function::at(margin, shift) : Term{V(0), Function::decrease(margin)})
                    .weighted(weights, i);
            sum += value;
            store(slopes + i, signs ? -decrease * load(signs + i) : -decrease);
        }
        return sum;
    }
};

// A sum of log(1 + t) is the logarithm of a product, which spares one logarithm for each example.
// The product is held less 1 and times exp(shift), so that small terms keep their digits.
class BinaryLogistic : public OfMargin<Logistic> {
  public:
    using OfMargin::OfMargin;

    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): ByVectors calls it statically
    [[nodiscard]] IBFAST_INLINE V weigh_vectors(const Tile& tile, const Answers& answers,
                                                Steps steps, V shift, bool valued) const {
        if (!valued || answers.weights || tile.size > most_factors * steps.step) {
            return OfMargin::weigh_vectors(tile, answers, steps, shift, valued);
        }
        const double *margins = answers.margins, *signs = answers.targets;
        double* slopes = tile.values;
        const V unshift = exponential(select(shift > beyond_rounding, V(-HUGE_VAL), -shift));
        V product(0), lags(0);
        for (std::size_t i = steps.first, size = tile.size; i < size; i += steps.step) {
            const V margin = load(margins + i), tail = exponential(shift - abs(margin));
            const V factor = fma(tail, unshift, V(1));
            const V slope = select(margin < 0.0, V(-1), -tail) / factor;
            store(slopes + i, signs ? slope * load(signs + i) : slope);
            product = fma(product, factor, tail);
            lags += max(-margin, V(0));
        }
        const V plain = product * unshift;
        return fma(product, select(plain < 1e-17, V(1), log1p(plain) / plain), lags);
    }

  private:
    static constexpr std::size_t most_factors = 1000; // each is at most 2, so none overflows
    static constexpr double beyond_rounding = 60;     // a shift from which every factor is 1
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
template <class Function> class OfEachLead : public Of<Function> {
  public:
    using Of<Function>::Of;

    [[nodiscard]] IBFAST_INLINE V weigh_vectors(const Tile& tile, const Answers& answers,
                                                Steps steps, V shift, bool /*valued*/) const {
        V sum(0);
        for (std::size_t i = steps.first; i < tile.size; i += steps.step) {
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
                total += term.decrease;
                return term.decrease;
            });
            replace([&](V decrease, auto own) { return select(own, -total, decrease); });
        }
        return sum;
    }
};

// The function of one soft margin, -log sum exp(-lead), over a class's leads on the others. So the
// logistic loss becomes the softmax loss, and the exponential one a sum over the leads. `at_soft`
// is `at` for the soft margin, margin - log(total), but with its decrease divided by the total.
template <class Function> class OfSoftLead : public Of<Function> {
  public:
    explicit OfSoftLead(const Targets& targets) : Of<Function>(targets) {
        this->softening_ = std::log(double(targets.outputs - 1));
    }

    [[nodiscard]] IBFAST_INLINE V weigh_vectors(const Tile& tile, const Answers& answers,
                                                Steps steps, V shift, bool /*valued*/) const {
        V sum(0);
        for (std::size_t i = steps.first; i < tile.size; i += steps.step) {
            const auto replace = replacer(tile, this->targets.outputs, answers, i);
            V rival(-HUGE_VAL), total(0);
            replace([&](V output, auto own) {
                rival = select(own, rival, max(rival, output));
                return output;
            });
            replace([&](V output, auto own) {
                const V share = exponential(select(own, V(-HUGE_VAL), output - rival));
                total += share;
                return share;
            });
            const Term term = Function::at_soft(load(answers.margins + i), total, shift)
                                  .weighted(answers.weights, i);
            replace([&](V share, auto own) { return term.decrease * select(own, -total, share); });
            sum += term.value;
        }
        return sum;
    }
};

// Half the square of each residual. A class stands for 1 in its own output, and 0 in the others.
class Squared : public Loss {
  public:
    using Loss::Loss;

    [[nodiscard]] IBFAST_INLINE V weigh_vectors(const Tile& tile, const Answers& answers,
                                                Steps steps, V /*shift*/, bool /*valued*/) const {
        V sum(0);
        const double* weights = answers.weights;
        const bool one_hot = targets.kind == Targets::Kind::classes;
        for (std::size_t k = 0; k < targets.outputs; ++k) {
            const double* given = answers.targets + (one_hot ? 0 : k * tile.pitch);
            double* values = tile.values + k * tile.pitch;
            for (std::size_t i = steps.first, size = tile.size; i < size; i += steps.step) {
                V wanted = load(given + i);
                if (one_hot) { // lanes beyond the tile's end lead by infinity
                    wanted = select(wanted == double(k) && load(answers.margins + i) != HUGE_VAL,
                                    V(1), V(0));
                }
                const V residual = load(values + i) - wanted;
                const V slope = weights ? residual * load(weights + i) : residual;
                store(values + i, slope);
                sum = fma(slope, residual, sum);
            }
        }
        return sum / 2;
    }
};

// The prediction is the first of the largest outputs or, from one output, +1 only above zero.
class ZeroOne : public Loss {
  public:
    using Loss::Loss;

    [[nodiscard]] IBFAST_INLINE V weigh_vectors(const Tile& tile, const Answers& answers,
                                                Steps steps, V /*shift*/, bool /*valued*/) const {
        V sum(0);
        for (std::size_t i = steps.first; i < tile.size; i += steps.step) {
            const V label = load(answers.targets + i), margin = load(answers.margins + i);
            // Where the examples carry their signs, multiplying by those again gave the outputs.
            V best = targets.folded ? margin : load(tile.values + i);
            V predicted = targets.outputs > 1 ? V(0) : select(best > 0.0, V(1), V(-1));
            for (std::size_t k = 1; k < targets.outputs; ++k) {
                const V output = load(tile.values + k * tile.pitch + i);
                predicted = select(output > best, V(double(k)), predicted);
                best = max(best, output);
            }
            sum += select(predicted != label && margin != HUGE_VAL, V(1), V(0));
        }
        return sum;
    }
};

template <class Chosen> std::unique_ptr<Loss> make(const Targets& targets) {
    return std::make_unique<ByVectors<Chosen>>(targets);
}

using enum Targets::Kind;

constexpr struct {
    std::string_view name;
    Targets::Kind kind;
    std::unique_ptr<Loss> (*make)(const Targets&);
} losses[] = {
    {"exponential", signs, make<OfMargin<Exponential>>},
    {"exponential", classes, make<OfSoftLead<Exponential>>},
    {"logistic", signs, make<BinaryLogistic>},
    {"logistic", classes, make<OfSoftLead<Logistic>>},
    {"hinge", signs, make<OfMargin<Hinge>>},
    {"hinge", classes, make<OfEachLead<Hinge>>},
    {"squared", reals, make<Squared>},
    {"squared", signs, make<Squared>},
    {"squared", classes, make<Squared>},
    {"zero-one", signs, make<OfMargin<SmoothedZeroOne>>},
};

} // namespace

std::unique_ptr<Loss> make_loss(std::string_view name, const Targets& targets) {
    for (const auto& loss : losses) {
        if (loss.name == name && loss.kind == targets.kind &&
            (targets.values || name != "squared")) {
            return loss.make(targets);
        }
    }
    throw std::invalid_argument("there is no such loss for these targets");
}

std::unique_ptr<Loss> zero_one_loss(Targets targets) {
    targets.values = targets.values ? targets.values : targets.folded;
    targets.weights = nullptr;
    return make<ZeroOne>(targets);
}

} // namespace ibfast
