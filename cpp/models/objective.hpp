// The log of a network's summed loss on data, and its gradient.
#pragma once

#include <cstddef>
#include <cstdint>

#include "models/map.hpp"
#include "models/rows.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {

// With neither targets nor labels there is one output, and each row carries its label's sign.
struct Data {
    Rows rows;
    std::size_t outputs = 1;
    const double* targets = nullptr;       // (rows, outputs), for the squared loss
    const std::uint64_t* labels = nullptr; // each row's class, below `outputs`
};

// Weights, and what the objective found there. Gradients are those of the log loss.
struct Point {
    explicit Point(const Map& map)
        : weights(map.weight_count), gradient(map.weight_count),
          predictor(map.predictor_size + Rows::padding),
          predictor_gradient(map.predictor_size + Rows::padding) {}

    Buffer<double> weights, gradient;
    Buffer<double> predictor, predictor_gradient; // padded as the rows are
    double log_loss = 0, margin = 0;
    std::uint64_t step = 0;   // input: picks the minibatch, if there are any
    std::size_t pivot = 0;    // input: a row that is expected to have a small margin
    std::size_t tightest = 0; // output: the row that has the smallest
};

// An objective keeps references to its map and its data's values. The bits of a result depend on
// the point's inputs alone: not on earlier calls, nor on the number of threads.
class Objective {
  public:
    virtual ~Objective() = default;

    virtual void evaluate(Point& point) = 0;

    // Whether the loss has an exponential tail, so that its logarithm is the smoother of the two.
    [[nodiscard]] virtual bool tailed() const { return true; }
};

} // namespace ibfast
