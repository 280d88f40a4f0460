// What each example's outputs should be.
#pragma once

#include <cstddef>
#include <cstdint>

#include "models/model.hpp"

namespace ibfast {

// The targets of one tile. Each row of these arrays has the tile's pitch.
struct Answers {
    double* targets; // (columns, pitch), or null if the examples carry their signs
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

    [[nodiscard]] std::size_t columns() const { return kind == Kind::reals ? outputs : 1; }

    // The number of rows that `read` needs as its room.
    [[nodiscard]] std::size_t room() const { return columns() + 1; }

    // Gathers the tile's targets, and finds its margins: an output times its sign, a class's least
    // lead over another, or the inner product of outputs and real targets. Outputs and targets
    // are padded with zeros to a whole vector.
    Answers read(const Tile& tile, double* room) const;
};

} // namespace ibfast
