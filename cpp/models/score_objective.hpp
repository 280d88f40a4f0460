// The objective in general: several outputs, real targets, and minibatches.
#pragma once

#include <span>
#include <vector>

#include "models/batches.hpp"
#include "models/loss.hpp"
#include "models/objective.hpp"

namespace ibfast {

// Every row counts until its weight underflows, so each entry of the gradient has its true sign.
// A minibatch's loss is scaled to estimate the whole sum.
class ScoreObjective final : public Objective {
  public:
    // A batch size of zero means all rows.
    ScoreObjective(Map& map, const Data& data, const Loss& loss, std::size_t batch_size,
                   std::uint64_t seed, std::size_t threads);

    void evaluate(Point& point) override;
    [[nodiscard]] bool tailed() const override { return data_.targets == nullptr; }

  private:
    // A fixed range of the batch, and its sums times exp(shift).
    struct alignas(cache_line) Stripe {
        std::size_t first = 0, end = 0;
        Buffer<double> scores; // of one tile: (outputs, rows)
        Buffer<double> pull;   // (outputs, pitch): the rows, weighted by minus the loss's slope
        double loss = 0, shift = 0, margin = 0;
    };

    void scan(Stripe& stripe, const std::size_t* rows) const;
    // Each replaces a tile's scores by minus the loss's slopes, and returns the summed loss.
    double weigh_residuals(Stripe& stripe, std::span<const std::size_t> rows) const;
    double weigh_margins(Stripe& stripe, double* margins, std::size_t count) const;
    double weigh_classes(Stripe& stripe, std::span<const std::size_t> rows) const;
    void merge(Point& point) const;

    Map& map_;
    Data data_;
    const Loss& loss_;
    Batches batches_;
    std::size_t columns_, threads_;
    Buffer<double> predictors_; // (outputs, pitch)
    std::vector<Stripe> stripes_;
};

} // namespace ibfast
