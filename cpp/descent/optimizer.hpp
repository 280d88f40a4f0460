// Update rules. Each is a file of its own, which ends by registering it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "objective/objective.hpp"

namespace ibfast {

// Why descent stopped, if it did.
enum class Stop : std::uint8_t { none, log_loss, stationary, precision, diverged };

struct Move {
    Stop stop = Stop::none;
    // The clock advances by size * exp(log_factor). For plain gradient descent, that is the step's
    // multiple of the gradient of the loss itself.
    double size = 0, log_factor = 0;
};

// One rule's own settings, as its Python class names them.
using Settings = std::map<std::string, double>;

using Shapes = std::vector<std::vector<std::size_t>>;

// The layers, which lie end to end in the weights.
struct Layout {
    explicit Layout(Shapes shapes);

    Shapes shapes;
    std::size_t size = 0;
};

class Optimizer {
  public:
    explicit Optimizer(std::size_t memory_size) : memory(memory_size) {}
    virtual ~Optimizer() = default;

    // Sets the weights of `to` and ends by evaluating it, unless the move says to stop. `step_size`
    // is the schedule's value.
    virtual Move step(Objective& objective, const Point& from, Point& to, double step_size) = 0;

    std::vector<double> memory; // the rule's own: it starts as zeros, and is saved with the run
};

// A rule that needs nothing of the objective but the gradient where it stands.
class Update : public Optimizer {
  public:
    using Optimizer::Optimizer;

    virtual Move update(const Point& from, double step_size, double* moved) = 0;

    Move step(Objective& objective, const Point& from, Point& to, double step_size) final {
        const Move move = update(from, step_size, to.weights.data());
        if (move.stop == Stop::none) {
            objective.evaluate(to);
        }
        return move;
    }
};

using OptimizerFactory = std::unique_ptr<Optimizer> (*)(const Settings&, const Layout&);

// Every rule, by name.
std::map<std::string, OptimizerFactory>& optimizers();

template <class Rule> struct Registered {
    explicit Registered(const char* name) noexcept {
        optimizers()[name] = [](const Settings& settings, const Layout& layout) {
            return std::unique_ptr<Optimizer>(std::make_unique<Rule>(settings, layout));
        };
    }
};

// An average that only fades would end among the subnormal numbers, which are very slow.
inline constexpr double faded = 1e-300;

} // namespace ibfast
