// The objective of a linear model with one output, for runs in the lanes of vectors. Both passes
// over the data are then matrix products, which read it once for all.
#pragma once

#include <span>

#include "objective/objective.hpp"
#include "simd/vec.hpp"

namespace ibfast {

// A vector of runs. Each entry of its arrays is a vector.
struct Points {
    explicit Points(const Map& single);

    std::unique_ptr<Map> map;
    Buffer<double> weights, gradient; // of the log loss
    Buffer<double> predictor, upstream, values;
    Vec<double> log_loss;
};

// A run's bits depend neither on its lane nor on its neighbours.
class AbreastObjective {
  public:
    static bool suits(const Objective& single);

    explicit AbreastObjective(const Objective& single);

    // One evaluation is these three in turn, and only the last changes the gradients. The second
    // finds the log losses, of up to `most_columns` vectors.
    static void prepare(Points& points);
    void evaluate(std::span<Points> all);
    static void differentiate(Points& points);

    const LinearModel& model;

  private:
    struct Sums;
    void weigh(Points& points, std::size_t first, std::size_t size, Sums& sums) const;

    const AbreastLoss& loss_;
    std::size_t tile_;
    Buffer<double> targets_, weights_; // each example's, in every lane
};

} // namespace ibfast
