// A convolutional layer: y[b, o] = sum over i of x[b, i] correlated with w[o, i]. Channels are
// summed in the frequency domain, so each signal and filter is transformed once.
// Arrays are contiguous, and outputs overlap no input. Any thread count gives the same bits.
#pragma once

#include "conv/conv.hpp"

namespace ibfast {

struct Layer {
    Convolution each; // of one signal with one filter; its pairing is not used
    std::size_t batch = 1, inputs = 1, outputs = 1;
};

template <class T>
void apply_layer(const Layer& layer, const T* x, const T* w, T* y, std::size_t threads);

// A null gradient is not computed. Only grad_x needs w, and only grad_w needs x.
template <class T>
void apply_layer_backward(const Layer& layer, const T* x, const T* w, const T* grad, T* grad_x,
                          T* grad_w, std::size_t threads);

} // namespace ibfast
