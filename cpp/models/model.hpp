// A model as the loop over data sees it: from weights to outputs on chosen examples, and back.
// What passes through this interface is double, whatever the precision in which a model computes.
#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace ibfast {

// A smaller slope counts as zero, which keeps clear of subnormal numbers.
template <class T> inline constexpr double least_slope = 1e-290;
template <> inline constexpr double least_slope<float> = 1e-30;

// A model may work on several runs at once, a multiple of the lanes of a vector of doubles. Every
// array then has an entry for each run side by side in place of each value: the weights, the sum,
// a batch and a tile's outputs.
inline constexpr std::size_t most_runs = 24;
template <class T> using Each = std::array<T, most_runs>;

// Chosen examples. The list goes on with valid ones to a multiple of Tile::padding.
using Batch = std::span<const std::size_t>;

// Examples that are worked on together, while they are in cache.
struct Tile {
    static constexpr std::size_t padding = 8; // the most lanes in a vector

    const std::size_t* examples; // the list goes on with valid ones to a multiple of `padding`
    std::size_t size;
    double* values;    // (outputs, pitch): the outputs, and then the loss's slopes in them
    std::size_t pitch; // a multiple of `padding`, all of which may be written
    void* scratch;     // the model's own, which lasts from forward to accumulate
    std::size_t runs = 1;
    std::size_t first = 0; // its place in the batch, unless a screen chose its examples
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
        std::size_t tile;        // the best number of entries, a multiple of Tile::padding
        std::size_t scratch = 0; // in doubles, for each entry of a tile
        std::size_t runs = 1;
        std::size_t predictor = 0;    // of one run, if the model is linear
        bool sum_is_gradient = false; // so that it needs no `finish`
    };

    explicit Model(Sizes sizes) : sizes(sizes) {}
    virtual ~Model() = default;

    virtual void prepare(const double* weights) = 0;
    // The same, where the weights are already at hand as floats too.
    virtual void prepare_single(const double* weights, const float* /*singles*/) {
        prepare(weights);
    }

    virtual void forward(const Tile& tile) const = 0;

    // Writes the tile's part of the sum, or adds it. That is linear in the tile's slopes, which may
    // be overwritten.
    virtual void accumulate(const Tile& tile, bool add, double* sum) const = 0;

    // Turns the sum over all tiles into the gradient in the weights.
    virtual void finish(const double* /*weights*/, const double* /*sum*/, double* /*gradient*/) {}

    // False if it may have kinks.
    [[nodiscard]] virtual bool smooth() const { return true; }

    // A hint that these examples come next.
    virtual void prefetch(Batch /*examples*/) const {}

    // Writes one run's linear predictor, at the prepared weights.
    virtual void write_predictor(std::size_t /*run*/, double* /*to*/) const {}

    const Sizes sizes;
};

} // namespace ibfast
