// The one loop over steps: for a single run, and for many that share the lanes of vectors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "descent/optimizer.hpp"

namespace ibfast {

// With the weights and the optimiser's memory, all that exact continuation needs.
struct DescentState {
    std::uint64_t step = 0;
    std::uint64_t pivot = 0;
    double time = 0, time_exponent = 0; // the summed effective steps are time * exp(time_exponent)
};

// What is recorded at a step, beside any weights and predictor.
struct Record {
    double step, log_time, log_loss, margin, norm, error, test_log_loss, test_error;
};

// One run: where it stands, what it is to do, and where its results go. The arrays are the
// caller's.
struct Run {
    DescentState* state;
    double *weights, *memory;
    double* predictor;      // where it stands, or null
    const double* settings; // in the order of their names
    const double* rates;    // one for each array, if the optimiser has any
    std::uint64_t seed;
    std::size_t data_set, test_set;
    double level; // of the log loss, at which it stops. With minibatches that is checked each epoch

    std::span<const std::uint64_t> record_steps; // rising, from its first step to its last
    // Each has room for one more row than there are record steps. The last two may be null.
    Record* records;
    double *recorded_weights, *recorded_predictors;
    std::size_t recorded = 0;

    // The present leg: it pauses at step `end`. There is one step size for all its steps, or one
    // for each that is left.
    std::uint64_t end = 0;
    std::span<const double> step_sizes = {};
    Stop stop = Stop::none; // after any other, it stands at its last good point, which is recorded
};

// It keeps references to its objectives and optimiser. A run's bits depend neither on its lane, nor
// on the other runs, nor on where a leg or a call ends.
class Descent {
  public:
    Descent(Objective& objective, Objective* test, Optimizer& optimizer, Settings settings,
            std::vector<Run> runs);

    // Takes the runs that have not stopped to the ends of their legs, and hands a lane to the next
    // once it is free. It returns false after about 50 ms, so that the caller stays responsive.
    bool advance();

    // Of the run that the first lane holds.
    [[nodiscard]] std::uint64_t step() const { return now_.step[0]; }
    [[nodiscard]] double log_loss() const {
        return (objective_.exact() ? now_ : whole_).log_loss[0];
    }

    std::vector<Run> runs;

  private:
    bool fill();
    void seat(std::size_t lane, Run& run);
    void take_step();
    void attend();
    void record(std::size_t lane);
    void release(std::size_t lane, Stop stop);
    void measure();
    Point& measured() { return objective_.exact() ? now_ : whole_; }

    Objective &objective_, *test_;
    Optimizer& optimizer_;
    Settings settings_;
    std::size_t lanes_, size_, epoch_, steps_between_clocks_; // size_ counts one run's weights

    Point now_, next_, whole_, tested_; // the last two are now_, on all examples and on the test's
    Each<Run*> seated_{};
    Each<std::uint64_t> due_{}; // the next step at which each lane needs attention
    Each<double> level_{}, time_{}, time_exponent_{}, errors_{}, test_errors_{};
    Move move_;
    std::size_t waiting_ = 0,
                busy_ = 0;          // the first run that has not had its turn; the runs in lanes
    const Run* resident_ = nullptr; // a single run whose evaluated point is still in now_
    bool measured_ = false, scored_ = false; // whether the figures above are those of now_
};

} // namespace ibfast
