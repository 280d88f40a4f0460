// Networks with an activation between their layers. They keep references to their data.
#pragma once

#include <memory>
#include <vector>

#include "conv/conv.hpp"
#include "linalg/rows.hpp"
#include "models/model.hpp"

namespace ibfast {

// The square, or else max(z, leak * z) for a leak from 0 to 1. At 0 its slope is the leak.
struct Activation {
    bool square;
    double leak;

    [[nodiscard]] bool smooth() const { return square || leak == 1; }
};

// Layers of shape (widths[0], widths[1]), (widths[1], widths[2]), ..., where the last width is the
// number of outputs. Zeros at the end of a row cost nothing.
std::unique_ptr<Model> mlp_model(const Rows& rows, const std::vector<std::size_t>& widths,
                                 Activation activation);

// The same for two layers and one output, or null unless there are so few inputs that hidden values
// are quicker to compute twice than to store.
std::unique_ptr<Model> few_inputs_model(const Rows& rows, std::size_t inputs, std::size_t width,
                                        Activation activation);

// Filters (channels, inputs, taps), the activation, pooling, and a last layer (channels, pooled
// signal, outputs). Windows do not overlap, and what is left over at the signal's end is dropped.
struct ConvNetShape {
    Extent grid, signal; // an example fills the grid, with any zero padding after its signal
    Extent taps, window;
    std::size_t inputs, channels, outputs;
    bool maximum; // else a window gives its mean
};
std::unique_ptr<Model> convnet_model(const Rows& rows, const ConvNetShape& shape,
                                     Activation activation);

} // namespace ibfast
