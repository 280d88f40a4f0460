#include "descent/optimizer.hpp"

namespace ibfast {

std::map<std::string, OptimizerFactory>& optimizers() {
    static std::map<std::string, OptimizerFactory> known;
    return known;
}

} // namespace ibfast
