// The one loop over data, for training and for Langevin dynamics. A single pass gives outputs, loss
// and gradient, tile by tile, while each example is in cache.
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

// What a pass found. Its loss is the true one times exp(shift).
struct Tally {
    double loss = 0, shift = 0;
    double margin = 0;        // the smallest
    std::size_t tightest = 0; // the example that has it
};

// It keeps references to its model and loss. The bits of a result depend on the arguments alone:
// not on earlier calls, nor on the number of threads.
class Loop {
  public:
    // For batches of up to `capacity` examples.
    Loop(Model& model, const Loss& loss, std::size_t capacity, std::size_t threads);

    // The summed loss, if `valued`, and its gradient if that is not null.
    double sum(const double* weights, Batch batch, bool valued, double* gradient);

    struct Choice {
        Batch batch;
        const std::uint64_t* step = nullptr; // whose noise the targets get
        Screen* screen = nullptr;            // if given, the batch is all examples in order
        std::size_t pivot = 0;               // for the screen
    };
    // The same without underflow: the gradient is that of the loss's logarithm. Throws
    // std::domain_error if the loss is negative.
    Tally log_sum(const double* weights, const Choice& choice, double* gradient);

    // What the model was last given to finish.
    [[nodiscard]] const double* total() const { return total_.data(); }

  private:
    struct Pass {
        const Choice& choice;
        bool valued, shifted, differentiated;
    };
    // A fixed range of the batch, and its sums.
    struct alignas(cache_line) Stripe : Tally {
        std::size_t first = 0, end = 0, read = 0, counted = 0;
        Buffer<double> sum, room;
    };

    Tally run(const Pass& pass);
    void scan_stripes(const Pass& pass);
    void scan(Stripe& stripe, const Pass& pass) const;
    void add(Stripe& stripe, const Tile& tile, const Pass& pass) const;
    void finish(const double* weights, const Tally& tally, double divisor, double* gradient);

    Model& model_;
    const Loss& loss_;
    std::size_t threads_, tile_;
    std::vector<Stripe> stripes_;
    std::span<Stripe> used_; // by the last pass
    Buffer<double> total_;
    std::size_t last_read_, last_counted_;
    bool backward_ = false;
};

} // namespace ibfast
