// The training loop for many runs of one linear model, with one run in each vector lane.
//
// A run's bits depend neither on its lane, nor on its neighbours, nor on where a call ends.
#pragma once

#include <cstdint>
#include <span>

#include "descent/descent.hpp"

namespace ibfast {

// What one run is to do, as in Descent::advance, and how that ended.
struct Leg {
    Descent* descent;
    std::uint64_t count;
    std::span<const double> step_sizes;
    double log_loss;
    Stop stop = Stop::none;
};

// Whether its model, loss and rule all work in lanes.
bool fits_lanes(const Descent& descent);

// Advances the runs in order, with the model, loss and rule of the first, and hands a finished
// one's lane to the next. It returns how many it has started: after about 50 ms, or once fewer
// vectors would do. Any of those may be short of its count.
std::size_t advance_in_lanes(std::span<Leg> legs);

} // namespace ibfast
