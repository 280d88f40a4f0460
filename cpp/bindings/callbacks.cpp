// A user's own network, model, loss and optimiser. The loops that call them do not hold the GIL.
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <pybind11/stl.h>

#include "bindings/descent.hpp"
#include "linalg/dense.hpp"
#include "models/map.hpp"

namespace ibfast::bindings {
namespace {

void receive(const py::object& result, double* to, std::size_t size) {
    const auto array = py::cast<Array<double>>(result);
    std::copy_n(sized(array, size), size, to);
}

class CallbackMap final : public Map {
  public:
    CallbackMap(std::size_t weight_count, std::size_t predictor_size, py::function predict,
                py::function pull_back, py::function push_forward)
        : Map(weight_count, predictor_size), predict_(std::move(predict)),
          pull_back_(std::move(pull_back)), push_forward_(std::move(push_forward)) {}

    void predict(const double* weights, double* predictor) override {
        const py::gil_scoped_acquire held;
        receive(predict_(copy(weights, weight_count)), predictor, predictor_size);
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        const py::gil_scoped_acquire held;
        receive(pull_back_(copy(weights, weight_count), copy(upstream, predictor_size)), gradient,
                weight_count);
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        const py::gil_scoped_acquire held;
        receive(push_forward_(copy(weights, weight_count), copy(move, weight_count)), change,
                predictor_size);
    }

  private:
    py::function predict_, pull_back_, push_forward_;
};

// It gets a whole batch as one tile, so its sum is never added to.
class CallbackModel final : public Model {
  public:
    CallbackModel(std::size_t weights, std::size_t examples, std::size_t outputs,
                  py::function forward, py::function gradient)
        : Model({.weights = weights,
                 .examples = examples,
                 .outputs = outputs,
                 .sum = weights,
                 .work = weights,
                 .tile = Sizes::whole_batch,
                 .sum_is_gradient = true}),
          forward_(std::move(forward)), gradient_(std::move(gradient)) {}

    void prepare(const double* weights) override { weights_ = weights; }

    void forward(const Tile& tile) const override {
        const py::gil_scoped_acquire held;
        const py::object outputs = forward_(copy(weights_, sizes.weights), examples_of(tile));
        by_output(py::cast<Array<double>>(outputs), sizes.outputs, tile);
    }

    void accumulate(const Tile& tile, bool /*add*/, double* sum) const override {
        const py::gil_scoped_acquire held;
        receive(gradient_(copy(weights_, sizes.weights), examples_of(tile),
                          by_example(tile.values, sizes.outputs, tile)),
                sum, sizes.weights);
    }

    [[nodiscard]] bool smooth() const override { return false; }

  private:
    // All of them in order are a slice, which spares a copy of the data.
    [[nodiscard]] py::object examples_of(const Tile& tile) const {
        const Batch chosen(tile.examples, tile.size);
        if (tile.size == sizes.examples &&
            std::ranges::adjacent_find(chosen, std::greater_equal()) == chosen.end()) {
            return py::slice(py::none(), py::none(), py::none());
        }
        return Array<std::size_t>(static_cast<py::ssize_t>(tile.size), tile.examples);
    }

    py::function forward_, gradient_;
    const double* weights_ = nullptr;
};

class CallbackLoss final : public Loss {
  public:
    CallbackLoss(const Targets& targets, py::function value, py::function gradient)
        : Loss(targets), value_(std::move(value)), gradient_(std::move(gradient)) {}

    [[nodiscard]] bool smooth() const override { return false; }
    [[nodiscard]] bool whole_batch() const override { return true; }

    void weigh(const Tile& tile, const Answers& answers, const double* /*shifts*/, bool valued,
               double* sums) const override {
        const py::gil_scoped_acquire held;
        const auto call = [&](const py::function& function) {
            return py::cast<Array<double>>(
                function(by_example(tile.values, targets.outputs, tile),
                         by_example(answers.targets, targets.columns(), tile)));
        };
        if (valued) {
            const Array<double> result = call(value_);
            const double* values = sized(result, tile.size);
            for (std::size_t i = 0; i < tile.size; ++i) {
                *sums += values[i] * (answers.weights ? answers.weights[i] : 1);
            }
        }
        by_output(call(gradient_), targets.outputs, tile);
        for (std::size_t k = 0; answers.weights && k < targets.outputs; ++k) {
            double* slopes = tile.values + k * tile.pitch;
            std::transform(slopes, slopes + tile.size, answers.weights, slopes, std::multiplies());
        }
    }

