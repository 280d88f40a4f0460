// A stack of layers as plain data, and the models that run one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "conv/conv.hpp"
#include "models/model.hpp"

namespace ibfast::layers {

// An example's values are (channels, *signal) between convolutions, and flat elsewhere.
// With several `runs`, each value and each weight is a vector with a run in each lane.

// A matrix (rows, width). A first layer may have more rows than the examples have values: the
// missing ones count as zero, and cost nothing.
struct Dense {
    std::size_t rows, width;
    std::size_t runs = 1;
    // Only for training in lanes: whether it ends with a ReLU, and whether the layer before does.
    bool rectified = false, gated = false;
};

// Filters (groups * outputs, inputs, *taps). The geometry is that of one group.
struct Conv {
    std::size_t groups;
    double scale;
    Geometry geometry;
};

// A table (tokens, count, width). An example is its tokens' numbers, and their rows are summed.
struct Embedding {
    std::size_t count, width;
    std::size_t runs = 1;
};

// One weight for each channel.
struct Bias {
    std::size_t channels;
};

struct Activation {
    std::string name; // one of those in activations.hpp
};

// Windows do not overlap, and what is left over at the signal's end is dropped.
struct Pool {
    Extent signal, window;
    bool maximum; // else the mean
};

using Description = std::variant<Dense, Conv, Embedding, Bias, Activation, Pool>;
using Stack = std::vector<Description>;

// One example a row, without padding.
template <class T> struct Examples {
    const T* values;
    std::size_t count, size;
};

// These keep references to their examples, and throw std::invalid_argument if the layers do not
// fit.

// It computes in T.
template <class T>
std::unique_ptr<Model> sequential_model(const Stack& stack, Examples<T> examples);

// The same with a run in each lane of a vector of T, or null if a layer has no such form.
template <class T> std::unique_ptr<Model> sequential_in_lanes(Stack stack, Examples<T> examples);

// `sequential_model` for two dense layers with one output, or null unless there are so few inputs
// that hidden values are quicker to compute twice than to store.
template <class T>
std::unique_ptr<Model> few_inputs_model(const Stack& stack, Examples<T> examples);

// Its weights are the stack's and then a move of them, and its outputs are the stack's and then
// their derivatives along that move. So its gradient holds a Hessian product.
std::unique_ptr<Model> tangent_model(const Stack& stack, Examples<double> examples);

} // namespace ibfast::layers
