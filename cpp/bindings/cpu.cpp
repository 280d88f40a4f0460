// A module of baseline code that says which targets this CPU can run.
#include "runtime/cpu.hpp"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

PYBIND11_MODULE(_cpu, module) { module.def("targets", &ibfast::runnable_targets); }
