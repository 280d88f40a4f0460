// Convolution in up to three dimensions, and its adjoints. Along each axis,
//     y[o, d] = scale * sum over i and k of w[o, i, k] x[i, d * stride + k * dilation - origin].
// Arrays are contiguous, and outputs overlap no input. Any thread count gives the same bits.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

namespace ibfast {

struct Extent {
    std::size_t rows = 1, columns = 1; // a one-dimensional signal is a single row

    [[nodiscard]] std::size_t size() const { return rows * columns; }
    bool operator==(const Extent&) const = default;
};

struct Axis {
    using Index = std::ptrdiff_t;
    Index signal = 1, taps = 1, output = 1; // the lengths of x, w and y
    Index origin = 0, stride = 1, dilation = 1;

    bool operator==(const Axis&) const = default;
};
using Axes = std::array<Axis, 3>;

// How one example meets one bank of filters.
struct Geometry {
    Axes axes;
    std::size_t inputs = 1, outputs = 1; // channels
    bool circular = false;               // else x is zero beyond its ends
    bool flipped = false;                // whether the taps are stored last to first
    bool complex = false;                // values are (real, imaginary) pairs

    // The numbers in one channel of x, w or y.
    [[nodiscard]] std::size_t size(Axis::Index Axis::* length) const {
        return axes[0].*length * axes[1].*length * axes[2].*length * (complex ? 2 : 1);
    }
    [[nodiscard]] std::size_t bank_size() const { return outputs * inputs * size(&Axis::taps); }
    // Whether the kernels can take it.
    [[nodiscard]] bool is_valid() const;
    bool operator==(const Geometry&) const = default;
};

// Which examples meet which bank of filters. Bank f meets every member m: it reads example
// filters[f].signal + members[m].signal and writes filters[f].output + members[m].output.
struct Pairing {
    struct Offset {
        std::size_t signal = 0, output = 0;
    };
    std::vector<Offset> filters{Offset{}}, members{Offset{}};
};

// For a layer: x is (batch, groups, inputs, ...), and each group has its own bank.
Pairing layer_pairing(std::size_t batch, std::size_t groups);

struct Convolution {
    Geometry geometry;
    double scale = 1;
    Pairing pairing;
};

template <class T>
void convolve(const Convolution& job, const T* x, const T* w, T* y, std::size_t threads);

// The gradients of Re <grad, y>. grad_x may be null. It has one example for each of y's, so the
// caller sums over any axes that x was broadcast along.
template <class T>
void convolve_backward(const Convolution& job, const T* x, const T* w, const T* grad, T* grad_x,
                       T* grad_w, std::size_t threads);

// How many times as fast `convolve` should be as direct sums at the CPU's peak rate.
template <class T> double expected_speedup(const Convolution& job);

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

std::unique_ptr<HeldLayer> held_layer(const Geometry& geometry, double scale);

} // namespace ibfast
