// Products with the whole data matrix.
#include <algorithm>
#include <vector>

#include "bindings/bindings.hpp"
#include "linalg/zonotope.hpp"
#include "runtime/buffer.hpp"

namespace ibfast::bindings {
namespace {

Array<double> margins(const Array<double>& data, const Array<double>& vector, std::size_t threads) {
    const auto size = static_cast<std::size_t>(vector.size());
    const Rows rows = rows_of(data, size);
    const Buffer<double> padded(rows.pitch);
    std::copy_n(vector.data(), size, padded.data());
    Array<double> result(data.shape(0));
    double* values = result.mutable_data();
    {
        const py::gil_scoped_release released;
        rows.all_margins(padded.data(), values, threads);
    }
    return result;
}

// Rows of weight zero are not read.
Array<double> combine(const Array<double>& data, const Array<double>& weights) {
    const Rows rows = rows_of(data, 0);
    const double* all = sized(weights, rows.count);
    std::vector<std::size_t> chosen;
    std::vector<double> factors;
    for (std::size_t row = 0; row < rows.count; ++row) {
        if (all[row] != 0) {
            chosen.push_back(row);
            factors.push_back(all[row]);
        }
    }
    const Buffer<double> sum(rows.pitch);
    {
        const py::gil_scoped_release released;
        rows.combine(chosen.data(), factors.data(), chosen.size(), 1, sum.data());
    }
    return copy(sum.data(), rows.pitch);
}

Array<double> zonotope_shares(const Array<double>& points, const Array<double>& generators) {
    require(points.ndim() == 2 && generators.ndim() == 2 && points.shape(1) > 0 &&
                points.shape(1) == generators.shape(1),
            "the points do not fit the generators");
    Array<double> result({points.shape(0), generators.shape(0)});
    double* shares = result.mutable_data();
    const auto size = static_cast<std::size_t>(points.shape(1));
    {
        const py::gil_scoped_release released;
        nearest_in_zonotope(span_of(points), span_of(generators), size, shares);
    }
    return result;
}

} // namespace

void bind_rows(py::module_& module) {
    module.def("margins", &margins);
    module.def("combine", &combine);
    module.def("zonotope_shares", &zonotope_shares);
}

} // namespace ibfast::bindings
