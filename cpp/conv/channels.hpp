// Convolution with channels by FFT. Channels are summed in the frequency domain, so each block and
// each filter is transformed once.
#pragma once

#include "conv/plan.hpp"

namespace ibfast::conv {

template <class T>
void forward_over_channels(const Convolution& job, const Plan& plan, const T* x, const T* w, T* y,
                           std::size_t threads);

template <class T>
void backward_over_channels(const Convolution& job, const Plan& plan, const T* x, const T* w,
                            const T* grad, T* grad_x, T* grad_w, std::size_t threads);

} // namespace ibfast::conv
