#include "descent/optimizer.hpp"

#include <stdexcept>
#include <string_view>

namespace ibfast {

std::unique_ptr<Optimizer> make_optimizer(const Rule& rule, std::size_t weight_count) {
    const std::pair<std::string_view, decltype(&adam)> rules[] = {
        {"fixed", fixed_descent},
        {"automatic", automatic_descent},
        {"steepest", steepest_descent},
        {"adam", adam},
    };
    for (const auto& [name, make] : rules) {
        if (rule.name == name) {
            return make(rule, weight_count);
        }
    }
    throw std::invalid_argument("unknown optimizer");
}

} // namespace ibfast
