// The training loop.
#include "descent/descent.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>
#include <typeinfo>

#include <pybind11/stl.h>

#include "bindings/descent.hpp"
#include "descent/lanes.hpp"

namespace ibfast::bindings {
namespace {

using StateTuple = std::tuple<std::uint64_t, std::size_t, double, double>;

// A saved memory is shorter than the rule's if the rule has come to keep more since.
SizedOptimizer named_optimizer(const std::string& name, const Settings& settings,
                               const Shapes& shapes, const Array<double>& memory) {
    const Layout layout(shapes);
    auto optimizer = optimizers().at(name)(settings, layout);
    require(span_of(memory).size() <= optimizer->memory.size(), "the memory does not fit the rule");
    std::ranges::copy(span_of(memory), optimizer->memory.begin());
    return {std::move(optimizer), layout.size};
}

Array<double> update(const SizedOptimizer& rule, const Array<double>& weights,
                     const Array<double>& gradient, double step_size) {
    auto* plain = dynamic_cast<Update*>(rule.optimizer.get());
    require(plain != nullptr, "this rule needs more than a gradient, so only train can apply it");
    const Point from(rule.size);
    std::copy_n(sized(weights, rule.size), rule.size, from.weights.data());
    std::copy_n(sized(gradient, rule.size), rule.size, from.gradient.data());
    Array<double> moved(weights.size());
    require(plain->update(from, step_size, moved.mutable_data()).stop == Stop::none,
            "the gradient is too large");
    return moved;
}

Records records_of(std::vector<std::uint64_t> steps, Array<double>& rows, const Model& model) {
    require(rows.ndim() == 2 && static_cast<std::size_t>(rows.shape(0)) > steps.size(),
            "the records have too few rows");
    const auto pitch = static_cast<std::size_t>(rows.shape(1));
    const std::size_t least = Records::scalars + 2 * model.predictor().size();
    require(pitch == least || pitch == least + model.sizes.weights,
            "the records have the wrong number of columns");
    return {std::move(steps), rows.mutable_data(), pitch};
}

std::unique_ptr<Descent> start(Objective& objective, const SizedOptimizer& rule,
                               Array<double>& record_rows, std::vector<std::uint64_t> record_steps,
                               const Array<double>& weights, const StateTuple& state) {
    Records records = records_of(std::move(record_steps), record_rows, objective.model);
    require(rule.size == objective.model.sizes.weights, "the optimiser does not fit the model");
    const double* values = sized(weights, rule.size);
    const auto [step, pivot, time, time_exponent] = state;
    const py::gil_scoped_release released;
    return std::make_unique<Descent>(objective, *rule.optimizer, values,
                                     DescentState{step, pivot, time, time_exponent},
                                     std::move(records));
}

const char* name_of(Stop stop) {
    constexpr std::array names{"", "log_loss", "stationary", "precision", "diverged"};
    return names.at(static_cast<std::size_t>(stop));
}

Leg leg_of(Descent& descent, std::uint64_t count, const Array<double>& step_sizes,
           double log_loss) {
    const auto sizes = span_of(step_sizes);
    require(sizes.size() == 1 || sizes.size() >= count, "too few step sizes");
    return {&descent, count, sizes, log_loss};
}

const char* advance(Descent& descent, std::uint64_t count, const Array<double>& step_sizes,
                    double log_loss) {
    const Leg leg = leg_of(descent, count, step_sizes, log_loss);
    const py::gil_scoped_release released;
    return name_of(descent.advance(count, leg.step_sizes, log_loss));
}

bool same_sizes(const Descent& a, const Descent& b) {
    const Optimizer &ours = a.optimizer(), &theirs = b.optimizer();
    return a.point().weights.size() == b.point().weights.size() && typeid(ours) == typeid(theirs) &&
           ours.memory.size() == theirs.memory.size();
}

// Takes descents with the arguments of their `advance`, and answers for those that it started.
std::vector<const char*> advance_many(
    const std::vector<std::tuple<Descent&, std::uint64_t, Array<double>, double>>& requests) {
    std::vector<Leg> legs;
    std::set<const Descent*> seen;
    for (const auto& request : requests) {
        const Descent& descent = *legs.emplace_back(std::apply(leg_of, request)).descent;
        require(seen.insert(&descent).second && same_sizes(*legs.front().descent, descent),
                "these runs cannot share lanes");
    }
    require(!legs.empty() && fits_lanes(*legs.front().descent), "these runs do not fit lanes");
    const py::gil_scoped_release released;
    std::vector<const char*> reasons(advance_in_lanes(legs));
    for (std::size_t i = 0; i < reasons.size(); ++i) {
        reasons[i] = name_of(legs[i].stop);
    }
    return reasons;
}

} // namespace

void bind_descent(py::module_& module) {
    using py::arg;
    py::class_<SizedOptimizer>(module, "Optimizer", py::module_local())
        .def(py::init(&named_optimizer))
        .def("update", &update)
        .def_property_readonly("memory", [](const SizedOptimizer& self) {
            return copy(self.optimizer->memory.data(), self.optimizer->memory.size());
        });

    module.def("advance_in_lanes", &advance_many);
    py::class_<Descent>(module, "Descent", py::module_local())
        .def(py::init(&start), arg("objective"), arg("optimizer"), arg("record_rows").noconvert(),
             arg("record_steps"), arg("weights"), arg("state"), py::keep_alive<1, 2>(),
             py::keep_alive<1, 3>(), py::keep_alive<1, 4>())
        .def("advance", &advance)
        .def("fits_lanes", &fits_lanes)
        .def("finish_records", &Descent::finish_records)
        .def_property_readonly("log_loss", &Descent::log_loss)
        .def_property_readonly("weights",
                               [](const Descent& self) { return copy(self.point().weights); })
        .def_property_readonly("gradient",
                               [](const Descent& self) { return copy(self.point().gradient); })
        .def_property_readonly("state", [](const Descent& self) {
            const DescentState& state = self.state();
            return StateTuple(state.step, state.pivot, state.time, state.time_exponent);
        });
}

} // namespace ibfast::bindings
