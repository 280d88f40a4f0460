// The training loop.
#include "descent/descent.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace ibfast::bindings {
namespace {

using StateTuple = std::tuple<std::uint64_t, std::size_t, double, double>;

Records records_of(std::vector<std::uint64_t> steps, Array<double>& rows, const Map& map) {
    require(rows.ndim() == 2 && static_cast<std::size_t>(rows.shape(0)) > steps.size(),
            "the records have too few rows");
    const auto pitch = static_cast<std::size_t>(rows.shape(1));
    const std::size_t least = Records::scalars + 2 * map.predictor_size;
    require(pitch == least || pitch == least + map.weight_count,
            "the records have the wrong number of columns");
    return {std::move(steps), rows.mutable_data(), pitch};
}

Data data_of(const Map& map, const Array<double>& rows, std::size_t outputs,
             const std::optional<Array<double>>& targets,
             const std::optional<Array<std::uint64_t>>& labels) {
    require(outputs > 0 && map.predictor_size % outputs == 0, "the outputs do not fit the map");
    const std::size_t columns = map.predictor_size / outputs;
    Data data{rows_of(rows, columns), outputs};
    require(data.rows.pitch < columns + Rows::padding, "the data's rows are too long");
    if (targets) {
        data.targets = sized(*targets, data.rows.count * outputs);
    } else if (outputs > 1) {
        const auto classes = labels ? span_of(*labels) : std::span<const std::uint64_t>();
        require(classes.size() == data.rows.count && std::ranges::max(classes) < outputs,
                "several outputs need a class for each row");
        data.labels = classes.data();
    }
    return data;
}

std::unique_ptr<Descent>
start(Map& map, const Array<double>& rows, const std::optional<Array<double>>& targets,
      const std::optional<Array<std::uint64_t>>& labels, Array<double>& record_rows,
      std::vector<std::uint64_t> record_steps, std::size_t outputs, const std::string& loss,
      const Rule& rule, std::size_t batch_size, std::uint64_t seed, const Array<double>& weights,
      const Array<double>& memory, const StateTuple& state, std::size_t threads) {
    const Task task{
        map,    data_of(map, rows, outputs, targets, labels), loss_named(loss), batch_size, seed,
        threads};
    require((loss == "squared") == targets.has_value(), "only the squared loss has targets");
    Records records = records_of(std::move(record_steps), record_rows, map);
    auto optimizer = make_optimizer(rule, map.weight_count);
    if (memory.size() > 0) {
        std::copy_n(sized(memory, optimizer->memory.size()), memory.size(),
                    optimizer->memory.data());
    }
    const double* values = sized(weights, map.weight_count);
    const auto [step, pivot, time, time_exponent] = state;
    const py::gil_scoped_release released;
    return std::make_unique<Descent>(task, std::move(optimizer), values,
                                     DescentState{step, pivot, time, time_exponent},
                                     std::move(records));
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
    using py::arg;
    py::class_<Rule>(module, "Rule", py::module_local())
        .def(py::init<std::string, bool, double, double, double, double, double>(), arg("name"),
             arg("normalized") = false, arg("momentum") = 0.0, arg("weight_decay") = 0.0,
             arg("square_momentum") = 0.0, arg("eps") = 0.0, arg("norm") = 2.0);

    py::class_<Descent>(module, "Descent", py::module_local())
        .def(py::init(&start), arg("map"), arg("rows").noconvert(), arg("targets").noconvert(),
             arg("labels").noconvert(), arg("record_rows").noconvert(), arg("record_steps"),
             arg("outputs"), arg("loss"), arg("rule"), arg("batch_size"), arg("seed"),
             arg("weights"), arg("memory"), arg("state"), arg("threads"), py::keep_alive<1, 2>(),
             py::keep_alive<1, 3>(), py::keep_alive<1, 4>(), py::keep_alive<1, 5>(),
             py::keep_alive<1, 6>())
        .def("advance", &advance)
        .def("finish_records", &Descent::finish_records)
        .def_property_readonly("log_loss", &Descent::log_loss)
        .def_property_readonly(
            "weights",
            [](const Descent& self) { return copy(self.weights().data(), self.weights().size()); })
        .def_property_readonly(
            "memory",
            [](const Descent& self) { return copy(self.memory().data(), self.memory().size()); })
        .def_property_readonly("state", [](const Descent& self) {
            const DescentState& state = self.state();
            return StateTuple(state.step, state.pivot, state.time, state.time_exponent);
        });
}

} // namespace ibfast::bindings
