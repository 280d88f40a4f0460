// Circular cross-correlation of batches, and its adjoints:
//     y[d] = scale * sum over k of w[k] x[(d + k - origin) mod size], along both axes.
// Arrays are contiguous, and outputs overlap no input. Any thread count gives the same bits.
#pragma once

#include <cstddef>
#include <vector>

namespace ibfast {

struct Extent {
    std::size_t rows = 1, columns = 1; // a one-dimensional signal is a single row

    [[nodiscard]] std::size_t size() const { return rows * columns; }
    bool operator==(const Extent&) const = default;
};

// Which signals meet which filter. Filter f meets every member m of its group: it reads signal
// filters[f].signal + members[m].signal and writes output filters[f].output + members[m].output.
struct Pairing {
    struct Offset {
        std::size_t signal = 0, output = 0;
    };
    std::vector<Offset> filters{Offset{}}, members{Offset{}};
};

struct Convolution {
    Extent signal, taps, origin;
    double scale = 1;
    Pairing pairing;
};

template <class T>
void convolve(const Convolution& job, const T* x, const T* w, T* y, std::size_t threads);

// grad_x has one signal for each output, so the caller sums over any axes that x was broadcast
// along.
template <class T>
void convolve_backward(const Convolution& job, const T* x, const T* w, const T* grad, T* grad_x,
                       T* grad_w, std::size_t threads);

} // namespace ibfast
