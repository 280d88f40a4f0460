// The training loop.
#include "descent/descent.hpp"

#include <array>
#include <tuple>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace ibfast::bindings {
namespace {

using StateTuple = std::tuple<std::uint64_t, std::size_t, double, double, double>;

Records records_of(std::vector<std::uint64_t> steps, Array<double>& rows, const Map& map) {
    require(rows.ndim() == 2 && static_cast<std::size_t>(rows.shape(0)) > steps.size(),
            "the records have too few rows");
    const auto pitch = static_cast<std::size_t>(rows.shape(1));
    const std::size_t least = Records::scalars + 2 * map.predictor_size;
    require(pitch == least || pitch == least + map.weight_count,
            "the records have the wrong number of columns");
    return {std::move(steps), rows.mutable_data(), pitch};
}

std::unique_ptr<Descent> start(Map& map, const Array<double>& data, const std::string& loss,
                               const std::string& optimizer, const Array<double>& weights,
                               const StateTuple& state, std::vector<std::uint64_t> record_steps,
                               Array<double>& record_rows, std::size_t threads) {
    const Rows rows = rows_of(data, map.predictor_size);
    Records records = records_of(std::move(record_steps), record_rows, map);
    const double* values = sized(weights, map.weight_count);
    const auto [step, pivot, memory, time, time_exponent] = state;
    const py::gil_scoped_release released;
    return std::make_unique<Descent>(map, rows, loss_named(loss), optimizer_named(optimizer),
                                     values, DescentState{step, pivot, memory, time, time_exponent},
                                     std::move(records), threads);
}

const char* advance(Descent& descent, std::uint64_t count, const Array<double>& step_sizes,
                    double log_loss) {
    const auto sizes = span_of(step_sizes);
    require(sizes.size() == 1 || sizes.size() >= count, "too few step sizes");
    constexpr std::array names{"", "log_loss", "stationary", "precision", "diverged"};
    const py::gil_scoped_release released;
    return names.at(static_cast<std::size_t>(descent.advance(count, sizes, log_loss)));
}

} // namespace

void bind_descent(py::module_& module) {
    py::class_<Descent>(module, "Descent", py::module_local())
        .def(py::init(&start), py::arg("map"), py::arg("data").noconvert(), py::arg("loss"),
             py::arg("optimizer"), py::arg("weights"), py::arg("state"), py::arg("record_steps"),
             py::arg("record_rows").noconvert(), py::arg("threads"), py::keep_alive<1, 2>(),
             py::keep_alive<1, 3>(), py::keep_alive<1, 9>())
        .def("advance", &advance)
        .def("finish_records", &Descent::finish_records)
        .def_property_readonly("log_loss",
                               [](const Descent& self) { return self.point().log_loss; })
        .def_property_readonly("weights",
                               [](const Descent& self) {
                                   return copy(self.point().weights.data(),
                                               self.point().weights.size());
                               })
        .def_property_readonly("state", [](const Descent& self) {
            const DescentState& state = self.state();
            return StateTuple(state.step, state.pivot, state.memory, state.time,
                              state.time_exponent);
        });
}

} // namespace ibfast::bindings
