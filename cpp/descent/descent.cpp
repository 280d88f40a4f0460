#include "descent/descent.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <utility>

#include "descent/lanewise.hpp"

namespace ibfast {
namespace {

constexpr auto never = std::numeric_limits<std::uint64_t>::max();
constexpr std::size_t work_between_clocks = 100000; // multiplications

// Copies one run's values into its lane, or zeros if there are none.
void to_lane(const double* from, const Buffer<double>& to, std::size_t lane, std::size_t lanes) {
    for (std::size_t i = lane; i < to.size(); i += lanes) {
        to[i] = from ? *from++ : 0;
    }
}

void from_lane(const Buffer<double>& from, std::size_t lane, std::size_t lanes, double* to) {
    for (std::size_t i = lane; i < from.size(); i += lanes) {
        *to++ = from[i];
    }
}

// Adds a move to clocks that read time * exp(exponent), keeping the larger exponent.
template <class T>
IBFAST_INLINE void add_time(double* times, double* exponents, T size, T log_factor) {
    using xsimd::select;
    const T time = read<T>(times), exponent = read<T>(exponents);
    const T rise = log_factor - exponent, fade = xsimd::exp(-xsimd::abs(rise));
    const auto fresh = time == 0.0, raises = fresh || rise > 0.0, idle = size == 0.0;
    const T sum = select(raises, select(fresh, T(0), time * fade) + size, time + size * fade);
    write(times, select(idle, time, sum));
    write(exponents, select(idle || !raises, exponent, log_factor));
}

} // namespace

Descent::Descent(Objective& objective, Objective* test, Optimizer& optimizer, Settings settings,
                 std::vector<Run> runs)
    : runs(std::move(runs)), objective_(objective), test_(test), optimizer_(optimizer),
      settings_(std::move(settings)), lanes_(objective.runs),
      size_(objective.model.sizes.weights / lanes_),
      epoch_(objective.examples / objective.batch_size), now_(size_ * lanes_),
      next_(size_ * lanes_), whole_(0), tested_(0) {
    const std::size_t work = objective.batch_size * objective.model.sizes.work + size_;
    steps_between_clocks_ = std::clamp<std::size_t>(work_between_clocks / work, 1, 16);
    due_.fill(never);
    level_.fill(-HUGE_VAL);
}

bool Descent::advance() {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(50);
    for (std::size_t until_clock = steps_between_clocks_;;) {
        if (!(busy_ < lanes_ && fill())) {
            if (busy_ == 0) {
                waiting_ = 0;
                return true;
            }
            take_step();
        }
        attend();
        if (--until_clock == 0) {
            if (Clock::now() > deadline) {
                return false;
            }
            until_clock = steps_between_clocks_;
        }
    }
}

// Seats waiting runs, and says whether there were any. With minibatches all lanes start together,
// so that one pass over all examples serves the records of all.
bool Descent::fill() {
    const std::size_t before = busy_;
    bool kept = false;
    for (std::size_t lane = 0; lane < lanes_ && (objective_.exact() || before == 0); ++lane) {
        for (; !seated_[lane] && waiting_ < runs.size(); ++waiting_) {
            Run& run = runs[waiting_];
            if (run.stop == Stop::none && (run.recorded == 0 || run.state->step < run.end)) {
                kept = lanes_ == 1 && std::exchange(resident_, &run) == &run;
                seat(lane, run);
            }
        }
    }
    if (busy_ > before && !kept) {
        optimizer_.configure(settings_);
        objective_.evaluate(now_);
        measured_ = objective_.exact();
        scored_ = false;
    }
    return busy_ > before;
}

void Descent::seat(std::size_t lane, Run& run) {
    seated_[lane] = &run;
    ++busy_;
    to_lane(run.weights, now_.weights, lane, lanes_);
    to_lane(run.memory, optimizer_.memory, lane, lanes_);
    const double *setting = run.settings, *rate = run.rates;
    for (auto& [name, values] : settings_) {
        values[lane] = *setting++;
    }
    for (Rates::Array& array : optimizer_.rates.arrays) {
        array.rate[lane] = *rate++;
    }
    objective_.assign(lane, run.data_set, run.seed);
    if (test_) {
        test_->assign(lane, run.test_set, 0);
    }
    due_[lane] = now_.step[lane] = run.state->step;
    now_.pivot = run.state->pivot < objective_.examples ? run.state->pivot : 0;
    time_[lane] = run.state->time;
    time_exponent_[lane] = run.state->time_exponent;
    level_[lane] = run.level;
}

void Descent::take_step() {
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
        const Run* run = seated_[lane];
        const auto sizes = run ? run->step_sizes : std::span<const double>();
        move_.size[lane] = sizes.size() > 1 ? sizes[sizes.size() - (run->end - now_.step[lane])]
                           : run            ? sizes[0]
                                            : 0;
        next_.step[lane] = now_.step[lane] + 1;
    }
    next_.pivot = now_.tightest;
    measured_ = scored_ = false;
    const Stop stop = optimizer_.step(objective_, now_, next_, move_);
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
        if (seated_[lane] && (stop != Stop::none || !std::isfinite(next_.log_loss[lane]))) {
            release(lane, stop == Stop::none ? Stop::diverged : stop);
            to_lane(nullptr, next_.weights, lane, lanes_);
        }
    }
    if (busy_ == 0) {
        return;
    }
    // After a release, the model was last prepared at the point before.
    measured_ = objective_.exact() && !measured_;
    scored_ = false;
    std::swap(now_.weights, next_.weights);
    std::swap(now_.gradient, next_.gradient);
    now_.pivot = next_.pivot;
    now_.tightest = next_.tightest;
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
        now_.log_loss[lane] = next_.log_loss[lane];
        now_.margin[lane] = next_.margin[lane];
        now_.step[lane] = next_.step[lane];
    }
    if (lanes_ == 1) {
        add_time(time_.data(), time_exponent_.data(), move_.size[0], move_.log_factor[0]);
    }
    for (std::size_t i = 0; lanes_ > 1 && i < lanes_; i += lanes<double>) {
        add_time(&time_[i], &time_exponent_[i], load(&move_.size[i]), load(&move_.log_factor[i]));
    }
}

