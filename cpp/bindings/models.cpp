// Models, and the maps from weights to predictors of the linear ones.
#include <algorithm>
#include <optional>

#include <pybind11/stl.h>

#include "bindings/descent.hpp"
#include "models/held.hpp"
#include "models/linear.hpp"
#include "models/matrices.hpp"
#include "models/product_curvature.hpp"

namespace ibfast::bindings {
namespace {

// Keeps products of sizes far from overflow.
constexpr std::size_t largest_size = std::size_t{1} << 27, deepest = 512;

// Stands in for a loss: it hands the outputs over, or hands the model given slopes.
class Exchange final : public Loss {
  public:
    Exchange(const Model& model, const double* slopes, double* outputs)
        : Loss({Targets::Kind::signs, model.sizes.examples, model.sizes.outputs}), slopes_(slopes),
          outputs_(outputs) {}

    void weigh(const Tile& tile, const Answers& /*answers*/, const double* /*shifts*/,
               bool /*valued*/, double* /*sums*/) const override {
        const std::size_t count = targets.outputs, first = tile.first * count;
        slopes_ ? transpose(tile.size, count, slopes_ + first, count, tile.values, tile.pitch)
                : transpose(count, tile.size, tile.values, tile.pitch, outputs_ + first, count);
    }

  private:
    const double* slopes_;
    double* outputs_;
};

// The outputs (examples, outputs) or, given slopes of that shape, the gradient of their product.
Array<double> apply(Model& model, const Array<double>& weights, const Array<std::int64_t>& chosen,
                    const std::optional<Array<double>>& slopes, std::size_t threads) {
    const Model::Sizes& sizes = model.sizes;
    std::vector<std::size_t> examples(span_of(chosen).begin(), span_of(chosen).end());
    const std::size_t size = examples.size();
    require(size > 0 && std::ranges::max(examples) < sizes.examples, "there is no such example");
    require(sizes.runs == 1, "the model holds several runs");
    examples.resize(size + Tile::padding);
    const Batch batch(examples.data(), size);
    Array<double> result =
        slopes ? Array<double>(weights.size()) : Array<double>({size, sizes.outputs});
    const double *at = sized(weights, sizes.weights),
                 *given = slopes ? sized(*slopes, size * sizes.outputs) : nullptr;
    double* found = result.mutable_data();
    const Exchange exchange(model, given, found);
    Loop loop(model, exchange, size, threads);
    {
        const py::gil_scoped_release released;
        loop.sum(at, batch, false, given ? found : nullptr);
    }
    return result;
}

// The most doubles that a pass over all examples holds.
double footprint(Model& model, std::size_t threads) {
    const Exchange exchange(model, nullptr, nullptr);
    return Loop(model, exchange, model.sizes.examples, threads).footprint();
}

void require_sizes(const std::vector<std::size_t>& sizes) {
    require(!sizes.empty() && sizes.size() <= deepest + 1 && std::ranges::min(sizes) > 0 &&
                std::ranges::max(sizes) <= largest_size,
            "a network has at most 512 layers, each of 1 to 2**27 units");
}

std::span<const std::int64_t> places_below(const Array<std::int64_t>& chosen, std::size_t end) {
    const auto places = span_of(chosen);
    require(!places.empty() && std::ranges::min(places) >= 0 &&
                std::cmp_less(std::ranges::max(places), end),
            "there is no such entry");
    return places;
}

void bind_matrices(py::module_& module) {
    module.def(
        "entry_model",
        [](Map& map, const Array<std::int64_t>& places) {
            return entry_model(map, places_below(places, map.predictor_size));
        },
        py::arg("map"), py::arg("places").noconvert(), py::keep_alive<0, 1>(),
        py::keep_alive<0, 2>());
    module.def("factored_entry_model", [](const Array<std::int64_t>& places,
                                          const std::vector<std::size_t>& widths,
                                          std::size_t columns) {
        require_sizes(widths);
        require(widths.size() > 1 && columns <= largest_size, "there must be two factors");
        const std::size_t size = widths[0] * (columns > 0 ? columns : widths[0]);
        return factored_entry_model(places_below(places, size), widths, columns);
    });
    module.def("gram_map", [](std::size_t size, std::size_t width) {
        require_sizes({size, width});
        return gram_map(size, width);
    });
    module.def("block_product_map", [](std::size_t depth, const std::vector<std::size_t>& sizes,
                                       const std::vector<double>& gains) {
        require(depth <= deepest && !sizes.empty() && sizes.size() == gains.size(),
                "each block needs a gain");
        require_sizes({depth, std::ranges::min(sizes), std::ranges::max(sizes)});
        return block_product_map(depth, sizes, gains);
    });
    module.def(
        "transformed_map",
        [](Map& inner, const Array<double>& matrix) {
            require(matrix.ndim() == 2 && matrix.size() > 0 &&
                        std::cmp_equal(matrix.shape(0), inner.predictor_size) &&
                        inner.weight_count % inner.predictor_size == 0,
                    "the matrix does not fit the map");
            return transformed_map(inner, matrix.data(), matrix.shape(1));
        },
        py::arg("inner"), py::arg("matrix").noconvert(), py::keep_alive<0, 1>(),
        py::keep_alive<0, 2>());
}

} // namespace

void bind_models(py::module_& module) {
    py::class_<Model>(module, "Model", py::module_local())
        .def("apply", &apply, py::arg("weights"), py::arg("examples"),
             py::arg("slopes") = py::none(), py::arg("threads") = 1)
        .def_property_readonly("runs", [](const Model& self) { return self.sizes.runs; })
        .def("footprint", &footprint);
    module.def(
        "linear_model",
        [](Map& map, const py::array& data, std::size_t outputs) -> std::unique_ptr<Model> {
            require(outputs > 0 && map.predictor_size % outputs == 0,
                    "the outputs do not fit the map");
            const std::size_t columns = map.predictor_size / outputs;
            const Rows rows = rows_of(data, columns);
            require(rows.pitch < columns + Rows::padding, "the data's rows are too long");
            return std::make_unique<LinearModel>(map, rows, outputs);
        },
        py::arg("map"), py::arg("data").noconvert(), py::arg("outputs"), py::keep_alive<0, 1>(),
        py::keep_alive<0, 2>());

    module.def(
        "linear_model_in_lanes",
        [](const Map& map, const Array<double>& data, std::size_t runs) {
            return linear_model_in_lanes(map, rows_of(data, map.predictor_size),
                                         std::max<std::size_t>(runs, 1));
        },
        py::arg("map"), py::arg("data").noconvert(), py::arg("runs"), py::keep_alive<0, 2>());
    module.def(
        "held_model",
        [](Model& inner, const Array<double>& weights,
           const Array<std::int64_t>& free) -> std::unique_ptr<Model> {
            sized(weights, inner.sizes.weights);
            const auto places = places_below(free, inner.sizes.weights);
            return std::make_unique<HeldModel>(
                inner, values_of(weights), std::vector<std::size_t>(places.begin(), places.end()));
        },
        py::keep_alive<0, 1>());

    py::class_<Map>(module, "Map", py::module_local())
        .def_property_readonly(
            "has_lanes", [](const Map& map) { return map.in_lanes(Tile::padding) != nullptr; })
        .def("predict",
             [](Map& map, const Array<double>& weights) {
                 Array<double> predictor(static_cast<py::ssize_t>(map.predictor_size));
                 map.predict(sized(weights, map.weight_count), predictor.mutable_data());
                 return predictor;
             })
        .def("pull_back",
             [](Map& map, const Array<double>& weights, const Array<double>& upstream) {
                 Array<double> gradient(static_cast<py::ssize_t>(map.weight_count));
                 map.prepare(sized(weights, map.weight_count));
                 map.pull_back(weights.data(), sized(upstream, map.predictor_size),
                               gradient.mutable_data());
                 return gradient;
             })
        .def("push_forward", [](Map& map, const Array<double>& weights, const Array<double>& move) {
            Array<double> change(static_cast<py::ssize_t>(map.predictor_size));
            map.prepare(sized(weights, map.weight_count));
            map.push_forward(weights.data(), sized(move, map.weight_count), change.mutable_data());
            return change;
        });

    bind_matrices(module);

    py::class_<ProductCurvature>(module, "ProductCurvature", py::module_local())
        .def(py::init(
            [](std::size_t pairs, const Array<double>& weights, const Array<double>& upstream) {
                const auto size = static_cast<std::size_t>(upstream.size());
                require(size > 0 && pairs <= size / 2, "the pairs do not fit the predictor");
                const std::size_t depth = static_cast<std::size_t>(weights.size()) / size;
                require(depth > 0 && depth <= deepest, "a network has 1 to 512 layers");
                return ProductCurvature(depth, pairs, size, sized(weights, depth * size),
                                        upstream.data());
            }))
        .def_property_readonly("negatives", &ProductCurvature::negatives)
        .def("solve", [](const ProductCurvature& curvature, const Array<double>& values) {
            Array<double> result = copy(sized(values, curvature.size()), curvature.size());
            curvature.solve(result.mutable_data());
            return result;
        });

    module.def("fully_connected_map",
               [](const std::vector<std::size_t>& widths, std::size_t outputs) {
                   require_sizes(widths);
                   require_sizes({outputs});
                   return fully_connected_map(widths, outputs);
               });
    module.def("tied_map", [](std::size_t depth, std::size_t size) {
        require(depth > 0 && depth <= deepest && size > 0 && size <= largest_size,
                "a network has at most 512 layers, each of 1 to 2**27 units");
        return tied_map(depth, size);
    });
    module.def("product_map", [](std::size_t depth, std::size_t pairs, std::size_t reals) {
        require(depth > 0 && depth <= deepest && pairs + reals > 0 &&
                    std::max(pairs, reals) <= largest_size,
                "a network has at most 512 layers, each of 1 to 2**27 units");
        return product_map(depth, pairs, reals);
    });
    module.def("convolutional_map", [](std::array<std::size_t, 2> signal,
                                       std::array<std::size_t, 2> taps,
                                       const std::vector<std::size_t>& channels, bool circular) {
        require(!channels.empty() && channels.size() <= deepest && std::ranges::min(channels) > 0 &&
                    std::min({signal[0], signal[1], taps[0], taps[1]}) > 0,
                "a network has at most 512 layers, none of them empty");
        const auto widest = static_cast<double>(std::ranges::max(channels));
        require(widest * widest * (double(signal[0]) + double(taps[0])) *
                        (double(signal[1]) + double(taps[1])) <
                    0x1p40,
                "the network is too large");
        return convolutional_map({{signal[0], signal[1]}, {taps[0], taps[1]}, channels, circular});
    });
    module.def(
        "side_by_side",
        [](Map& left, Map& right, std::size_t outputs) {
            require(outputs > 0 &&
                        left.predictor_size % outputs + right.predictor_size % outputs == 0,
                    "the outputs do not fit the maps");
            return side_by_side(left, right, outputs);
        },
        py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
    module.def(
        "branches",
        [](const py::tuple& given, std::size_t last) {
            const auto maps = py::cast<std::vector<Map*>>(given);
            const auto fits = [&](const Map* map) {
                return map && map->weight_count == maps.front()->weight_count &&
                       map->predictor_size == maps.front()->predictor_size &&
                       last <= map->weight_count;
            };
            require(!maps.empty() && std::ranges::all_of(maps, fits), "the maps must be equal");
            return branches(maps, last);
        },
        py::keep_alive<0, 1>());
}

} // namespace ibfast::bindings
