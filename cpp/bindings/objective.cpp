// Losses and objectives.
#include "objective/objective.hpp"

#include <algorithm>
#include <optional>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace ibfast::bindings {
namespace {

using enum Targets::Kind;

using Optional = std::optional<Array<double>>;

Targets targets_of(std::size_t examples, std::size_t outputs, bool classifies,
                   const Optional& values, const Optional& weights, double noise,
                   std::uint64_t seed) {
    Targets targets{!classifies ? reals : outputs > 1 ? classes : signs, examples, outputs};
    require(outputs > 0 && (values || (targets.kind == signs && noise == 0)),
            "only signs without noise may be left out");
    targets.values = values ? sized(*values, examples * targets.columns()) : nullptr;
    targets.weights = weights ? sized(*weights, examples) : nullptr;
    targets.noise = noise;
    targets.seed = seed;
    return targets;
}

std::pair<double, Array<double>> measure(Objective& objective, const Array<double>& weights,
                                         bool with_gradient) {
    const std::size_t size = objective.model.sizes.weights;
    Point point(size);
    std::copy_n(sized(weights, size), size, point.weights.data());
    {
        const py::gil_scoped_release released;
        objective.measure(point, with_gradient);
    }
    return {point.log_loss, copy(point.gradient.data(), with_gradient ? size : 0)};
}

} // namespace

void bind_objective(py::module_& module) {
    using py::arg;
    py::class_<Targets>(module, "Targets", py::module_local())
        .def(py::init(&targets_of), arg("examples"), arg("outputs"), arg("classifies"),
             arg("values").noconvert(), arg("weights").noconvert(), arg("noise"), arg("seed"),
             py::keep_alive<1, 5>(), py::keep_alive<1, 6>());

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
             arg("entrywise") = true, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
        .def("measure", &measure, arg("weights"), arg("with_gradient"));
}

} // namespace ibfast::bindings
