// Arrays as the kernels take them: real or complex, in either precision, with shapes that errors
// can name.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <complex>
#include <functional>
#include <numeric>
#include <span>
#include <string>

#include <pybind11/complex.h>
#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "runtime/buffer.hpp"

namespace ibfast::bindings {

using Shape = std::vector<py::ssize_t>;
using ShapeView = std::span<const py::ssize_t>;

inline ShapeView shape_of(const py::array& array) {
    return {array.shape(), static_cast<std::size_t>(array.ndim())};
}

inline std::string text(ShapeView shape) {
    return py::str(py::tuple(py::cast(Shape(shape.begin(), shape.end()))));
}

inline void require_shape(const char* name, const py::array& array, const Shape& expected) {
    if (!std::ranges::equal(shape_of(array), expected)) {
        throw py::value_error(std::string(name) + " has shape " + text(shape_of(array)) +
                              "; expected the result's shape " + text(expected));
    }
}

// Small inputs can ask for an array that the system would grant and then fail to back.
inline void require_memory(const char* what, const Shape& shape, std::size_t item) {
    static const double memory =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    auto bytes = static_cast<double>(item);
    for (const py::ssize_t size : shape) {
        bytes *= static_cast<double>(size);
    }
    if (bytes > memory) {
        throw py::value_error(std::string("x and w need ") + what + " of shape " + text(shape) +
                              ", which is larger than this machine's memory");
    }
}

// NumPy aligns to 16 bytes, so that every wide store would straddle two cache lines.
inline py::array aligned_array(const py::dtype& dtype, const Shape& shape) {
    const py::ssize_t size =
        std::reduce(shape.begin(), shape.end(), py::ssize_t{1}, std::multiplies());
    if (size < 4096) {
        return {dtype, shape};
    }
    const py::array memory(dtype, Shape{size + py::ssize_t{cache_line} / dtype.itemsize()});
    const auto gap = -reinterpret_cast<std::uintptr_t>(memory.data()) % cache_line;
    return {dtype, shape, static_cast<const char*>(memory.data()) + gap, memory};
}

inline py::array borrow(py::handle object) { return py::reinterpret_borrow<py::array>(object); }

// Whether these are arrays of one dtype that the kernels can read as they are.
inline bool are_plain(std::initializer_list<py::handle> objects) {
    const auto all = [&]<class T>(T) {
        return std::ranges::all_of(objects, [](py::handle object) {
            return Array<T>::check_(object) &&
                   reinterpret_cast<std::uintptr_t>(borrow(object).data()) % alignof(T) == 0;
        });
    };
    return all(double()) || all(float()) || all(std::complex<double>()) ||
           all(std::complex<float>());
}

template <class T> const T* values(const py::array& array) {
    return static_cast<const T*>(array.data());
}

} // namespace ibfast::bindings
