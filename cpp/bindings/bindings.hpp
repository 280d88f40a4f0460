// What the binding files share. They are compiled once, for the baseline CPU, and linked into each
// target's module, so they must include no header that includes xsimd.
#pragma once

#include <span>
#include <vector>

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "linalg/rows.hpp"
#include "objective/loss.hpp"
#include "runtime/buffer.hpp"

namespace ibfast::bindings {

namespace py = pybind11;

template <class T> using Array = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
    if (!condition) {
        throw py::value_error(message);
    }
}

// The array's values, once it is known to hold `size` of them.
inline const double* sized(const Array<double>& array, std::size_t size) {
    require(static_cast<std::size_t>(array.size()) == size, "an array has the wrong size");
    return array.data();
}

template <class T> std::span<const T> span_of(const Array<T>& array) {
    return {array.data(), static_cast<std::size_t>(array.size())};
}

inline std::vector<double> values_of(const Array<double>& array) {
    return {array.data(), array.data() + array.size()};
}

inline Rows rows_of(const py::array& data, std::size_t columns) {
    const bool single = Array<float>::check_(data);
    require((single || Array<double>::check_(data)) && data.ndim() == 2 && data.size() > 0,
            "the data must be a matrix");
    const Rows rows{single ? nullptr : static_cast<const double*>(data.data()),
                    static_cast<std::size_t>(data.shape(0)),
                    static_cast<std::size_t>(data.shape(1)),
                    single ? static_cast<const float*>(data.data()) : nullptr};
    require(rows.pitch % Rows::padding == 0 && rows.pitch >= columns,
            "the data's rows must be padded");
    return rows;
}

inline void require_match(const Model& model, const Loss& loss) {
    require(model.sizes.examples == loss.targets.examples &&
                model.sizes.outputs == loss.targets.outputs,
            "the targets do not fit the model");
}

inline Array<double> copy(const double* values, std::size_t size) {
    return Array<double>(static_cast<py::ssize_t>(size), values);
}

inline Array<double> copy(const Buffer<double>& values) {
    return copy(values.data(), values.size());
}

void bind_conv(py::module_& module);
void bind_rows(py::module_& module);
void bind_models(py::module_& module);
void bind_layers(py::module_& module);
void bind_objective(py::module_& module);
void bind_descent(py::module_& module);
void bind_callbacks(py::module_& module);
void bind_potentials(py::module_& module);
void bind_patches(py::module_& module);
void bind_chains(py::module_& module);

} // namespace ibfast::bindings
