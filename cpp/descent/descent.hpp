// The training loop.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "descent/optimizer.hpp"
#include "models/loss.hpp"

namespace ibfast {

struct Task {
    Map& map;
    Data data;
    const Loss& loss;
    std::size_t batch_size; // zero for all rows
    std::uint64_t seed;     // of the batches
    std::size_t threads;
};

// With the weights and the optimiser's memory, all that exact continuation needs.
struct DescentState {
    std::uint64_t step = 0;
    std::size_t pivot = 0;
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
    Descent(const Task& task, std::unique_ptr<Optimizer> optimizer, const double* weights,
            DescentState state, Records records);

    // Takes up to `count` steps, but returns after about 50 ms so that the caller stays responsive.
    // `step_sizes` holds one value for each step, or one for all. After any stop, the current point
    // is the last good one. With minibatches, `log_loss` is checked about once an epoch.
    Stop advance(std::uint64_t count, std::span<const double> step_sizes, double log_loss);

    // Adds the current point to the records if it is not there, and returns their number.
    std::size_t finish_records();

    // On all rows, when it was last measured.
    [[nodiscard]] double log_loss() const { return (batched_ ? whole_ : now_).log_loss; }
    [[nodiscard]] const Buffer<double>& weights() const { return now_.weights; }
    [[nodiscard]] const std::vector<double>& memory() const { return optimizer_->memory; }
    [[nodiscard]] const DescentState& state() const { return state_; }

  private:
    const Point& on_all_rows();
    bool reached(double log_loss);
    void add_time(const Move& move);
    void record(std::size_t row);
    void record_if_due();

    std::unique_ptr<Optimizer> optimizer_;
    std::unique_ptr<Objective> objective_, batched_;
    DescentState state_;
    Records records_;
    Point now_, next_, whole_; // with minibatches, whole_ is some now_ on all rows
    std::size_t predictor_size_, recorded_ = 0;
    std::size_t epoch_ = 1, steps_between_clocks_;
};

} // namespace ibfast
