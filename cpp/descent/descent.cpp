#include "descent/descent.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <utility>

#include "descent/runs.hpp"
#include "linalg/dense.hpp"

namespace ibfast {

Descent::Descent(Objective& objective, Optimizer& optimizer, const double* weights,
                 DescentState state, Records records)
    : objective_(objective), optimizer_(optimizer), records_(std::move(records)),
      now_(objective.model.sizes.weights), next_(now_.weights.size()),
      whole_(objective.exact() ? 0 : now_.weights.size()),
      epoch_(objective.model.sizes.examples / objective.batch_size()) {
    const Model::Sizes& sizes = objective.model.sizes;
    const std::size_t work = objective.batch_size() * sizes.work + sizes.weights;
    steps_between_clocks_ = std::clamp<std::size_t>(100000 / work, 1, 16);
    place(weights, state);
}

double Descent::place(const double* weights, const DescentState& state) {
    std::copy_n(weights, now_.weights.size(), now_.weights.data());
    state_ = state;
    now_.step = state_.step;
    now_.pivot = state_.pivot < objective_.model.sizes.examples ? state_.pivot : 0;
    objective_.evaluate(now_);
    fresh_ = objective_.exact();
    const double log_loss = measured().log_loss;
    record_if_due();
    return log_loss;
}

std::uint64_t Descent::steps_to_record() const {
    return recorded_ < records_.steps.size() ? records_.steps[recorded_] - state_.step
                                             : std::numeric_limits<std::uint64_t>::max();
}

const Point& Descent::measured() {
    Point& point = objective_.exact() ? now_ : whole_;
    if (!fresh_) {
        if (!objective_.exact()) {
            std::copy_n(now_.weights.data(), now_.weights.size(), whole_.weights.data());
        }
        objective_.measure(point);
        fresh_ = true;
    }
    return point;
}

bool Descent::reached(double log_loss) {
    return log_loss > -HUGE_VAL && state_.step % epoch_ == 0 && measured().log_loss <= log_loss;
}

Stop Descent::advance(std::uint64_t count, std::span<const double> step_sizes, double log_loss) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(50);
    std::size_t until_clock = steps_between_clocks_;
    for (std::uint64_t i = 0; i < count && !reached(log_loss); ++i) {
        const double step_size = step_sizes[step_sizes.size() == 1 ? 0 : i];
        next_.step = now_.step + 1;
        next_.pivot = now_.tightest;
        fresh_ = false;
        const Move move = optimizer_.step(objective_, now_, next_, step_size);
        if (move.stop != Stop::none) {
            return move.stop;
        }
        if (!std::isfinite(next_.log_loss)) {
            return Stop::diverged;
        }
        std::swap(now_, next_);
        fresh_ = objective_.exact();
        ++state_.step;
        state_.pivot = now_.pivot;
        add_time(state_.time, state_.time_exponent, move.size, move.log_factor);
        record_if_due();
        if (--until_clock == 0) {
            if (Clock::now() > deadline) {
                break;
            }
            until_clock = steps_between_clocks_;
        }
    }
    return reached(log_loss) ? Stop::log_loss : Stop::none;
}

void Descent::record(std::size_t row) {
    const Point& point = measured();
    double* at = records_.rows + row * records_.pitch;
    const double* end = at + records_.pitch;
    *at++ = static_cast<double>(state_.step);
    *at++ = std::log(state_.time) + state_.time_exponent;
    *at++ = point.log_loss;
    *at++ = point.margin;
    *at++ = norm(point.weights.data(), point.weights.size());
    const auto predictor = objective_.model.predictor();
    at = std::ranges::copy(predictor, at).out;
    at = std::copy_n(objective_.predictor_gradient(), predictor.size(), at);
    std::copy_n(point.weights.data(), end - at, at);
}

void Descent::record_if_due() {
    if (recorded_ < records_.steps.size() && records_.steps[recorded_] == state_.step) {
        record(recorded_++);
    }
}

std::size_t Descent::finish_records() {
    if (recorded_ > 0 && records_.steps[recorded_ - 1] == state_.step) {
        return recorded_;
    }
    record(recorded_);
    return recorded_ + 1;
}

} // namespace ibfast
