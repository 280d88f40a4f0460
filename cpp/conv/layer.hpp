// A convolutional layer: y[b, o] = sum over i of x[b, i] correlated with w[o, i]. Channels are
// summed in the frequency domain, so each signal and filter is transformed once.
// Arrays are contiguous, and outputs overlap no input. Any thread count gives the same bits.
#pragma once

#include <memory>

#include "conv/conv.hpp"

namespace ibfast {

struct Layer {
    Convolution each; // of one signal with one filter; its pairing is not used
    std::size_t batch = 1, inputs = 1, outputs = 1;
};

template <class T>
void apply_layer(const Layer& layer, const T* x, const T* w, T* y, std::size_t threads);

// grad_x may be null.
template <class T>
void apply_layer_backward(const Layer& layer, const T* x, const T* w, const T* grad, T* grad_x,
                          T* grad_w, std::size_t threads);

// A layer on one example and one thread, which keeps the spectra that a training step uses twice.
class HeldLayer {
  public:
    virtual ~HeldLayer() = default;

    // Keeps w and grad, and gives the gradient of <grad, y> in x, which does not depend on x.
    virtual void hold(const double* w, const double* grad, double* grad_x) = 0;
    // Gives y, and that gradient in w.
    virtual void apply(const double* x, double* y, double* grad_w) = 0;
    // The change in grad_x when w and grad move.
    virtual void vary(const double* w_move, const double* grad_move, double* change) = 0;
};

std::unique_ptr<HeldLayer> held_layer(const Layer& layer);

} // namespace ibfast
