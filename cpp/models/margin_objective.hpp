// The objective of two classes on all rows, which skips the rows that no longer count.
#pragma once

#include <cstddef>
#include <vector>

#include "models/loss.hpp"
#include "models/objective.hpp"
#include "models/screen.hpp"

namespace ibfast {

// One pass over the data gives margins, example weights and gradient, while each row is in cache.
//
// A row counts only if its margin is within a cutoff of the pivot's; all others together weigh less
// than a rounding error. The screen spares reading most of those. It decides nothing else.
class MarginObjective final : public Objective {
  public:
    MarginObjective(Map& map, const Rows& rows, const Loss& loss, std::size_t threads);

    void evaluate(Point& point) override;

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
