// The training loop. Its runs come as the rows of arrays, so that many cost one call.
#include "descent/descent.hpp"

#include <algorithm>
#include <optional>

#include <pybind11/stl.h>

#include "bindings/descent.hpp"

namespace ibfast::bindings {
namespace {

using Counts = Array<std::uint64_t>;

// Null if the rule cannot take so many runs.
std::unique_ptr<SizedOptimizer> named_optimizer(const std::string& name,
                                                const std::map<std::string, double>& given,
                                                const Shapes& shapes, std::size_t runs) {
    require(runs > 0 && runs <= most_runs, "there are too many runs");
    Settings settings;
    for (const auto& [key, value] : given) {
        settings[key].fill(value);
    }
    const Layout layout(shapes);
    auto optimizer = optimizers().at(name)(settings, layout, runs);
    return optimizer ? std::make_unique<SizedOptimizer>(
                           SizedOptimizer{std::move(optimizer), layout, runs, settings})
                     : nullptr;
}

// Returns the weights and the memory after one step.
std::pair<Array<double>, Array<double>> update(const SizedOptimizer& rule,
                                               const Array<double>& weights,
                                               const Array<double>& gradient,
                                               const Array<double>& memory, double step_size) {
    auto* plain = dynamic_cast<Update*>(rule.optimizer.get());
    require(plain != nullptr && rule.runs == 1,
            "this rule needs more than a gradient, so only train can apply it");
    const std::size_t size = rule.layout.size;
    const Point from(size);
    std::copy_n(sized(weights, size), size, from.weights.data());
    std::copy_n(sized(gradient, size), size, from.gradient.data());
    std::copy_n(sized(memory, plain->memory.size()), plain->memory.size(), plain->memory.data());
    Array<double> moved(weights.size());
    Move move{{step_size}};
    plain->update(from, move, moved.mutable_data());
    return {moved, copy(plain->memory)};
}

// Row i of an array that has one row of this size for each run.
template <class T>
T* row_of(const Array<T>& array, std::size_t i, std::size_t count, std::size_t size) {
    require(static_cast<std::size_t>(array.size()) == count * size && array.writeable(),
            "an array does not fit the runs");
    return const_cast<T*>(array.data()) + i * size;
}

// It holds the arrays that its runs point into.
struct Runs {
    std::unique_ptr<Descent> descent;
    py::dict arrays;
    Array<double> step_sizes = {};
};

template <class T> std::optional<Array<T>> array_named(const py::dict& arrays, const char* name) {
    if (!arrays.contains(name)) {
        return std::nullopt;
    }
    require(Array<T>::check_(arrays[name]), "an array has the wrong type");
    return arrays[name].cast<Array<T>>();
}

// `arrays` is described in python/ibfast/_native/_baseline.pyi.
Runs start(Objective& objective, Objective* test, const SizedOptimizer& rule,
           const py::dict& given) {
    const auto arrays = given.attr("copy")().cast<py::dict>();
    const Model::Sizes& sizes = objective.model.sizes;
    const std::size_t size = rule.layout.size, lanes = rule.runs;
    Optimizer& optimizer = *rule.optimizer;
    require(lanes == sizes.runs && size * lanes == sizes.weights &&
                (!test || (test->runs == lanes && test->model.sizes.weights == sizes.weights)),
            "the optimiser and the models do not fit");
    const auto records = array_named<double>(arrays, "records").value_or(Array<double>());
    require(records.ndim() == 3, "the records need three axes");
    const auto count = static_cast<std::size_t>(records.shape(0)),
               rows = static_cast<std::size_t>(records.shape(1));
    const auto table = [&]<class T>(T, const char* name, std::size_t each) -> T* {
        const auto array = array_named<T>(arrays, name);
        return array ? row_of(*array, 0, count, each) : nullptr;
    };
    const auto needed = [&](auto type, const char* name, std::size_t each) {
        require(arrays.contains(name), "an array is missing");
        return table(type, name, each);
    };
    const std::size_t memory_size = optimizer.memory.size() / lanes,
                      layers = rule.layout.shapes.size();
    constexpr std::size_t figures = sizeof(Record) / sizeof(double), fields = 4;
    static_assert(sizeof(DescentState) == fields * sizeof(std::uint64_t));
    auto* states = reinterpret_cast<DescentState*>(needed(std::uint64_t(), "states", fields));
    auto* written = reinterpret_cast<Record*>(needed(0.0, "records", rows * figures));
    double *weights = needed(0.0, "weights", size),
           *memories = needed(0.0, "memories", memory_size),
           *settings = needed(0.0, "settings", rule.settings.size()),
           *levels = needed(0.0, "levels", 1), *rates = table(0.0, "rates", layers),
           *predictors = table(0.0, "predictors", sizes.predictor),
           *recorded_weights = table(0.0, "recorded_weights", rows * size),
           *recorded_predictors = table(0.0, "recorded_predictors", rows * sizes.predictor);
    const std::uint64_t *sources = needed(std::uint64_t(), "sources", 3),
                        *steps = needed(std::uint64_t(), "record_steps", rows - 1);

    std::vector<Run> runs;
    for (std::size_t i = 0; i < count; ++i) {
        const auto own = [i](double* all, std::size_t each) {
            return all ? all + i * each : nullptr;
        };
        const std::uint64_t* source = sources + 3 * i;
        require(source[1] < sizes.examples / objective.examples &&
                    (!test || source[2] < test->model.sizes.examples / test->examples),
                "there is no such data set");
        runs.push_back({states + i,
                        own(weights, size),
                        own(memories, memory_size),
                        own(predictors, sizes.predictor),
                        own(settings, rule.settings.size()),
                        own(rates, layers),
                        source[0],
                        source[1],
                        source[2],
                        levels[i],
                        {steps + i * (rows - 1), rows - 1},
                        written + i * rows,
                        own(recorded_weights, rows * size),
                        own(recorded_predictors, rows * sizes.predictor)});
    }
    optimizer.rates = {{}, lanes};
    for (std::size_t l = 0, first = 0; rates && l < layers; ++l) {
        const std::size_t end = first + Layout({rule.layout.shapes[l]}).size * lanes;
        optimizer.rates.arrays.push_back({std::exchange(first, end), end, {}});
    }
    return {std::make_unique<Descent>(objective, test, optimizer, rule.settings, std::move(runs)),
            arrays};
}

// Each run pauses at its `ends`, and its step sizes are those from one of its `places` to the
// other.
void plan(Runs& self, const Counts& ends, const Array<double>& step_sizes, const Counts& places) {
    auto& runs = self.descent->runs;
    const auto sizes = span_of(self.step_sizes = step_sizes);
    require(span_of(ends).size() == runs.size() && span_of(places).size() == 2 * runs.size(),
            "the legs do not fit the runs");
    for (std::size_t i = 0; i < runs.size(); ++i) {
        const std::uint64_t first = places.data()[2 * i], last = places.data()[2 * i + 1];
        runs[i].end = std::max(ends.data()[i], runs[i].state->step);
        require(first < last && last <= sizes.size() &&
                    (last - first == 1 || last - first == runs[i].end - runs[i].state->step),
                "the step sizes do not fit the leg");
        runs[i].step_sizes = sizes.subspan(first, last - first);
    }
}

template <class Body> Array<std::int64_t> of_each_run(const Runs& self, Body body) {
    Array<std::int64_t> values(static_cast<py::ssize_t>(self.descent->runs.size()));
    std::ranges::transform(self.descent->runs, values.mutable_data(), body);
    return values;
}

} // namespace

void bind_descent(py::module_& module) {
    py::class_<SizedOptimizer>(module, "Optimizer", py::module_local())
        .def("update", &update)
        .def_property_readonly("memory_size", [](const SizedOptimizer& self) {
            return self.optimizer->memory.size() / self.runs;
        });
    module.def("optimizer", &named_optimizer);

    py::class_<Runs>(module, "Descent", py::module_local())
        .def(py::init(&start), py::keep_alive<1, 2>(), py::keep_alive<1, 3>(),
             py::keep_alive<1, 4>())
        .def("plan", &plan)
        .def("advance",
             [](Runs& self) {
                 require(self.step_sizes.size() > 0, "there is no plan");
                 const py::gil_scoped_release released;
                 return self.descent->advance();
             })
        .def_property_readonly("step", [](const Runs& self) { return self.descent->step(); })
        .def_property_readonly("log_loss",
                               [](const Runs& self) { return self.descent->log_loss(); })
        .def_property_readonly("stops",
                               [](const Runs& self) {
                                   return of_each_run(self, [](const Run& run) {
                                       return static_cast<std::int64_t>(run.stop);
                                   });
                               })
        .def_property_readonly("recorded", [](const Runs& self) {
            return of_each_run(
                self, [](const Run& run) { return static_cast<std::int64_t>(run.recorded); });
        });
}

} // namespace ibfast::bindings
