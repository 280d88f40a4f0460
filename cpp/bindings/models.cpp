// Models, and the maps from weights to predictors of the linear ones.
#include <algorithm>
#include <optional>

#include <pybind11/stl.h>

#include "bindings/descent.hpp"
#include "models/linear.hpp"
#include "models/matrices.hpp"
#include "models/nonlinear.hpp"
#include "models/product_curvature.hpp"

namespace ibfast::bindings {
namespace {

// Keeps products of sizes far from overflow.
constexpr std::size_t largest_size = std::size_t{1} << 27, deepest = 512;

// The outputs (examples, outputs) or, given slopes of that shape, the gradient of their product.
Array<double> apply(Model& model, const Array<double>& weights, const Array<std::int64_t>& chosen,
                    const std::optional<Array<double>>& slopes) {
    const Model::Sizes& sizes = model.sizes;
    std::vector<std::size_t> examples(span_of(chosen).begin(), span_of(chosen).end());
    const std::size_t size = examples.size();
    require(size > 0 && std::ranges::max(examples) < sizes.examples, "there is no such example");
    examples.resize((size / Tile::padding + 1) * Tile::padding);
    const bool whole = sizes.tile == Model::Sizes::whole_batch;
    const std::size_t pitch = whole ? examples.size() : std::min(sizes.tile, examples.size());
    const Buffer<double> values(sizes.outputs * pitch), scratch(sizes.scratch * pitch);
    const Buffer<double> sum(slopes ? sizes.sum : 0);
    const double* given = slopes ? sized(*slopes, size * sizes.outputs) : nullptr;
    Array<double> result =
        slopes ? Array<double>(weights.size()) : Array<double>({size, sizes.outputs});
    model.prepare(sized(weights, sizes.weights));
    for (std::size_t first = 0; first < size; first += pitch) {
        const Tile tile{&examples[first], std::min(pitch, size - first), values.data(), pitch,
                        scratch.data()};
        model.forward(tile);
        if (given) {
            by_output(given + first * sizes.outputs, sizes.outputs, tile);
            model.accumulate(tile, first > 0 ? 1 : 0, sum.data());
        } else {
            by_example(tile.values, sizes.outputs, tile,
                       result.mutable_data() + first * sizes.outputs);
        }
    }
    if (given) {
        model.finish(weights.data(), sum.data(), result.mutable_data());
    }
    return result;
}

using Pair = std::array<std::size_t, 2>;

void require_sizes(const std::vector<std::size_t>& sizes) {
    require(!sizes.empty() && sizes.size() <= deepest + 1 && std::ranges::min(sizes) > 0 &&
                std::ranges::max(sizes) <= largest_size,
            "a network has at most 512 layers, each of 1 to 2**27 units");
}

std::unique_ptr<Model> mlp(const Array<double>& data, const std::vector<std::size_t>& widths,
                           bool square, double leak) {
    require_sizes(widths);
    require(widths.size() > 1, "a network needs a layer");
    return mlp_model(rows_of(data, widths[0]), widths, {square, leak});
}

// The extents are those of a ConvNetShape, and the counts its inputs, channels and outputs.
std::unique_ptr<Model> convnet(const Array<double>& data, const std::array<Pair, 4>& extents,
                               std::array<std::size_t, 3> counts, bool maximum, bool square,
                               double leak) {
    const auto [grid, signal, taps, window] = extents;
    const auto [inputs, channels, outputs] = counts;
    for (const std::size_t axis : {0, 1}) {
        require_sizes({grid[axis], taps[axis], window[axis], inputs, channels, outputs});
        require(std::max(taps[axis], window[axis]) <= signal[axis] && signal[axis] <= grid[axis],
                "the filters and windows must fit the signal");
    }
    require(double(grid[0]) * double(grid[1]) * double(channels) * double(inputs + outputs) <
                0x1p40,
            "the network is too large");
    const auto extent = [](Pair sizes) { return Extent{sizes[0], sizes[1]}; };
    const ConvNetShape shape{extent(grid), extent(signal), extent(taps), extent(window),
                             inputs,       channels,       outputs,      maximum};
    return convnet_model(rows_of(data, inputs * shape.grid.size()), shape, {square, leak});
}

std::unique_ptr<Model> entries(Map& map, const Array<std::int64_t>& chosen,
                               const std::vector<std::size_t>& widths) {
    const auto places = span_of(chosen);
    require(!places.empty() && std::ranges::min(places) >= 0 && map.predictor_size >> 32 == 0 &&
                std::cmp_less(std::ranges::max(places), map.predictor_size),
            "there is no such entry");
    if (!widths.empty()) {
        require_sizes(widths);
        require(map.predictor_size % widths[0] == 0 &&
                    fully_connected_map(widths, map.predictor_size / widths[0])->weight_count ==
                        map.weight_count,
                "the widths do not fit the map");
    }
    return entry_model(map, places, widths);
}

void bind_matrices(py::module_& module) {
    module.def("entry_model", &entries, py::arg("map"), py::arg("places").noconvert(),
               py::arg("widths"), py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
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
             py::arg("slopes") = py::none());
    module.def(
        "linear_model",
        [](Map& map, const Array<double>& data, std::size_t outputs) -> std::unique_ptr<Model> {
            require(outputs > 0 && map.predictor_size % outputs == 0,
                    "the outputs do not fit the map");
            const std::size_t columns = map.predictor_size / outputs;
            const Rows rows = rows_of(data, columns);
            require(rows.pitch < columns + Rows::padding, "the data's rows are too long");
            return std::make_unique<LinearModel>(map, rows, outputs);
        },
        py::arg("map"), py::arg("data").noconvert(), py::arg("outputs"), py::keep_alive<0, 1>(),
        py::keep_alive<0, 2>());

    module.def("mlp_model", &mlp, py::arg("data").noconvert(), py::arg("widths"), py::arg("square"),
               py::arg("leak"), py::keep_alive<0, 1>());
    module.def("convnet_model", &convnet, py::arg("data").noconvert(), py::arg("extents"),
               py::arg("counts"), py::arg("maximum"), py::arg("square"), py::arg("leak"),
               py::keep_alive<0, 1>());

    py::class_<Map>(module, "Map", py::module_local())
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
