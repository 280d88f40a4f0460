#include "descent/descent.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "models/dense.hpp"

namespace ibfast {

Descent::Descent(Map& map, const Rows& rows, const Loss& loss, const Optimizer& optimizer,
                 const double* weights, DescentState state, Records records, std::size_t threads)
    : objective_(map, rows, loss, threads), optimizer_(optimizer), state_(state),
      records_(std::move(records)), now_(objective_.new_point()), next_(objective_.new_point()),
      predictor_size_(map.predictor_size),
      steps_between_clocks_(
          std::clamp<std::size_t>(100000 / (rows.count * rows.pitch + map.weight_count), 1, 16)) {
    std::copy_n(weights, map.weight_count, now_.weights.data());
    now_.pivot = state_.pivot < rows.count ? state_.pivot : 0;
    objective_.evaluate(now_);
    record_if_due();
}

Stop Descent::advance(std::uint64_t count, std::span<const double> step_sizes, double log_loss) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(50);
    std::size_t until_clock = steps_between_clocks_;
    for (std::uint64_t i = 0; i < count && now_.log_loss > log_loss; ++i) {
        const double step_size = step_sizes[step_sizes.size() == 1 ? 0 : i];
        const Move move = optimizer_.step(objective_, now_, next_, step_size, state_.memory);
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
    return now_.log_loss <= log_loss ? Stop::log_loss : Stop::none;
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

void Descent::record(std::size_t row) const {
    double* at = records_.rows + row * records_.pitch;
    const double* end = at + records_.pitch;
    *at++ = static_cast<double>(state_.step);
    *at++ = std::log(state_.time) + state_.time_exponent;
    *at++ = now_.log_loss;
    *at++ = now_.margin;
    *at++ = norm(now_.weights.data(), now_.weights.size());
    at = std::copy_n(now_.predictor.data(), predictor_size_, at);
    at = std::copy_n(now_.predictor_gradient.data(), predictor_size_, at);
    std::copy_n(now_.weights.data(), end - at, at);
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
