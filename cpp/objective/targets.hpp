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
    const double* weights = nullptr; // of each example's loss: positive, or null if all are 1
    // Drawn anew at each step: the deviation of what is added to a real target, or the chance that
    // a label is replaced by another. It needs `values`.
    double noise = 0;
    std::uint64_t seed = 0;

    [[nodiscard]] std::size_t columns() const { return kind == Kind::reals ? outputs : 1; }

    // The number of rows that `read` needs as its room.
    [[nodiscard]] std::size_t room() const { return columns() + 2; }

    // Gathers the tile's targets, with the noise of `step` if there is one, and pads them and the
    // outputs with zeros to a whole vector. A margin is an output times its sign, or a class's
    // least lead over another. With real targets it is their inner product with the outputs, and is
    // found only if `measured`.
    Answers read(const Tile& tile, const std::uint64_t* step, bool measured, double* room) const;
};

} // namespace ibfast
