// Update rules.
#pragma once

#include <cstdint>
#include <string_view>

#include "models/objective.hpp"

namespace ibfast {

// Why descent stopped, if it did.
enum class Stop : std::uint8_t { none, log_loss, stationary, precision, diverged };

struct Move {
    Stop stop = Stop::none;
    // The step was -size * exp(log_factor) times the gradient of the loss itself.
    double size = 0, log_factor = 0;
};

class Optimizer {
  public:
    virtual ~Optimizer() = default;

    // Sets and evaluates `to`, unless the move says to stop. `step_size` is the schedule's value.
    // `memory` is the rule's own, starts at 0, and is saved with the run.
    virtual Move step(Objective& objective, const Point& from, Point& to, double step_size,
                      double& memory) const = 0;
};

// Throws std::invalid_argument for an unknown name.
const Optimizer& optimizer_named(std::string_view name);

} // namespace ibfast
