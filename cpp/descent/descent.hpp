// The training loop.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "descent/optimizer.hpp"

namespace ibfast {

// With the weights, all that exact continuation needs.
struct DescentState {
    std::uint64_t step = 0;
    std::size_t pivot = 0;
    double memory = 0;
    double time = 0, time_exponent = 0; // the summed effective steps are time * exp(time_exponent)
};

// Where the history goes. A row is the step, log time, log loss, smallest margin and norm of the
// weights; then the predictor, its gradient and, if the row has room, the weights.
struct Records {
    static constexpr std::size_t scalars = 5;

    std::vector<std::uint64_t> steps; // rising
    double* rows;                     // room for one more than there are steps
    std::size_t pitch;
};

class Descent {
  public:
    Descent(Map& map, const Rows& rows, const Loss& loss, const Optimizer& optimizer,
            const double* weights, DescentState state, Records records, std::size_t threads);

    // Takes up to `count` steps, but returns after about 50 ms so that the caller stays responsive.
    // `step_sizes` holds one value for each step, or one for all. After any stop, the current point
    // is the last good one.
    Stop advance(std::uint64_t count, std::span<const double> step_sizes, double log_loss);

    // Adds the current point to the records if it is not there, and returns their number.
    std::size_t finish_records();

    [[nodiscard]] const Point& point() const { return now_; }
    [[nodiscard]] const DescentState& state() const { return state_; }

  private:
    void add_time(const Move& move);
    void record(std::size_t row) const;
    void record_if_due();

    Objective objective_;
    const Optimizer& optimizer_;
    DescentState state_;
    Records records_;
    Point now_, next_;
    std::size_t predictor_size_, recorded_ = 0;
    std::size_t steps_between_clocks_;
};

} // namespace ibfast
