// Losses and objectives.
#include "objective/objective.hpp"

#include <optional>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace ibfast::bindings {
namespace {

using enum Targets::Kind;

Targets targets_of(std::size_t examples, std::size_t outputs, bool classifies,
                   const std::optional<Array<double>>& values) {
    Targets targets{!classifies ? reals : outputs > 1 ? classes : signs, examples, outputs};
    require(outputs > 0 && (values || targets.kind == signs), "only signs may be left out");
    if (values) {
        targets.values = sized(*values, examples * targets.columns());
    }
    return targets;
}

} // namespace

void bind_objective(py::module_& module) {
    using py::arg;
    py::class_<Targets>(module, "Targets", py::module_local())
        .def(py::init(&targets_of), arg("examples"), arg("outputs"), arg("classifies"),
             arg("values").noconvert(), py::keep_alive<1, 5>());

    py::class_<Loss>(module, "Loss", py::module_local())
        .def(py::init(&make_loss), py::keep_alive<1, 3>());

    py::class_<Objective>(module, "Objective", py::module_local())
        .def(py::init([](Model& model, const Loss& loss, std::size_t batch_size, std::uint64_t seed,
                         std::size_t threads, bool entrywise) {
                 require_match(model, loss);
                 return std::make_unique<Objective>(
                     model, loss, Objective::Options{batch_size, seed, threads, entrywise});
             }),
             arg("model"), arg("loss"), arg("batch_size") = 0, arg("seed") = 0, arg("threads") = 1,
             arg("entrywise") = true, py::keep_alive<1, 2>(), py::keep_alive<1, 3>());
}

} // namespace ibfast::bindings
