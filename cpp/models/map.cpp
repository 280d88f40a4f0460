#include "models/map.hpp"

#include <algorithm>

#include "linalg/dense.hpp"

namespace ibfast {

void Map::push_forward(const double* weights, const double* move, double* change) {
    const double length = norm(move, weight_count), reach = norm(weights, weight_count);
    if (length == 0) {
        std::fill_n(change, predictor_size, 0);
        return;
    }
    const double step = 4e-6 * (reach > 0 ? reach : 1) / length;
    std::vector<double> moved(weight_count), behind(predictor_size);
    add_scaled(weights, -step, move, moved.data(), weight_count);
    predict(moved.data(), behind.data());
    add_scaled(weights, step, move, moved.data(), weight_count);
    predict(moved.data(), change);
    add_scaled(change, -1, behind.data(), change, predictor_size);
    scale(0.5 / step, change, change, predictor_size);
}

} // namespace ibfast
