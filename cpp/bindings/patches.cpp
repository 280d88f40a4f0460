// Patch features, and products with them.
#include <algorithm>
#include <array>
#include <string>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "patches/features.hpp"
#include "patches/products.hpp"

namespace ibfast::bindings {
namespace {

using Pair = std::array<std::size_t, 2>;
constexpr std::size_t largest = std::size_t{1} << 24; // keeps products of sizes from overflow

Extent extent_of(Pair pair, std::size_t least) {
    require(std::ranges::min(pair) >= least && std::ranges::max(pair) <= largest,
            "a size is out of range");
    return {pair[0], pair[1]};
}

Sliding sliding_over(Extent grid, Pair size, Pair stride, Pair padding) {
    const Sliding window{extent_of(size, 1), extent_of(stride, 1), extent_of(padding, 0)};
    require(size[0] <= grid.rows + 2 * padding[0] && size[1] <= grid.columns + 2 * padding[1],
            "a window does not fit");
    return window;
}

std::size_t count_images(const Patches& patches, const Array<float>& pixels) {
    require(pixels.ndim() > 0 &&
                static_cast<std::size_t>(pixels.size()) == pixels.shape(0) * patches.image_size(),
            "the images have the wrong shape");
    return pixels.shape(0);
}

// The patches at these indices, which count through the positions of one image after another.
Array<float> extract(const Patches& patches, const Array<float>& pixels,
                     const Array<std::uint64_t>& chosen) {
    const Extent grid = patches.positions();
    const std::size_t total = count_images(patches, pixels) * grid.size();
    Array<float> result({static_cast<std::size_t>(chosen.size()), patches.size()});
    float* out = result.mutable_data();
    for (const std::uint64_t index : span_of(chosen)) {
        require(index < total, "a patch is out of range");
        const std::size_t at = index % grid.size();
        patches.extract(pixels.data() + index / grid.size() * patches.image_size(),
                        at / grid.columns, at % grid.columns, out);
        out += patches.size();
    }
    return result;
}

// `window` and `regions` each hold a size and a stride.
std::unique_ptr<Features> make_features(const Patches& patches, std::array<Pair, 2> window,
                                        std::array<Pair, 2> regions, std::size_t views,
                                        const Array<float>& weights, const std::string& kernel) {
    const Activation kind = kernel == "linear" ? Activation::linear
                            : kernel == "rbf"  ? Activation::waves
                                               : Activation::ramps;
    require(weights.ndim() == 2 &&
                static_cast<std::size_t>(weights.shape(0)) == patches.size() + 1 &&
                weights.size() > 0 &&
                weights.shape(1) * (kind == Activation::linear ? 1 : 2) % Features::padding == 0,
            "the weights have the wrong shape");
    require(views > 0, "an example needs a view");
    const Sliding fine = sliding_over(patches.positions(), window[0], window[1], {0, 0});
    const Sliding coarse =
        sliding_over(fine.positions(patches.positions()), regions[0], regions[1], {0, 0});
    return std::make_unique<Features>(patches, Pooling{fine, coarse, views}, weights.data(),
                                      weights.shape(1), kind);
}

template <class Stored>
py::tuple compute(const Features& features, const Array<float>& pixels, Array<Stored>& out,
                  std::size_t threads) {
    const std::size_t count = count_images(features.patches, pixels) / features.pooling.views;
    require(static_cast<std::size_t>(out.size()) == count * features.per_image(),
            "out has the wrong size");
    Array<double> units(static_cast<py::ssize_t>(count)), squares(units.size());
    Stored* values = out.mutable_data();
    double *for_units = units.mutable_data(), *for_squares = squares.mutable_data();
    {
        const py::gil_scoped_release released;
        features.compute(pixels.data(), count, values, for_units, for_squares, threads);
    }
    return py::make_tuple(units, squares);
}

template <class Stored, class T>
FeatureRows<Stored> rows_for(const Array<Stored>& rows, const Array<T>& vectors) {
    require(rows.ndim() == 2 && vectors.ndim() == 2 && vectors.size() > 0 &&
                rows.shape(1) == vectors.shape(1) && rows.shape(1) % Features::padding == 0,
            "the features and the vectors do not fit");
    return {rows.data(), static_cast<std::size_t>(rows.shape(0)),
            static_cast<std::size_t>(rows.shape(1))};
}

template <class Stored, class T> void bind_products(py::module_& module) {
    module.def(
        "score_rows",
        [](const Array<Stored>& values, const Array<T>& weights, std::size_t threads) {
            const auto rows = rows_for(values, weights);
            Array<double> scores({values.shape(0), weights.shape(0)});
            double* out = scores.mutable_data();
            {
                const py::gil_scoped_release released;
                score_rows(rows, weights.data(), weights.shape(0), out, threads);
            }
            return scores;
        },
        py::arg("rows").noconvert(), py::arg("weights").noconvert(), py::arg("threads"));
    module.def(
        "add_rows",
        [](const Array<Stored>& values, const Array<T>& factors, Array<T>& sums,
           std::size_t threads) {
            const auto rows = rows_for(values, sums);
            require(factors.size() == values.shape(0) * sums.shape(0), "the factors do not fit");
            T* out = sums.mutable_data();
            const py::gil_scoped_release released;
            add_rows(rows, factors.data(), sums.shape(0), out, threads);
        },
        py::arg("rows").noconvert(), py::arg("factors").noconvert(), py::arg("sums").noconvert(),
        py::arg("threads"));
}

} // namespace

void bind_patches(py::module_& module) {
    py::class_<Patches>(module, "Patches", py::module_local())
        .def(py::init([](Pair image, std::size_t channels, Pair size, Pair stride, Pair padding,
                         bool normalize) {
            const Extent grid = extent_of(image, 1);
            const Sliding window = sliding_over(grid, size, stride, padding);
            require(channels > 0 &&
                        double(channels) * double(grid.size() + window.size.size()) < 0x1p36,
                    "the images are too large");
            return Patches{grid, channels, window, normalize};
        }))
        .def("extract", &extract);
    py::class_<Features>(module, "Features", py::module_local())
        .def(py::init(&make_features))
        .def("compute", &compute<float>, py::arg("images"), py::arg("out").noconvert(),
             py::arg("threads"))
        .def("compute", &compute<std::int16_t>, py::arg("images"), py::arg("out").noconvert(),
             py::arg("threads"));
    bind_products<float, double>(module);
    bind_products<std::int16_t, float>(module);
}

} // namespace ibfast::bindings
