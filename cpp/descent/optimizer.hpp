// Update rules. Each is a file of its own, which ends by registering it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "descent/rates.hpp"
#include "objective/objective.hpp"

namespace ibfast {

// Why a run stopped, if it did.
enum class Stop : std::uint8_t { none, log_loss, stationary, precision, diverged };

// One step of each run. The clock advances by size * exp(log_factor). For plain gradient descent,
// that is the step's multiple of the gradient of the loss itself.
struct Move {
    Each<double> size{}; // it comes as the schedule's value
    Each<double> log_factor{};
};

// One rule's own settings, as its Python class names them. Runs that share lanes agree on which of
// them are zero.
using Settings = std::map<std::string, Each<double>>;

using Shapes = std::vector<std::vector<std::size_t>>;

// The arrays of one run, which lie end to end in its weights.
struct Layout {
    explicit Layout(Shapes shapes);

    Shapes shapes;
    std::size_t size = 0;
};

class Optimizer {
  public:
    explicit Optimizer(std::size_t memory_size) : memory(memory_size) {}
    virtual ~Optimizer() = default;

    // Takes up new settings, once a lane has another run.
    virtual void configure(const Settings& /*settings*/) {}

    // Sets the weights of `to` and ends by evaluating it, unless it stops; only a single run can.
    // That may use up the gradient of `from`.
    virtual Stop step(Objective& objective, Point& from, Point& to, Move& move) = 0;

    Buffer<double> memory; // the rule's own: it starts as zeros, and is saved with the run
    Rates rates;
};

// A rule that needs nothing of the objective but the gradient where it stands.
class Update : public Optimizer {
  public:
    using Optimizer::Optimizer;

    virtual Stop update(const Point& from, Move& move, double* moved) = 0;

    Stop step(Objective& objective, Point& from, Point& to, Move& move) override;
};

// It returns null if the rule cannot take that many runs in lanes.
using OptimizerFactory = std::unique_ptr<Optimizer> (*)(const Settings&, const Layout&,
                                                        std::size_t runs);

// Every rule, by name.
std::map<std::string, OptimizerFactory>& optimizers();

struct Registered {
    Registered(const char* name, OptimizerFactory factory) noexcept {
        optimizers()[name] = factory;
    }
};

template <class Rule>
std::unique_ptr<Optimizer> for_one_run(const Settings& settings, const Layout& layout,
                                       std::size_t runs) {
    return runs == 1 ? std::make_unique<Rule>(settings, layout) : nullptr;
}

// An average that only fades would end among the subnormal numbers, which are very slow.
inline constexpr double faded = 1e-300;

} // namespace ibfast
