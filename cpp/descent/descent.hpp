// The training loop.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "descent/optimizer.hpp"

namespace ibfast {

// With the weights and the optimiser's memory, all that exact continuation needs.
struct DescentState {
    std::uint64_t step = 0;
    std::size_t pivot = 0;
    double time = 0, time_exponent = 0; // the summed effective steps are time * exp(time_exponent)
};

// Where the history goes. A row is the step, log time, log loss, smallest margin and norm of the
// weights; then any predictor, its gradient and, if the row has room, the weights.
struct Records {
    static constexpr std::size_t scalars = 5;

    std::vector<std::uint64_t> steps; // rising
    double* rows;                     // room for one more than there are steps
    std::size_t pitch;
};

// It keeps references to its objective and optimiser.
class Descent {
  public:
    Descent(Objective& objective, Optimizer& optimizer, const double* weights, DescentState state,
            Records records);

    // Takes up to `count` steps, but returns after about 50 ms so that the caller stays responsive.
    // `step_sizes` holds one value for each step, or one for all. After any stop, the current point
    // is the last good one. With minibatches, `log_loss` is checked about once an epoch.
    Stop advance(std::uint64_t count, std::span<const double> step_sizes, double log_loss);

    // Adds the current point to the records if it is not there, and returns their number.
    std::size_t finish_records();

    // For steps that were taken elsewhere, none of them past a record. It returns the log loss.
    double place(const double* weights, const DescentState& state);
    [[nodiscard]] std::uint64_t steps_to_record() const;
    [[nodiscard]] const Objective& objective() const { return objective_; }
    [[nodiscard]] Optimizer& optimizer() const { return optimizer_; }

    // On all examples, when it was last measured.
    [[nodiscard]] double log_loss() const { return (objective_.exact() ? now_ : whole_).log_loss; }
    [[nodiscard]] const Point& point() const { return now_; }
    [[nodiscard]] const DescentState& state() const { return state_; }

  private:
    const Point& measured();
    bool reached(double log_loss);
    void record(std::size_t row);
    void record_if_due();

    Objective& objective_;
    Optimizer& optimizer_;
    DescentState state_;
    Records records_;
    Point now_, next_, whole_; // unless the objective is exact, whole_ is some now_, measured
    bool fresh_ = false;       // whether the objective's last work was to measure now_
    std::size_t recorded_ = 0, epoch_, steps_between_clocks_;
};

} // namespace ibfast
