// What the binding files share. They are compiled once, for the baseline CPU, and linked into each
// target's module, so they must include no header that includes xsimd.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

namespace ibfast::bindings {

namespace py = pybind11;

template <class T> using Array = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
    if (!condition) {
        throw py::value_error(message);
    }
}

void bind_conv(py::module_& module);

} // namespace ibfast::bindings
