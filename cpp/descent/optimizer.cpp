#include "descent/optimizer.hpp"

#include <functional>
#include <numeric>

namespace ibfast {

Layout::Layout(Shapes shapes) : shapes(std::move(shapes)) {
    for (const auto& shape : this->shapes) {
        size += std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
    }
}

std::map<std::string, OptimizerFactory>& optimizers() {
    static std::map<std::string, OptimizerFactory> known;
    return known;
}

} // namespace ibfast
