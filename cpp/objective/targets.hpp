// What each example's outputs should be.
#pragma once

#include <cstddef>
#include <cstdint>

#include "models/model.hpp"

namespace ibfast {

// The targets of one tile. Each row of these arrays has the tile's pitch.
struct Answers {
    double* targets; // (columns, pitch), or null if the examples carry their signs
    double* weights; // or null if all are 1
    double* margins; // padded with infinity
};

// What decides each run's noise: its seed, its step, and where its examples start.
struct Draws {
    Each<std::uint64_t> seeds, steps, firsts;
};

struct Targets {
    enum class Kind : std::uint8_t {
        signs,   // +1 or -1, for one output
        classes, // the number of the output that should be the largest
        reals,   // one for each output
    };

    Kind kind;
    std::size_t examples, outputs;
    // (examples, columns). Null for signs by which a linear model's rows were multiplied.
    const double* values = nullptr;
    const double* folded = nullptr;  // those, in that case
    const double* weights = nullptr; // of each example's loss: positive, or null if all are 1
    // Drawn anew at each step: the deviation of what is added to a real target, or the chance that
    // a label is replaced by another. It needs `values`.
    double noise = 0;
    double log_scale = 0; // of the factor by which training takes the sum, as for a mean

    [[nodiscard]] std::size_t columns() const { return kind == Kind::reals ? outputs : 1; }

    // The number of rows that `read` needs as its room.
    [[nodiscard]] std::size_t room() const { return columns() + 2; }

    // Gathers the tile's targets, with noise if there are `draws`, and pads them and the
    // outputs with zeros to a whole vector. A margin is an output times its sign, or a class's
    // least lead over another. With real targets it is their inner product with the outputs, and is
    // found only if `measured`.
    Answers read(const Tile& tile, const Draws* draws, bool measured, double* room) const;
};

} // namespace ibfast
