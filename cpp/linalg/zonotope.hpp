// The nearest point of a zonotope: the sums of given vectors, each times a share from 0 to 1.
#pragma once

#include <cstddef>
#include <span>

namespace ibfast {

// Points and generators are rows of `size` values. For each point it writes one share for each
// generator. Similar points are quickest in turn, since each starts from the last one's answer.
void nearest_in_zonotope(std::span<const double> points, std::span<const double> generators,
                         std::size_t size, double* shares);

} // namespace ibfast
