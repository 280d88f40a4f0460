// The one loop over data: for training, for runs in lanes and for Langevin dynamics. A single pass
// gives outputs, loss and gradient, tile by tile, while each example is in cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "models/model.hpp"
#include "objective/loss.hpp"
#include "objective/screen.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {

// What a pass found for each run. Its loss is the true one times exp(shift).
struct Tally {
    Each<double> loss, shift;
    Each<double> margin;      // the smallest
    std::size_t tightest = 0; // the example that has it, for a single run
};

// It keeps references to its model and loss. The bits of a run's result depend on its own arguments
// alone: not on earlier calls, on other lanes, or on the number of threads.
class Loop {
  public:
    // For batches of up to `capacity` entries.
    Loop(Model& model, const Loss& loss, std::size_t capacity, std::size_t threads);

    // The summed loss, if `valued`, and its gradient if that is not null.
    const Tally& sum(const double* weights, Batch batch, bool valued, double* gradient);

    struct Choice {
        Batch batch;
        const Draws* draws = nullptr;   // if the targets get noise
        Screen* screen = nullptr;       // if given, the batch is all examples in order
        std::size_t pivot = 0;          // for the screen
        const float* singles = nullptr; // if given, the weights as floats
    };
    // The same without underflow: the gradient is that of the loss's logarithm. Throws
    // std::domain_error if the loss is negative.
    const Tally& log_sum(const double* weights, const Choice& choice, double* gradient);

    // The most doubles that it will hold. It takes them only once it needs them.
    [[nodiscard]] double footprint() const;

  private:
    struct Pass {
        const Choice& choice;
        bool valued, logarithmic;
        double* total; // where the first stripe's sum goes, or null for no gradient
    };
    // A fixed range of the batch, and its sums.
    struct alignas(cache_line) Stripe : Tally {
        Each<double> divided; // by what its slopes were divided already
        std::size_t first = 0, end = 0, read = 0, counted = 0;
        Buffer<double> own_sum;
        double* sum = nullptr;
    };

    void run(const double* weights, const Choice& choice, bool valued, bool logarithmic,
             double* gradient);
    void scan_stripes(const Pass& pass);
    void scan(Stripe& stripe, Buffer<double>& room, const Pass& pass) const;
    void add(Stripe& stripe, const Tile& tile, double* room, const Pass& pass) const;
    void follow_margins(Stripe& stripe, const Tile& tile, const double* margins,
                        const Pass& pass) const;
    void divide_slopes(Stripe& stripe, const Tile& tile) const;
    void merge(double* total);

    Model& model_;
    const Loss& loss_;
    std::size_t runs_, tile_, room_;
    std::vector<Buffer<double>> rooms_; // one tile's working memory for each thread
    std::vector<Stripe> stripes_;       // the first ends with the result of all
    std::span<Stripe> used_;            // by the last pass
    Buffer<double> total_;
    std::size_t last_read_, last_counted_;
    bool backward_ = false;
};

} // namespace ibfast
