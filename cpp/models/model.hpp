// A model as the loop over data sees it: from weights to outputs on chosen examples, and back.
#pragma once

#include <cstddef>
#include <span>

namespace ibfast {

// A smaller slope counts as zero, which keeps clear of subnormal numbers.
inline constexpr double least_slope = 1e-290;

// Chosen examples. The list goes on with valid ones to a multiple of Tile::padding.
using Batch = std::span<const std::size_t>;

// Examples that are worked on together, while they are in cache.
struct Tile {
    static constexpr std::size_t padding = 8; // the most lanes in a vector

    const std::size_t* examples; // the list goes on with valid ones to a multiple of `padding`
    std::size_t size;
    double* values;    // (outputs, pitch): the outputs, and then the loss's slopes in them
    std::size_t pitch; // a multiple of `padding`, all of which may be written
    double* scratch;   // the model's own, which lasts from forward to accumulate
};

// One evaluation is `prepare`; then `forward` and `accumulate` on each tile, from several threads
// at once; then `finish`. The model holds references to its data, and its weights stay in place
// throughout. A tile may be larger than it asks for.
class Model {
  public:
    struct Sizes {
        static constexpr std::size_t whole_batch = 0; // as a tile

        std::size_t weights, examples, outputs;
        std::size_t sum;         // of what `accumulate` adds up
        std::size_t work;        // about the multiplications in one example's outputs
        std::size_t tile;        // the best number of examples, a multiple of Tile::padding
        std::size_t scratch = 0; // for each example of a tile
    };

    explicit Model(Sizes sizes) : sizes(sizes) {}
    virtual ~Model() = default;

    virtual void prepare(const double* weights) = 0;

    virtual void forward(const Tile& tile) const = 0;

    // sum = keep * sum + the tile's part, which is linear in its slopes. If `keep` is 0, `sum` is
    // not read. The slopes may be overwritten.
    virtual void accumulate(const Tile& tile, double keep, double* sum) const = 0;

    // Turns the sum over all tiles into the gradient in the weights.
    virtual void finish(const double* weights, const double* sum, double* gradient) = 0;

    // False if it may have kinks.
    [[nodiscard]] virtual bool smooth() const { return true; }

    // A hint that these examples come next.
    virtual void prefetch(Batch /*examples*/) const {}

    // The prepared linear predictor, if there is one. The sum is then the gradient in it.
    [[nodiscard]] virtual std::span<const double> predictor() const { return {}; }

    const Sizes sizes;
};

} // namespace ibfast
