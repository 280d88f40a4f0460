// A stack of layers whose slopes at kinks are given.
//
// Each kink is one ReLU, in max(a, b) = a + relu(b - a). An activation is the larger of leak * x
// and x, and max pooling takes in the entries of its window one at a time.
#pragma once

#include <cstdint>

#include "layers/description.hpp"

namespace ibfast::settle {

// The kinks come in blocks (examples, width): one for an activation, and one for each entry of a
// window after its first.
std::vector<std::size_t> widths_of(const layers::Stack& stack, layers::Examples<double> examples);

// Each has a number for every kink, with the blocks laid end to end.
struct Tables {
    static constexpr std::size_t count = 7;

    const double *slopes, *softness, *offsets;
    double *inputs, *taken; // of the ReLU, and its slope, from the latest forward pass
    double* upstream;       // the gradient in the ReLU's output, from the latest backward pass
    double* changes;        // of the ReLU's input along the move
};

enum class Mode : std::uint8_t {
    // With s and mu for its slope and softness, a ReLU is the largest t z - mu (t - s)^2 / 2 over t
    // from 0 to 1. It takes that t as its slope.
    smoothed,
    // The true values, with the given slopes in the gradient.
    exact,
    // Its weights are the stack's and then a move. Its outputs are their derivatives along that
    // move, with the given slopes, if each ReLU's output also moves by its offset. It has no
    // gradient.
    tangent,
};

// It keeps references to its examples and tables. Every batch must be all examples, in order.
std::unique_ptr<Model> kinked_model(const layers::Stack& stack, layers::Examples<double> examples,
                                    const Tables& tables, Mode mode);

} // namespace ibfast::settle
