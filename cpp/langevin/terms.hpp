// The models whose losses are summed over examples. Each keeps references to its arguments.
#pragma once

#include "langevin/potential.hpp"
#include "linalg/rows.hpp"
#include "objective/loss.hpp"

namespace ibfast {

// The loss of a model's outputs.
std::shared_ptr<Terms> model_terms(Model& model, const Loss& loss);

// Minus the log density of each point, up to a constant, under equally likely Gaussians of unit
// variance. Their means are x[0], x[0] + x[1], x[0] + x[2], ..., each divided by `scale`.
std::shared_ptr<Terms> mixture_terms(const double* points, std::size_t count,
                                     std::size_t components, double scale);

// Minus the log density of each row, if the square matrix x turns it into independent logistic
// sources.
std::shared_ptr<Terms> unmixing_terms(const Rows& rows, std::size_t sources);

} // namespace ibfast
