// What training and settling share: a stack of layers and its examples, as Python gives them.
#pragma once

#include <tuple>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "layers/description.hpp"

namespace ibfast::bindings {

using Given = std::vector<std::tuple<std::string, std::vector<double>>>;

layers::Stack stack_of(const Given& given);

template <class T> layers::Examples<T> examples_of(const py::array& data) {
    require(Array<T>::check_(data) && data.ndim() == 2 && data.size() > 0,
            "the data must be a matrix");
    return {static_cast<const T*>(data.data()), static_cast<std::size_t>(data.shape(0)),
            static_cast<std::size_t>(data.shape(1))};
}

void bind_settle(py::module_& module);

} // namespace ibfast::bindings
