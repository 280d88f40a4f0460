#include "descent/lanes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <utility>
#include <vector>

#include "descent/runs.hpp"
#include "linalg/gemm.hpp"
#include "objective/abreast.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;
using Clock = std::chrono::steady_clock;
using Each = std::array<double, V::size>;

constexpr std::size_t work_between_clocks = 200000; // multiplications, for one run

void to_lane(const double* from, const Buffer<double>& to, std::size_t lane) {
    for (std::size_t i = lane; i < to.size(); i += V::size) {
        to[i] = from ? *from++ : 0;
    }
}

void from_lane(const Buffer<double>& from, std::size_t lane, double* to) {
    for (std::size_t i = lane; i < from.size(); i += V::size) {
        *to++ = from[i];
    }
}

// One vector of runs. A free lane has weights of zero, and takes steps of zero.
class Lanes {
  public:
    Lanes(Points& points, const AbreastUpdate& rule)
        : points_(points), rule_(rule), memory_(rule.memory.size() * V::size),
          single_(points.weights.size() / V::size) {
        pause_.fill(HUGE_VAL);
        level_.fill(-HUGE_VAL);
    }

    [[nodiscard]] std::size_t busy() const { return V::size - free_; }

    // Takes runs from the front of `waiting`, and prepares all while their weights are in cache.
    void fill(std::span<Leg>& waiting) {
        for (std::size_t lane = 0; free_ > 0 && !waiting.empty(); ++lane) {
            if (legs_[lane]) {
                continue;
            }
            const Leg& leg = *(legs_[lane] = &waiting.front());
            waiting = waiting.subspan(1);
            --free_;
            const DescentState& state = leg.descent->state();
            to_lane(leg.descent->point().weights.data(), points_.weights, lane);
            to_lane(leg.descent->optimizer().memory.data(), memory_, lane);
            first_[lane] = state.step;
            now_.time[lane] = state.time;
            now_.exponent[lane] = state.time_exponent;
            level_[lane] = leg.log_loss;
            taken_[lane] = 0;
            plan_pause(lane);
        }
        AbreastObjective::prepare(points_);
    }

    // Once the log losses are known: records the runs that are due, and frees those that end.
    void attend(bool all) {
        const V log_loss = points_.log_loss;
        const auto due = load(taken_.data()) == load(pause_.data()) || !isfinite(log_loss) ||
                         log_loss <= load(level_.data());
        for (auto mask = all ? (1U << V::size) - 1 : due.mask(); mask != 0; mask &= mask - 1) {
            if (const auto lane = static_cast<std::size_t>(std::countr_zero(mask)); legs_[lane]) {
                attend(lane, log_loss.get(lane), all);
            }
        }
    }

    void step() {
        AbreastObjective::differentiate(points_);
        Each sizes{};
        for (std::size_t lane = 0; lane < V::size; ++lane) {
            if (const Leg* leg = legs_[lane]) {
                const auto all = leg->step_sizes;
                sizes[lane] = all[all.size() == 1 ? 0 : static_cast<std::size_t>(taken_[lane])];
            }
        }
        const V step_size = load(sizes.data());
        double* gradient = points_.gradient.data();
        const V log_factor =
            rule_.update_abreast({points_.weights.size(), points_.weights.data(), gradient,
                                  memory_.data(), gradient, points_.log_loss, step_size});
        std::swap(points_.weights, points_.gradient);
        before_ = now_;
        V time = load(now_.time.data()), exponent = load(now_.exponent.data());
        add_time(time, exponent, step_size, log_factor);
        store(now_.time.data(), time);
        store(now_.exponent.data(), exponent);
        store(taken_.data(), load(taken_.data()) + 1.0);
        for (; stale_ != 0; stale_ &= stale_ - 1) {
            to_lane(nullptr, points_.weights, std::countr_zero(stale_));
            to_lane(nullptr, memory_, std::countr_zero(stale_));
        }
    }

  private:
    struct Clocks {
        Each time{}, exponent{};
    };

