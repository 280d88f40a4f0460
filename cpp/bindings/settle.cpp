// The minimiser of settling, and what it minimises.
#include <algorithm>

#include "bindings/layers.hpp"
#include "settle/kinks.hpp"
#include "settle/lagrangian.hpp"

namespace ibfast::bindings {
namespace {

using namespace settle;

std::vector<std::size_t> kink_widths(const Given& given, const py::array& data) {
    return widths_of(stack_of(given), examples_of<double>(data));
}

// The rows of `tables` are the fields of `Tables`, and `mode` counts from the first `Mode`.
std::unique_ptr<Model> kinked(const Given& given, const py::array& data, Array<double>& tables,
                              std::uint8_t mode) {
    const auto examples = examples_of<double>(data);
    std::size_t size = 0;
    for (const std::size_t width : kink_widths(given, data)) {
        size += examples.count * width;
    }
    sized(tables, Tables::count * size);
    const auto row = [&](std::size_t i) { return tables.mutable_data() + i * size; };
    return kinked_model(stack_of(given), examples,
                        {row(0), row(1), row(2), row(3), row(4), row(5), row(6)}, Mode{mode});
}

// `evaluate` returns the value and the gradient.
Function function_of(std::size_t size, const py::function& evaluate) {
    return {size, [size, evaluate](const double* point, double* gradient) {
                const py::gil_scoped_acquire held;
                const auto found =
                    evaluate(copy(point, size)).cast<std::pair<double, Array<double>>>();
                std::copy_n(sized(found.second, size), size, gradient);
                return found.first;
            }};
}

Function penalised_of(Model& model, const Loss& loss, double factor,
                      std::vector<std::size_t> neurons, double p, std::size_t threads) {
    require_match(model, loss);
    require(neurons.empty() || neurons.size() == model.sizes.weights, "each weight needs a neuron");
    return penalised(model, loss, factor, {std::move(neurons), p}, threads);
}

std::unique_ptr<Loss> augmented_of(const Loss& other, const Array<double>& multipliers,
                                   const Array<double>& rho) {
    const Targets& targets = other.targets;
    require(targets.kind != Targets::Kind::reals && targets.values, "margins need classes");
    return augmented_loss(targets, sized(multipliers, targets.examples * targets.outputs),
                          sized(rho, 1));
}

void start(Minimiser& minimiser, const Array<double>& point, const Array<double>& upper) {
    sized(point, minimiser.point().size());
    require(upper.size() == 0 || upper.size() == point.size(), "each coordinate needs a bound");
    const py::gil_scoped_release released;
    minimiser.start(span_of(point), span_of(upper));
}

} // namespace

void bind_settle(py::module_& module) {
    using py::arg;
    module.def("kink_widths", &kink_widths);
    module.def("kinked_model", &kinked, arg("stack"), arg("data"), arg("tables").noconvert(),
               arg("mode"), py::keep_alive<0, 2>(), py::keep_alive<0, 3>());
    py::class_<Function>(module, "Function", py::module_local()).def(py::init(&function_of));
    module.def("penalised", &penalised_of, py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
    module.def("augmented_loss", &augmented_of, arg("loss"), arg("multipliers").noconvert(),
               arg("rho").noconvert(), py::keep_alive<0, 1>(), py::keep_alive<0, 2>(),
               py::keep_alive<0, 3>());

    py::class_<Minimiser>(module, "Minimiser", py::module_local())
        .def(py::init([](const Function& function, std::size_t memory) {
                 require(memory > 0, "the minimiser needs a memory");
                 return std::make_unique<Minimiser>(function, memory);
             }),
             py::keep_alive<1, 2>())
        .def("start", &start)
        .def("run", &Minimiser::run, py::call_guard<py::gil_scoped_release>())
        .def_property_readonly(
            "point",
            [](const Minimiser& self) { return copy(self.point().data(), self.point().size()); })
        .def_property_readonly("value", &Minimiser::value)
        .def_property_readonly("evaluations", &Minimiser::evaluations);
}

} // namespace ibfast::bindings
