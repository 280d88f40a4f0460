// What training minimises: the log of a model's summed loss on its data, for one run or for a run
// in each lane.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "objective/batches.hpp"
#include "objective/loop.hpp"

namespace ibfast {

// Weights, and what the objective found there.
struct Point {
    explicit Point(std::size_t size) : weights(size), gradient(size) {}

    Buffer<double> weights, gradient; // of the log loss
    Each<double> log_loss{}, margin{};
    Each<std::uint64_t> step{}; // input: picks any minibatch and noise
    std::size_t pivot = 0;      // input: an example that is expected to have a small margin
    std::size_t tightest = 0;   // output: the example that has the smallest
};

// It keeps references to its model and loss. The bits of a run's result depend on its own inputs
// alone.
class Objective {
  public:
    struct Options {
        std::size_t batch_size = 0; // zero for all examples
        std::size_t threads = 1;
        // Whether the gradient's smallest entries need their true values. If not, examples may be
        // left out once they are below a rounding error of its norm.
        bool entrywise = true;
        bool rounded = false; // whether it first rounds a point's weights to single precision
        // The model's examples are this many data sets of one size, end to end.
        std::size_t data_sets = 1;
    };

    Objective(Model& model, const Loss& loss, const Options& options);

    // Gives a lane its data set, and the seed of its minibatches and noise. Both start as 0.
    void assign(std::size_t lane, std::size_t data_set, std::uint64_t seed);

    // As an optimiser sees it, with the step's minibatch and noise. A minibatch's loss is scaled to
    // estimate the whole sum. A caller that has rounded the weights and filled `singles` says so.
    void evaluate(Point& point, bool narrowed = false);
    // On all examples, without noise.
    void measure(Point& point, bool with_gradient = true);
    // For classes, the share of examples that the weights get wrong, given their smallest margins.
    Each<double> errors(const double* weights, const Each<double>& margins);

    // Whether `evaluate` and `measure` are the same.
    [[nodiscard]] bool exact() const { return !estimate_; }

    const Model& model;
    const Loss& loss;
    const bool rounded;
    const std::size_t runs, examples, batch_size; // the last two are those of one run
    const Buffer<float> singles;                  // if `rounded`, the weights of the last point

  private:
    void narrow(Point& point) const;
    [[nodiscard]] Loop::Choice all_examples(const Point& point);
    void run(Loop& loop, Loop::Choice choice, Point& point, bool with_gradient) const;
    Batch draw(const Point& point);

    std::vector<std::size_t> all_, drawn_; // batches, with an entry for each run
    std::vector<Batches> batches_;
    Draws draws_{};
    std::unique_ptr<Loss> wrong_;
    Loop whole_;
    std::optional<Loop> estimate_, errors_;
    std::optional<Screen> screen_;
};

} // namespace ibfast
