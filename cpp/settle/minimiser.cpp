#include "settle/minimiser.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast::settle {
namespace {

using V = Vec<double>;

constexpr std::size_t unrolled = 4, block = unrolled * V::size;
constexpr double sufficient_decrease = 1e-4, curvature_share = 0.9; // in Wolfe's conditions
constexpr double rounding = 1e-11;  // a relative rise of the value that may be only rounding
constexpr double first_step = 1e-3; // relative to the point, while no curvature is known
constexpr int most_trials = 30;

// q = keep * q + factor * added. Returns the inner product of the new q with `next`.
double update_and_dot(double* q, double keep, double factor, const float* added, const float* next,
                      std::size_t size) {
    V sums[unrolled] = {};
    for (std::size_t first = 0; first < size; first += block) {
        unroll<unrolled>(IBFAST_UNROLLED(k) {
            const std::size_t i = first + k * V::size;
            const V updated = fma(V(factor), widened(added + i), keep * load(q + i));
            store(q + i, updated);
            sums[k] = fma(updated, widened(next + i), sums[k]);
        });
    }
    return reduce_add((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

} // namespace

Minimiser::Minimiser(const Function& function, std::size_t memory)
    : function_(function), size_(function.size), padded_(ceil_div(size_, block) * block),
      memory_(memory), now_{Buffer<double>(size_), Buffer<double>(size_)},
      trial_{Buffer<double>(size_), Buffer<double>(size_)}, direction_(padded_), step_(size_),
      change_(size_), pairs_(2 * memory * padded_), factors_(memory) {}

void Minimiser::start(std::span<const double> point, std::span<const double> upper) {
    std::ranges::copy(point, now_.x.data());
    upper_.assign(upper.begin(), upper.end());
    stored_ = upper.empty() ? stored_ : 0;
    evaluate(now_);
}

bool Minimiser::run(double tolerance, std::size_t most_evaluations, double seconds) {
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + std::chrono::duration<double>(seconds);
    const std::size_t last = evaluations_ + most_evaluations;
    while (evaluations_ < last) {
        const double length = load_free_gradient();
        if (length <= tolerance) {
            return false;
        }
        if (scale_ == 0) {
            scale_ = first_step * norm(now_.x.data(), size_) / length;
            scale_ = scale_ > 0 ? scale_ : 1;
        }
        multiply_by_inverse_hessian();
        if (search_line()) {
            remember_step();
            std::swap(now_, trial_);
        } else {
            evaluate(now_);
            if (std::exchange(stored_, 0) == 0) {
                return false;
            }
        }
        if (Clock::now() > end) {
            break;
        }
    }
    return true;
}

void Minimiser::evaluate(Iterate& at) {
    at.value = function_.evaluate(at.x.data(), at.gradient.data());
    ++evaluations_;
}

// Whether the gradient presses this coordinate against a bound.
bool Minimiser::held(std::size_t i) const {
    return now_.gradient[i] > 0 ? now_.x[i] <= 0 : now_.x[i] >= upper_[i];
}

float* Minimiser::pair(std::size_t age) const {
    const std::size_t place = newest_ >= age ? newest_ - age : newest_ + memory_ - age;
    return &pairs_[2 * place * padded_];
}

// Sets the direction to the gradient in the coordinates that are not held, and returns its length.
double Minimiser::load_free_gradient() {
    std::copy_n(now_.gradient.data(), size_, direction_.data());
    for (std::size_t i = 0; i < upper_.size(); ++i) {
        direction_[i] = held(i) ? 0 : direction_[i];
    }
    return std::sqrt(dot(direction_.data(), direction_.data(), size_));
}

// The two-loop recursion, with each update and the next inner product in one pass.
void Minimiser::multiply_by_inverse_hessian() {
    double* q = direction_.data();
    if (stored_ == 0) {
        scale(scale_, q, q, size_);
        return;
    }
    const auto step = [&](std::size_t age) { return pair(age); };
    const auto change = [&](std::size_t age) { return pair(age) + padded_; };
    const std::size_t oldest = stored_ - 1;
    factors_[0] = update_and_dot(q, 1, 0, step(0), step(0), padded_);
    for (std::size_t age = 0; age < oldest; ++age) {
        factors_[age + 1] =
            update_and_dot(q, 1, -factors_[age], change(age), step(age + 1), padded_);
    }
    double product = update_and_dot(q, scale_, -scale_ * factors_[oldest], change(oldest),
                                    change(oldest), padded_);
    for (std::size_t age = stored_; age-- > 0;) {
        product = update_and_dot(q, 1, factors_[age] - product, step(age),
                                 change(age > 0 ? age - 1 : 0), padded_);
    }
    for (std::size_t i = 0; i < upper_.size(); ++i) {
        q[i] = held(i) ? 0 : q[i];
    }
}

// Near a minimum, rounding hides the fall of the value. The slope at the step's end then decides,
// as in Hager and Zhang (2005).
bool Minimiser::search_line() {
    double length = 1, shorter = 0, longer = HUGE_VAL;
    for (int trial = 1; trial <= most_trials; ++trial) {
        add_scaled(now_.x.data(), -length, direction_.data(), trial_.x.data(), size_);
        for (std::size_t i = 0; i < upper_.size(); ++i) {
            trial_.x[i] = std::clamp(trial_.x[i], 0.0, upper_[i]);
        }
        add_scaled(trial_.x.data(), -1, now_.x.data(), step_.data(), size_);
        evaluate(trial_);
        const double before = dot(step_.data(), now_.gradient.data(), size_);
        const double after = dot(step_.data(), trial_.gradient.data(), size_);
        const double rise = trial_.value - now_.value;
        const bool unclear = std::abs(rise) <= rounding * std::abs(now_.value);
        const double fall = unclear ? (before + after) / 2 : rise;
        if (!(before < 0 && fall <= sufficient_decrease * before && std::isfinite(after))) {
            longer = length;
            // The minimum of the parabola, within limits. A NaN gives the lower one.
            const double share = std::min(std::max(0.1, before / (2 * (before - fall))), 0.5);
            length = shorter + share * (longer - shorter);
        } else if (after < curvature_share * before && longer == HUGE_VAL && trial < most_trials) {
            shorter = std::exchange(length, 4 * length);
        } else {
            return true;
        }
    }
    return false;
}

void Minimiser::remember_step() {
    add_scaled(trial_.gradient.data(), -1, now_.gradient.data(), change_.data(), size_);
    for (std::size_t i = 0; i < upper_.size(); ++i) {
        change_[i] = step_[i] == 0 ? 0 : change_[i];
    }
    const double product = dot(step_.data(), change_.data(), size_);
    if (!(product > 0)) {
        return;
    }
    scale_ = product / dot(change_.data(), change_.data(), size_);
    newest_ = (newest_ + 1) % memory_;
    stored_ = std::min(stored_ + 1, memory_);
    for_each_vector(size_, [this, to = pair(0), factor = 1 / std::sqrt(product)](auto i) {
        i.store(to, factor * i.load(step_.data()));
        i.store(to + padded_, factor * i.load(change_.data()));
    });
}

} // namespace ibfast::settle
