// The log of a network's summed loss on data, and its gradient.
#pragma once

#include <cstddef>
#include <vector>

#include "models/loss.hpp"
#include "models/map.hpp"
#include "models/screen.hpp"

namespace ibfast {

// Weights, and what the objective found there. Gradients are those of the log loss.
struct Point {
    Buffer<double> weights, gradient;
    Buffer<double> predictor, predictor_gradient; // padded as the rows are
    double log_loss = 0, margin = 0;
    std::size_t pivot = 0;    // input: a row that is expected to have a small margin
    std::size_t tightest = 0; // output: the row that has the smallest
};

// One pass over the data gives margins, example weights and gradient, while each row is in cache.
//
// A row counts only if its margin is within a cutoff of the pivot's; all others together weigh less
// than a rounding error. The screen spares reading most of those. It decides nothing else, so the
// bits of the result depend on the weights and the pivot alone: not on earlier calls, nor on the
// number of threads.
class Objective {
  public:
    // Keeps references to the map and the rows' values.
    Objective(Map& map, const Rows& rows, const Loss& loss, std::size_t threads);

    [[nodiscard]] Point new_point() const;
    void evaluate(Point& point);

  private:
    // A fixed range of rows, and its sums times exp(shift).
    struct alignas(cache_line) Stripe {
        std::size_t first = 0, end = 0;
        std::vector<std::size_t> doubtful;
        Buffer<double> pull; // the rows, weighted by minus the loss's slope
        double loss = 0, shift = 0, margin = 0;
        std::size_t tightest = 0, read = 0, counted = 0;
    };
    struct Tile;

    void scan(Stripe& stripe, const double* predictor, double threshold);
    void add(Stripe& stripe, Tile& tile, std::size_t size) const;
    void merge(Point& point);

    Map& map_;
    Rows rows_;
    const Loss& loss_;
    Screen screen_;
    double cutoff_;
    std::size_t threads_, tile_rows_;
    std::vector<Stripe> stripes_;
    std::vector<std::size_t> all_rows_;
    std::size_t last_read_, last_counted_;
    bool backward_ = false, screening_ = false;
};

} // namespace ibfast
