// Each run's factor on the update of each array of weights.
#pragma once

#include <cstddef>
#include <vector>

#include "models/model.hpp"

namespace ibfast {

struct Rates {
    struct Array {
        std::size_t first, end; // in the weights of all runs
        Each<double> rate;
    };
    std::vector<Array> arrays; // none if every rate is 1
    std::size_t runs = 1;

    // A frozen array has no gradient, so that it counts in no rule's norms either.
    void freeze(double* gradient) const;
    // Scales the move that led from `weights` to `moved`.
    void scale(const double* weights, double* moved) const;
};

} // namespace ibfast
