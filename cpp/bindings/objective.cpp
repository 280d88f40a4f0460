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

// `folded` says that the examples carry the signs in `values`.
Targets targets_of(std::size_t examples, std::size_t outputs, bool classifies,
                   const Array<double>& values, bool folded, const Optional& weights, double noise,
                   double log_scale) {
    Targets targets{!classifies ? reals : outputs > 1 ? classes : signs, examples, outputs};
    require(outputs > 0 && (!folded || (targets.kind == signs && noise == 0)),
            "only signs without noise may be folded into the examples");
    (folded ? targets.folded : targets.values) = sized(values, examples * targets.columns());
    targets.weights = weights ? sized(*weights, examples) : nullptr;
    targets.noise = noise;
    targets.log_scale = log_scale;
    return targets;
}

std::unique_ptr<Objective> objective_of(Model& model, const Loss& loss, std::size_t threads,
                                        std::size_t batch_size, bool entrywise, bool rounded,
                                        std::size_t data_sets) {
    require_match(model, loss);
    require(data_sets > 0 && model.sizes.examples % data_sets == 0, "the data sets differ in size");
    require(model.sizes.runs == 1 || !loss.whole_batch(), "this loss takes a single run");
    return std::make_unique<Objective>(
        model, loss, Objective::Options{batch_size, threads, entrywise, rounded, data_sets});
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
    return {point.log_loss[0], copy(point.gradient.data(), with_gradient ? size : 0)};
}

double errors(Objective& objective, const Array<double>& weights) {
    return objective.errors(sized(weights, objective.model.sizes.weights), {})[0];
}

} // namespace

void bind_objective(py::module_& module) {
    using py::arg;
    py::class_<Targets>(module, "Targets", py::module_local())
        .def(py::init(&targets_of), arg("examples"), arg("outputs"), arg("classifies"),
             arg("values").noconvert(), arg("folded"), arg("weights").noconvert(), arg("noise"),
             arg("log_scale"), py::keep_alive<1, 5>(), py::keep_alive<1, 7>());

    py::class_<Loss>(module, "Loss", py::module_local())
        .def(py::init(&make_loss), py::keep_alive<1, 3>());

    py::class_<Objective>(module, "Objective", py::module_local())
        .def(py::init(&objective_of), arg("model"), arg("loss"), arg("threads") = 1,
             arg("batch_size") = 0, arg("entrywise") = true, arg("rounded") = false,
             arg("data_sets") = 1, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
        .def_readonly("runs", &Objective::runs)
        .def("errors", &errors)
        .def("measure", &measure, arg("weights"), arg("with_gradient"));
}

} // namespace ibfast::bindings
