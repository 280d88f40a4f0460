// Products with the whole data matrix.
#include <algorithm>
#include <vector>

#include "bindings/bindings.hpp"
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

} // namespace

void bind_rows(py::module_& module) {
    module.def("margins", &margins);
    module.def("combine", &combine);
}

} // namespace ibfast::bindings