  private:
    py::function value_, gradient_;
};

// Layers are split and joined here, since Python would take longer over that than over most rules.
class CallbackOptimizer final : public Update {
  public:
    // `convert` takes weights that are not a list of plain arrays of the right shapes, and returns
    // them end to end or raises.
    CallbackOptimizer(Layout layout, bool normalized, py::function update, py::function convert)
        : Update(0), layout_(std::move(layout)), normalized_(normalized),
          update_(std::move(update)), convert_(std::move(convert)) {}

    Stop update(const Point& from, Move& move, double* moved) override {
        const py::gil_scoped_acquire held;
        const double gain = normalized_ ? 1 : std::exp(from.log_loss[0]);
        const py::object weights = update_(layers(from.weights.data(), 1),
                                           layers(from.gradient.data(), gain), from.step[0]);
        if (!join(weights, moved)) {
            receive(convert_(weights), moved, layout_.size);
        }
        const bool finite = std::isfinite(norm(moved, layout_.size));
        move.log_factor[0] = normalized_ ? -from.log_loss[0] : 0;
        return finite ? Stop::none : Stop::diverged;
    }

  private:
    [[nodiscard]] py::list layers(const double* flat, double gain) const {
        py::list result;
        for (const auto& shape : layout_.shapes) {
            Array<double> layer(shape);
            scale(gain, flat, layer.mutable_data(), layer.size());
            flat += layer.size();
            result.append(layer);
        }
        return result;
    }

    bool join(const py::object& weights, double* flat) const {
        if (!py::isinstance<py::list>(weights) || py::len(weights) != layout_.shapes.size()) {
            return false;
        }
        auto shape = layout_.shapes.begin();
        for (const py::handle item : weights) {
            if (!py::type::handle_of(item).is(plain_array_) || !Array<double>::check_(item)) {
                return false;
            }
            const auto layer = py::reinterpret_borrow<Array<double>>(item);
            if (!std::ranges::equal(std::span(layer.shape(), layer.ndim()), *shape++,
                                    [](auto a, auto b) { return std::cmp_equal(a, b); })) {
                return false;
            }
            std::memcpy(flat, layer.data(), layer.nbytes());
            flat += layer.size();
        }
        return true;
    }

    Layout layout_;
    bool normalized_;
    py::function update_, convert_;
    py::object plain_array_ = py::module_::import("numpy").attr("ndarray");
};

} // namespace

void bind_callbacks(py::module_& module) {
    module.def("callback_map",
               [](std::size_t weight_count, std::size_t predictor_size, py::function predict,
                  py::function pull_back, py::function push_forward) -> std::unique_ptr<Map> {
                   return std::make_unique<CallbackMap>(weight_count, predictor_size,
                                                        std::move(predict), std::move(pull_back),
                                                        std::move(push_forward));
               });
    module.def("callback_model",
               [](std::size_t weights, std::size_t examples, std::size_t outputs,
                  py::function forward, py::function gradient) -> std::unique_ptr<Model> {
                   require(std::min({weights, examples, outputs}) > 0, "the model is empty");
                   return std::make_unique<CallbackModel>(weights, examples, outputs,
                                                          std::move(forward), std::move(gradient));
               });
    module.def(
        "callback_loss",
        [](const Targets& targets, py::function value,
           py::function gradient) -> std::unique_ptr<Loss> {
            require(targets.values != nullptr, "this loss needs its targets");
            return std::make_unique<CallbackLoss>(targets, std::move(value), std::move(gradient));
        },
        py::keep_alive<0, 1>());
    module.def("callback_optimizer", [](const Shapes& shapes, bool normalized, py::function update,
                                        py::function convert) {
        const Layout layout(shapes);
        return SizedOptimizer{std::make_unique<CallbackOptimizer>(
                                  layout, normalized, std::move(update), std::move(convert)),
                              layout, 1};
    });
}

} // namespace ibfast::bindings
