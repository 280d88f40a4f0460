// What settling minimises: half a penalty on the weights, plus a loss.
#pragma once

#include <memory>

#include "objective/loss.hpp"
#include "settle/minimiser.hpp"

namespace ibfast::settle {

// The sum over neurons of their weights' norm to the power p.
struct Penalty {
    std::vector<std::size_t> neurons; // of each weight, or empty for the sum of squares
    double p;
};

// Half the penalty, plus `factor` times the summed loss. It keeps references to the model and loss.
Function penalised(Model& model, const Loss& loss, double factor, Penalty penalty,
                   std::size_t threads);

// The terms of the augmented Lagrangian for margins m >= 1, with multipliers a: the sum of
// (max(a + rho (1 - m), 0)^2 - a^2) / (2 rho). The multipliers are (examples, outputs), and it
// reads them and rho anew each time.
std::unique_ptr<Loss> augmented_loss(const Targets& targets, const double* multipliers,
                                     const double* rho);

} // namespace ibfast::settle
