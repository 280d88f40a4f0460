// A method, with the places of x, w and y on its grid.
#pragma once

#include "conv/method.hpp"

namespace ibfast::conv {

// Immutable, so threads may share it.
struct Plan {
    Request request; // with any axes of length 1 moved to the front
    Method method;
    Placement signal, output, filter; // direct sums leave the filter where it is
    // Whether the filter lies at minus its lags, so that its spectrum multiplies as it is. If not,
    // it lies at its lags, and its spectrum's conjugate multiplies.
    bool reversed = false;
    Block counts{}; // of the blocks along each axis
    std::size_t blocks = 1;

    [[nodiscard]] Block block(std::size_t index) const {
        Block result{};
        for (std::size_t axis = 3; axis-- > 0 && index > 0; index /= counts[axis]) {
            result[axis] = index % counts[axis];
        }
        return result;
    }

    // Moves on to the next block, or else back to the first and returns false.
    bool advance(Block& block) const {
        for (std::size_t axis = 3; blocks > 1 && axis-- > 0; block[axis] = 0) {
            if (++block[axis] < counts[axis]) {
                return true;
            }
        }
        return false;
    }

    [[nodiscard]] double gain() const { return method.layout ? method.layout->gain() : 1; }

    // The lag of the tap that is stored at this place along an axis.
    [[nodiscard]] Index lag(std::size_t axis, Index tap) const;
};

// From this thread's bounded cache.
template <class T> std::shared_ptr<const Plan> plan_for(const Request& request);

} // namespace ibfast::conv
