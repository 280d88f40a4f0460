// Advances chains, block by block, over threads. The caller owns all state.
#pragma once

#include <span>

#include "langevin/interrupt.hpp"
#include "langevin/sampler.hpp"
#include "langevin/set.hpp"

namespace ibfast {

constexpr std::size_t low_dimension = 16; // up to which the chains fill the SIMD lanes

// One thread's parts. The sets may be null.
struct Walker {
    std::shared_ptr<Sampler> sampler;
    std::shared_ptr<Set> domain, target;
    double max_move;

    [[nodiscard]] Arrangement arrangement() const;
};

// Arrays with one row per chain. Steps are counted from the start of all chains, and here from 1.
struct Chains {
    static constexpr double bound = 1e30; // a chain that passes it has diverged

    double *x, *memory;
    std::int64_t* accepted;    // proposals
    std::int64_t* diverged_at; // -1 while it has not
    std::int64_t* hit_at;      // the same, for the target
    std::int64_t* divergences; // HMC's divergent trajectories

    // Draw k is the position after step first_draw + k thin.
    double* draws = nullptr;
    bool* diverging = nullptr; // whether a trajectory diverged since the draw before
    std::uint64_t draw_count = 0, first_draw = 0, thin = 1;

    // The best of the positions after the steps at which a draw would be due.
    double *best_x = nullptr, *best_value = nullptr;
};

struct Stretch {
    std::uint64_t seed, first, count;
    std::span<const double> step_sizes, temperatures; // one for each step, or one for all
};

// Takes the `live` chains through the stretch, on as many threads as there are walkers. A chain's
// result depends neither on that number nor on the other chains. If a poll or a potential
// throws, all threads stop soon, and the state is of no more use.
void advance(std::span<const Walker> walkers, const Chains& chains,
             std::span<const std::uint64_t> live, const Stretch& stretch, const Poll& poll);

} // namespace ibfast
