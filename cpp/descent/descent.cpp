#include "descent/descent.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "models/dense.hpp"
#include "models/margin_objective.hpp"
#include "models/score_objective.hpp"

namespace ibfast {

Descent::Descent(const Task& task, std::unique_ptr<Optimizer> optimizer, const double* weights,
                 DescentState state, Records records)
    : optimizer_(std::move(optimizer)), state_(state), records_(std::move(records)), now_(task.map),
      next_(task.map), whole_(task.map), predictor_size_(task.map.predictor_size) {
    const auto& [map, data, loss, batch_size, seed, threads] = task;
    if (data.targets || data.labels || optimizer_->entrywise()) {
        objective_ = std::make_unique<ScoreObjective>(map, data, loss, 0, seed, threads);
    } else {
        objective_ = std::make_unique<MarginObjective>(map, data.rows, loss, threads);
    }
    if (batch_size > 0 && batch_size < data.rows.count) {
        batched_ = std::make_unique<ScoreObjective>(map, data, loss, batch_size, seed, threads);
        epoch_ = data.rows.count / batch_size;
    }
    const std::size_t values = data.rows.count / epoch_ * predictor_size_ + map.weight_count;
    steps_between_clocks_ = std::clamp<std::size_t>(100000 / values, 1, 16);

    std::copy_n(weights, map.weight_count, now_.weights.data());
    now_.step = state_.step;
    now_.pivot = state_.pivot < data.rows.count ? state_.pivot : 0;
    (batched_ ? batched_ : objective_)->evaluate(now_);
    whole_.step = state_.step + 1;
    on_all_rows();
    record_if_due();
}

const Point& Descent::on_all_rows() {
    if (batched_ && whole_.step != now_.step) {
        std::copy_n(now_.weights.data(), now_.weights.size(), whole_.weights.data());
        whole_.step = now_.step;
        objective_->evaluate(whole_);
    }
    return batched_ ? whole_ : now_;
}

bool Descent::reached(double log_loss) {
    return log_loss > -HUGE_VAL && state_.step % epoch_ == 0 && on_all_rows().log_loss <= log_loss;
}

Stop Descent::advance(std::uint64_t count, std::span<const double> step_sizes, double log_loss) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(50);
    std::size_t until_clock = steps_between_clocks_;
    for (std::uint64_t i = 0; i < count && !reached(log_loss); ++i) {
        const double step_size = step_sizes[step_sizes.size() == 1 ? 0 : i];
        next_.step = now_.step + 1;
        next_.pivot = now_.tightest;
        const Move move =
            optimizer_->step(batched_ ? *batched_ : *objective_, now_, next_, step_size);
        if (move.stop != Stop::none) {
            return move.stop;
        }
        if (!std::isfinite(next_.log_loss)) {
            return Stop::diverged;
        }
        std::swap(now_, next_);
        ++state_.step;
        state_.pivot = now_.pivot;
        add_time(move);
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

void Descent::add_time(const Move& move) {
    const double rise = move.log_factor - state_.time_exponent;
    if (move.size == 0) {
        return;
    }
    if (state_.time == 0 || rise > 0) {
        state_.time = (state_.time == 0 ? 0 : state_.time * std::exp(-rise)) + move.size;
        state_.time_exponent = move.log_factor;
    } else {
        state_.time += move.size * std::exp(rise);
    }
}

void Descent::record(std::size_t row) {
    const Point& point = on_all_rows();
    double* at = records_.rows + row * records_.pitch;
    const double* end = at + records_.pitch;
    *at++ = static_cast<double>(state_.step);
    *at++ = std::log(state_.time) + state_.time_exponent;
    *at++ = point.log_loss;
    *at++ = point.margin;
    *at++ = norm(point.weights.data(), point.weights.size());
    at = std::copy_n(point.predictor.data(), predictor_size_, at);
    at = std::copy_n(point.predictor_gradient.data(), predictor_size_, at);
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
