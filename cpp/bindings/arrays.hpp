// Arrays as the kernels take them: of either precision, with shapes that errors can name.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <string>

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
template <class T> Array<T> aligned_array(const Shape& shape) {
    const py::ssize_t size =
        std::reduce(shape.begin(), shape.end(), py::ssize_t{1}, std::multiplies());
    if (size < 4096) {
        return Array<T>(shape);
    }
    Array<T> memory(size + py::ssize_t{cache_line / sizeof(T)});
    const auto gap = -reinterpret_cast<std::uintptr_t>(memory.data()) % cache_line / sizeof(T);
    return Array<T>(shape, memory.data() + gap, memory);
}

// Whether the kernels can read this array as it is.
template <class T> bool is_plain(py::handle object) {
    if (!Array<T>::check_(object)) {
        return false;
    }
    const auto array = py::reinterpret_borrow<py::array>(object);
    return reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0;
}

template <class T> const T* values(const py::array& array) {
    return static_cast<const T*>(array.data());
}

// Calls body(T()) if all the objects are plain arrays of float or of double. Otherwise None asks
// the caller to convert them.
template <class Body, class... Objects>
py::object with_dtype(Body body, const Objects&... objects) {
    if ((is_plain<double>(objects) && ...)) {
        return body(double());
    }
    if ((is_plain<float>(objects) && ...)) {
        return body(float());
    }
    return py::none();
}

inline py::array borrow(py::handle object) { return py::reinterpret_borrow<py::array>(object); }

} // namespace ibfast::bindings
