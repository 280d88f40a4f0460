// What training minimises: the log of a model's summed loss on its data.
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
    double log_loss = 0, margin = 0;
    std::uint64_t step = 0;   // input: picks any minibatch and noise
    std::size_t pivot = 0;    // input: an example that is expected to have a small margin
    std::size_t tightest = 0; // output: the example that has the smallest
};

// It keeps references to its model and loss. The bits of a result depend on the point's inputs
// alone.
class Objective {
  public:
    struct Options {
        std::size_t batch_size = 0; // zero for all examples
        std::uint64_t seed = 0;     // of the batches
        std::size_t threads = 1;
        // Whether the gradient's smallest entries need their true values. If not, examples may be
        // left out once they are below a rounding error of its norm.
        bool entrywise = true;
    };

    Objective(Model& model, const Loss& loss, const Options& options);

    // As an optimiser sees it, with the step's minibatch and noise. A minibatch's loss is scaled to
    // estimate the whole sum.
    void evaluate(Point& point);
    // On all examples, without noise.
    void measure(Point& point, bool with_gradient = true);

    // Whether those two are the same.
    [[nodiscard]] bool exact() const { return !estimate_; }
    [[nodiscard]] std::size_t batch_size() const { return batches_.size(); }
    // Where it was last measured, if the model has a predictor.
    [[nodiscard]] const double* predictor_gradient() const { return whole_.total(); }

    const Model& model;
    const Loss& loss;

  private:
    static void note(const Tally& tally, Point& point);

    Batches all_, batches_;
    Loop whole_;
    std::optional<Loop> estimate_;
    std::optional<Screen> screen_;
};

} // namespace ibfast