    void attend(std::size_t lane, double log_loss, bool leaving) {
        const Leg& leg = *legs_[lane];
        if (!std::isfinite(log_loss)) {
            // Until the next gradient is found, its array holds the weights before the step.
            if (taken_[lane] > 0) {
                place(lane, points_.gradient, before_, taken_[lane] - 1);
            }
            release(lane, Stop::diverged);
            return;
        }
        // A run reports the loss as its own objective rounds it, so that must agree.
        const double own = place(lane, points_.weights, now_, taken_[lane]);
        if (log_loss <= leg.log_loss && own <= leg.log_loss) {
            release(lane, Stop::log_loss);
        } else if (leaving || taken_[lane] == double(leg.count)) {
            release(lane, Stop::none);
        } else {
            plan_pause(lane);
        }
    }

    void plan_pause(std::size_t lane) {
        const Leg& leg = *legs_[lane];
        pause_[lane] =
            std::min(double(leg.count), taken_[lane] + double(leg.descent->steps_to_record()));
    }

    // The pivot is always the first example, since any other would depend on earlier pauses.
    double place(std::size_t lane, const Buffer<double>& weights, const Clocks& clocks,
                 double taken) {
        from_lane(weights, lane, single_.data());
        const std::uint64_t step = first_[lane] + static_cast<std::uint64_t>(taken);
        return legs_[lane]->descent->place(single_.data(),
                                           {step, 0, clocks.time[lane], clocks.exponent[lane]});
    }

    void release(std::size_t lane, Stop stop) {
        Leg& leg = *std::exchange(legs_[lane], nullptr);
        from_lane(memory_, lane, leg.descent->optimizer().memory.data());
        leg.stop = stop;
        pause_[lane] = HUGE_VAL;
        level_[lane] = -HUGE_VAL;
        stale_ |= 1U << lane;
        ++free_;
    }

    Points& points_;
    const AbreastUpdate& rule_;
    Buffer<double> memory_, single_;
    std::array<Leg*, V::size> legs_{};
    std::array<std::uint64_t, V::size> first_{}; // the step at which each leg began
    Each taken_{}, pause_{}, level_{};           // the first two count steps of the leg
    Clocks now_, before_;
    std::size_t free_ = V::size;
    unsigned stale_ = 0; // free lanes that still hold a run's values, which may be NaN
};

} // namespace

bool fits_lanes(const Descent& descent) {
    return dynamic_cast<const AbreastUpdate*>(&descent.optimizer()) &&
           AbreastObjective::suits(descent.objective());
}

std::size_t advance_in_lanes(std::span<Leg> legs) {
    const auto deadline = Clock::now() + std::chrono::milliseconds(50);
    const Descent& first = *legs.front().descent;
    AbreastObjective objective(first.objective());
    const std::size_t count = std::min(ceil_div(legs.size(), V::size), most_columns);
    std::vector<Points> points;
    std::vector<Lanes> vectors;
    points.reserve(count);
    vectors.reserve(count);
    for (std::size_t v = 0; v < count; ++v) {
        vectors.emplace_back(points.emplace_back(objective.model.map()),
                             dynamic_cast<const AbreastUpdate&>(first.optimizer()));
    }
    const Model::Sizes& sizes = objective.model.sizes;
    const std::size_t between_clocks =
        work_between_clocks / (sizes.examples * sizes.work + sizes.weights) + 2;

    std::span<Leg> waiting = legs;
    for (std::size_t round = 1;; ++round) {
        std::size_t busy = 0;
        for (Lanes& lanes : vectors) {
            if (round > 1) {
                lanes.step();
            }
            lanes.fill(waiting);
            busy += lanes.busy();
        }
        if (busy == 0) {
            break;
        }
        const bool leaving = busy + V::size <= count * V::size ||
                             (round % between_clocks == 0 && Clock::now() > deadline);
        objective.evaluate(points);
        for (Lanes& lanes : vectors) {
            lanes.attend(leaving);
        }
        if (leaving) {
            break;
        }
    }
    return legs.size() - waiting.size();
}

} // namespace ibfast
