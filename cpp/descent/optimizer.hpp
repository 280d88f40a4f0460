// Update rules.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "models/objective.hpp"

namespace ibfast {

// Why descent stopped, if it did.
enum class Stop : std::uint8_t { none, log_loss, stationary, precision, diverged };

struct Move {
    Stop stop = Stop::none;
    // The clock advances by size * exp(log_factor). For plain gradient descent, that is the step's
    // multiple of the gradient of the loss itself.
    double size = 0, log_factor = 0;
};

// Each rule reads the settings that it has.
struct Rule {
    std::string name;
    bool normalized = false;
    double momentum = 0, weight_decay = 0;
    double square_momentum = 0, eps = 0; // of Adam
    double norm = 2;                     // of steepest descent
};

class Optimizer {
  public:
    explicit Optimizer(std::size_t memory_size) : memory(memory_size) {}
    virtual ~Optimizer() = default;

    // Sets the weights of `to` and evaluates it, unless the move says to stop. `step_size` is the
    // schedule's value.
    virtual Move step(Objective& objective, const Point& from, Point& to, double step_size) = 0;

    // Whether the smallest entries of the gradient count as much as the largest.
    [[nodiscard]] virtual bool entrywise() const { return false; }

    std::vector<double> memory; // the rule's own: it starts as zeros, and is saved with the run
};

// Throws std::invalid_argument for an unknown name.
std::unique_ptr<Optimizer> make_optimizer(const Rule& rule, std::size_t weight_count);

std::unique_ptr<Optimizer> fixed_descent(const Rule& rule, std::size_t weight_count);
std::unique_ptr<Optimizer> automatic_descent(const Rule& rule, std::size_t weight_count);
std::unique_ptr<Optimizer> steepest_descent(const Rule& rule, std::size_t weight_count);
std::unique_ptr<Optimizer> adam(const Rule& rule, std::size_t weight_count);

// An average that only fades would end among the subnormal numbers, which are very slow.
inline constexpr double faded = 1e-300;

} // namespace ibfast