// Makes the records that are due, and frees the lanes of runs that stop or pause.
void Descent::attend() {
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
        const std::uint64_t step = now_.step[lane];
        const bool checked = level_[lane] > -HUGE_VAL && (epoch_ == 1 || step % epoch_ == 0);
        if (step != due_[lane] && !checked) {
            continue;
        }
        measure();
        Run& run = *seated_[lane];
        const double log_loss = measured().log_loss[lane];
        if (!std::isfinite(log_loss)) {
            release(lane, Stop::diverged);
        } else if (checked && log_loss <= run.level) {
            release(lane, Stop::log_loss);
        } else if (step == due_[lane]) {
            const auto next = std::ranges::upper_bound(run.record_steps, step);
            if (next != run.record_steps.begin() && next[-1] == step) {
                record(lane);
            }
            due_[lane] = next == run.record_steps.end() ? run.end : std::min(*next, run.end);
            if (step >= run.end) {
                release(lane, Stop::none);
            }
        }
    }
}

// On all examples. That also leaves the model prepared at this point.
void Descent::measure() {
    if (!std::exchange(measured_, true)) {
        if (objective_.exact()) {
            objective_.measure(now_);
        } else {
            std::swap(whole_.weights, now_.weights);
            objective_.measure(whole_, false);
            std::swap(whole_.weights, now_.weights);
        }
    }
}

void Descent::record(std::size_t lane) {
    Run& run = *seated_[lane];
    const auto step = static_cast<double>(now_.step[lane]);
    if (run.recorded > 0 && run.records[run.recorded - 1].step == step) {
        return;
    }
    if (!std::exchange(scored_, true)) {
        errors_ = objective_.errors(now_.weights.data(), measured().margin);
        if (test_) {
            std::swap(tested_.weights, now_.weights);
            test_->measure(tested_, false);
            std::swap(tested_.weights, now_.weights);
            test_errors_ = test_->errors(now_.weights.data(), tested_.margin);
        }
    }
    const std::size_t row = run.recorded++;
    double* weights = run.recorded_weights ? run.recorded_weights + row * size_ : run.weights;
    from_lane(now_.weights, lane, lanes_, weights);
    run.records[row] = {step,
                        std::log(time_[lane]) + time_exponent_[lane],
                        measured().log_loss[lane],
                        measured().margin[lane],
                        norm(weights, size_),
                        errors_[lane],
                        tested_.log_loss[lane],
                        test_errors_[lane]};
    if (run.recorded_predictors) {
        const std::size_t size = objective_.model.sizes.predictor;
        objective_.model.write_predictor(lane, run.recorded_predictors + row * size);
    }
}

// A free lane takes steps of zero.
void Descent::release(std::size_t lane, Stop stop) {
    Run& run = *seated_[lane];
    measure();
    if (stop != Stop::none) {
        record(lane);
    }
    if (run.predictor) {
        objective_.model.write_predictor(lane, run.predictor);
    }
    from_lane(now_.weights, lane, lanes_, run.weights);
    from_lane(optimizer_.memory, lane, lanes_, run.memory);
    *run.state = {now_.step[lane], now_.pivot, time_[lane], time_exponent_[lane]};
    run.stop = stop;
    seated_[lane] = nullptr;
    --busy_;
    due_[lane] = never;
    level_[lane] = -HUGE_VAL;
}

} // namespace ibfast
