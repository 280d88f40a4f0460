// Update rules for a block of chains. One keeps scratch, so it serves a single thread.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "langevin/potential.hpp"

namespace ibfast {

struct Step {
    double size, temperature;
};

// A block's arrays.
struct Positions {
    double *x, *proposal;
    double* memory; // Sampler::memory() arrays like x, which persist between calls
};

class Sampler {
  public:
    explicit Sampler(std::shared_ptr<Potential> potential) : potential(std::move(potential)) {}
    virtual ~Sampler() = default;

    [[nodiscard]] virtual std::size_t memory() const = 0;
    // Before a run of steps.
    virtual void start(const Block& block, const Positions& positions) = 0;
    virtual void propose(const Block& block, Step step, const Positions& positions) = 0;
    // Sees which proposals stand, and may refuse more. A refused one has been set back to x.
    virtual void review(const Block& /*block*/, Step /*step*/, const Positions& /*positions*/,
                        Flag* /*accepted*/) {}
    // After a review, whose trajectories diverged. Null if the rule has no trajectories.
    [[nodiscard]] virtual const Flag* divergent() const { return nullptr; }

    const std::shared_ptr<Potential> potential;
};

struct SamplerOptions {
    // The preconditioner is root root'. This holds nothing, the diagonal, or all rows.
    std::vector<double> root;
    // Instead, one over the gradient's root mean square. For HMC, whether it tunes itself.
    bool adaptive = false;
    double friction = 0;
    std::size_t metric_arrays = 1; // of HMC's own metric; see metric.hpp
};

std::shared_ptr<Sampler> hmc(std::shared_ptr<Potential> potential, const SamplerOptions& options);

// "SGLD", "SGHMC", "MALA" or "HMC". Throws std::invalid_argument for an unknown name.
std::shared_ptr<Sampler> sampler_named(std::string_view name, std::shared_ptr<Potential> potential,
                                       const SamplerOptions& options);

} // namespace ibfast
