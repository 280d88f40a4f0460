// The subset of a grid's cells with the least cut less gain, by push-relabel.
//
// Capacities are floating-point numbers and all arithmetic is local. So the answer is right in a
// well whose mass is 1e-100 of another's, which no scaling to integers would allow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "langevin/interrupt.hpp"

namespace ibfast {

// Cell i is joined to cell i + offsets[k] with the weight weights[k * cells + i], which is 0 where
// there is no such cell. Choosing it earns gains[i], which may be negative. Sets chosen[i] for the
// smallest best subset.
void min_cut(std::span<const std::size_t> offsets, const double* weights,
             std::span<const double> gains, bool* chosen, const Poll& poll);

} // namespace ibfast
