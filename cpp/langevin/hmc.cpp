// Hamiltonian Monte Carlo: a step is one leapfrog trajectory from a fresh momentum, and a
// Metropolis test. Each chain keeps its own settings in its memory, and tunes them by itself.
//
// No one step size suits both the mouth and the neck of a funnel. So a tuned chain retries an
// unstable trajectory with finer steps (delayed rejection). The test's uniform number fixes a
// ceiling on the energy, under which the target is uniform. A retry that ends under the ceiling is
// accepted only if every coarser trajectory back from its end is unstable too. Then the reverse
// move is made at the same step size, and detailed balance holds.
#include <algorithm>
#include <cmath>
#include <vector>

#include "langevin/chains.hpp"
#include "langevin/interrupt.hpp"
#include "langevin/metric.hpp"
#include "langevin/noise.hpp"
#include "langevin/sampler.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

// The first coordinate of each of these arrays of the memory. langevin/_hmc.py has the same list.
enum Setting : std::uint8_t {
    step_factor,    // multiplies the step size
    duration,       // of an average trajectory
    leapfrog_steps, // if not 0, the duration is so many step sizes instead
    shortening,     // multiplies the duration, so that trajectories end inside the domain
    age,            // of the tuning, which slows as it grows; 0 stops it
    root,           // of the metric, from here on
};

// Tuning aims at these shares of trajectories that pass the test, and that end inside the domain.
constexpr double wanted_acceptance = 0.85, wanted_inside = 0.4;
// Long trajectories are wasted on a young chain without a metric, so its limit starts low.
constexpr double first_most_steps = 16, most_leapfrog_steps = 1024;
// One trajectory in so many takes smaller steps, which get into places that are stiffer than most.
constexpr double careful_every = 6;
// Energy errors, in units of the temperature. A stable integrator stays far below the first. The
// second is Stan's, and marks a divergence.
constexpr double unstable_error = 20, divergent_error = 1000;
// Each retry divides the step size by `refinement`, and keeps the duration.
constexpr int most_retries = 2;
constexpr double refinement = 4;
// Once tuning has this age, a divergence shortens the step as much as so many more rejections.
constexpr double settled_age = 10, divergence_weight = 2;

// Where a block's trajectories stand.
struct Phase {
    double* x = nullptr;
    std::vector<double> momenta, gradient; // like x
    std::vector<double> values, kinetic;   // for each chain

    void resize(const Block& block) {
        momenta.resize(block.values());
        gradient.resize(block.values());
        values.resize(block.size + Block::padding);
        kinetic.resize(block.size);
    }

    void measure_kinetic(const Block& block) {
        std::ranges::fill(kinetic, 0);
        block.for_each([sums = kinetic.data(), p = momenta.data()](auto c, auto, auto at) {
            sums[c] += 0.5 * p[at] * p[at];
        });
    }
};

class Hmc final : public Sampler {
  public:
    Hmc(std::shared_ptr<Potential> function, const SamplerOptions& options)
        : Sampler(std::move(function)), metric_{options.metric_arrays}, retries_(options.adaptive) {
    }

    [[nodiscard]] std::size_t memory() const override { return root + metric_.arrays; }

    [[nodiscard]] const Flag* divergent() const override { return divergent_.data(); }

    void start(const Block& block, const Positions& positions) override {
        here_.resize(block);
        end_.resize(block);
        spare_.resize(block.values());
        for (auto* array : {&planned_sizes_, &planned_counts_, &sizes_, &left_, &uniforms_}) {
            array->resize(block.size + Block::padding);
        }
        for (auto* array : {&chosen_, &levels_, &irreversible_, &divergent_}) {
            array->resize(block.size);
        }
        metric_.root = positions.memory + root * block.values();
        double* values = here_.values.data();
        potential->evaluate(block, positions.x, values, here_.gradient.data());
        // Without a density or a gradient there is no trajectory, and a NaN stops the chain.
        block.for_each([&](auto c, auto, auto at) {
            values[c] = std::isfinite(here_.gradient[at]) && values[c] < HUGE_VAL ? values[c] : NAN;
        });
    }

    void propose(const Block& block, Step step, const Positions& positions) override {
        plan(block, step, positions.memory);
        temperature_ = step.temperature;
        here_.x = positions.x;
        end_.x = positions.proposal;
        fill_uniforms(block, Stream::acceptance, uniforms_.data());
        fill_normals(block, here_.momenta.data());
        scale(std::sqrt(temperature_), here_.momenta.data(), here_.momenta.data(), block.values());
        here_.measure_kinetic(block);
        std::ranges::fill(chosen_, 1);
        std::ranges::fill(irreversible_, 0);
        integrate(block, here_, end_, 1);
        if (retries_) {
            retry(block, positions.memory + age * block.values());
        }
        for (std::size_t c = 0; c < block.size; ++c) {
            if (std::isnan(here_.values[c])) {
                positions.proposal[block.at(c, 0)] = NAN;
            }
        }
    }

    void review(const Block& block, Step step, const Positions& positions,
                Flag* accepted) override {
        for (std::size_t c = 0; c < block.size; ++c) {
            const double error = energy_error(end_, c), chance = chance_of(error);
            const bool blown = blew_up(end_, c, divergent_error);
            // Outside the domain the potential need not be defined.
            divergent_[c] = Flag(blown || (accepted[c] && !std::isfinite(error)));
            tune({positions.memory + block.at(c, 0), block.values()}, step, chance, accepted[c],
                 blown);
            accepted[c] &= Flag(uniforms_[c] < chance && !irreversible_[c]);
            here_.values[c] = accepted[c] ? end_.values[c] : here_.values[c];
        }
        block.for_each([=, g = here_.gradient.data(), next = end_.gradient.data()](
                           auto c, auto, auto at) { g[at] = accepted[c] ? next[at] : g[at]; });
    }

  private:
    struct Settings {
        double* first;
        std::size_t stride;

        double& operator[](Setting setting) const { return first[setting * stride]; }
    };

    // Each chain's step size and count. A random duration avoids periodic orbits.
    void plan(const Block& block, Step step, double* memory) {
        fill_uniforms(block, Stream::trajectory, uniforms_.data());
        const double limit =
            std::min(first_most_steps + std::pow(block.step, 2) / 4, most_leapfrog_steps);
        for (std::size_t c = 0; c < block.size; ++c) {
            const Settings own{memory + block.at(c, 0), block.values()};
            const double size = step.size * own[step_factor], count = own[leapfrog_steps];
            const double mean = count > 0 ? count * size : std::min(own[duration], limit * size);
            const double time = mean * own[shortening] * (0.5 + uniforms_[c]);
            const double fresh = std::fmod(uniforms_[c] * 0x1p24, 1); // from the low bits
            planned_counts_[c] = size > 0 ? std::ceil(time / size) : 1;
            planned_sizes_[c] = time / planned_counts_[c] * std::min(careful_every * fresh, 1.);
        }
    }

    [[nodiscard]] double energy_error(const Phase& end, std::size_t c) const {
        return (end.kinetic[c] - here_.kinetic[c] + (end.values[c] - here_.values[c])) /
               temperature_;
    }

    static double chance_of(double error) {
        return std::isfinite(error) ? std::exp(-std::max(error, 0.)) : 0;
    }

    // A trajectory that meets an undefined potential at an ordinary speed has only hit a wall.
    [[nodiscard]] bool blew_up(const Phase& end, std::size_t c, double most_error) const {
        const double error = energy_error(end, c);
        const double most_kinetic = (double(potential->dim) + divergent_error) * temperature_;
        return std::isfinite(error) ? error > most_error : !(end.kinetic[c] <= most_kinetic);
    }

    // Whether it ends far above the ceiling, which is -log(uniform) above the start.
    [[nodiscard]] bool unstable(const Phase& end, std::size_t c) const {
        return blew_up(end, c, unstable_error) &&
               blew_up(end, c, unstable_error - std::log(uniforms_[c]));
    }

    // Chooses the chains that meet a condition, and says if there are any.
    template <class Condition> bool choose(Condition condition) {
        for (std::size_t c = 0; c < chosen_.size(); ++c) {
            chosen_[c] = Flag(condition(c));
        }
        return std::ranges::max(chosen_) > 0;
    }

    void retry(const Block& block, const double* ages) {
        const auto failed = [&](auto c) { return ages[block.at(c, 0)] == 0 && unstable(end_, c); };
        std::ranges::fill(levels_, 0);
        int deepest = 0;
        while (deepest < most_retries && choose(failed)) {
            integrate(block, here_, end_, std::pow(refinement, ++deepest));
            std::ranges::transform(levels_, chosen_, levels_.begin(), std::plus<>());
        }
        for (int level = 0; level < deepest; ++level) {
            if (!choose([&](auto c) {
                    return level < levels_[c] && !irreversible_[c] &&
                           uniforms_[c] < chance_of(energy_error(end_, c));
                })) {
                return;
            }
            back_.resize(block);
            back_x_.assign(here_.x, here_.x + block.values());
            back_.x = back_x_.data();
            std::ranges::fill(back_.momenta, 0);
            integrate(block, end_, back_, -std::pow(refinement, level));
            for (std::size_t c = 0; c < block.size; ++c) {
                irreversible_[c] |= Flag(chosen_[c] && !unstable(back_, c));
            }
        }
    }

    // Takes the chosen chains from `from` to `to`, in `fineness` times the planned number of
    // leapfrog steps, and backwards if that is negative. The others stay as they are in `to`: like
    // a chain whose trajectory has ended, they wait with a step size of 0.
    void integrate(const Block& block, const Phase& from, Phase& to, double fineness) {
        const double* h = sizes_.data();
        double *x = to.x, *p = to.momenta.data(), *spare = spare_.data();
        for (std::size_t c = 0; c < block.size; ++c) {
            sizes_[c] = chosen_[c] ? planned_sizes_[c] / fineness : 0;
            left_[c] = chosen_[c] ? planned_counts_[c] * std::abs(fineness) : 0;
        }
        block.for_each([=, chosen = chosen_.data(), x0 = from.x,
                        p0 = from.momenta.data()](auto c, auto, auto at) {
            x[at] = chosen[c] ? x0[at] : x[at];
            p[at] = chosen[c] ? p0[at] : p[at];
        });
        const auto kick = [&] {
            block.for_each([=](auto c, auto, auto at) { p[at] -= 0.5 * h[c] * spare[at]; });
        };
        take_slopes(block, from.gradient.data());
        for (bool last = false; !last; block.pacer->finished(1)) {
            kick();
            metric_.colour(block, p, spare);
            Flag escaped = 0;
            block.for_each([=, &escaped](auto c, auto, auto at) {
                x[at] += h[c] * spare[at];
                escaped |= Flag(!(std::abs(x[at]) <= Chains::bound));
            });
            if (escaped) {
                abandon_escaped(block, to);
            }
            last = std::ranges::max(std::span(left_).first(block.size)) <= 1;
            potential->evaluate(block, x, last ? to.values.data() : nullptr, to.gradient.data());
            take_slopes(block, to.gradient.data());
            kick();
            for (std::size_t c = 0; c < block.size; ++c) {
                sizes_[c] = --left_[c] > 0 ? sizes_[c] : 0;
            }
        }
        to.measure_kinetic(block);
        block.for_each([values = to.values.data(), g = to.gradient.data()](auto c, auto, auto at) {
            if (!std::isfinite(g[at])) [[unlikely]] {
                values[c] = NAN;
            }
        });
    }

    // Whitens the gradient into spare_. A trajectory ends where that is not finite.
    void take_slopes(const Block& block, const double* gradient) {
        double* slopes = spare_.data();
        metric_.whiten(block, gradient, slopes);
        Flag undefined = 0;
        for (std::size_t i = 0, size = block.values(); i < size; ++i) {
            undefined |= Flag(!std::isfinite(slopes[i]));
        }
        if (undefined) {
            block.for_each([&](auto c, auto, auto at) {
                if (!std::isfinite(slopes[at])) {
                    slopes[at] = sizes_[c] = left_[c] = 0;
                }
            });
        }
    }

    // A trajectory that passes the bound is only a bad proposal: its chain stays where it was.
    void abandon_escaped(const Block& block, Phase& to) {
        block.for_each([&](auto c, auto, auto at) {
            if (!(std::abs(to.x[at]) <= Chains::bound)) {
                to.momenta[block.at(c, 0)] = NAN;
                sizes_[c] = left_[c] = 0;
            }
        });
        block.for_each([&](auto c, auto, auto at) {
            to.x[at] = std::isnan(to.momenta[block.at(c, 0)]) ? here_.x[at] : to.x[at];
        });
    }

    // Robbins and Monro's rule, in logarithms. Trajectories that surely pass or surely fail show
    // that the step is still far off, so they hardly slow it.
    static void tune(Settings own, Step step, double chance, Flag inside, bool diverged) {
        if (own[age] == 0) {
            return;
        }
        const double gain = 2 * std::pow(own[age], -0.75);
        own[age] += chance > 1e-3 && chance < 1 - 1e-3 ? 1 : 0.2;
        // While the gain is large, a rejection alone cuts the step by enough.
        const double penalty = diverged && own[age] > settled_age ? divergence_weight : 0;
        own[step_factor] *= std::exp(gain * (chance - wanted_acceptance - penalty));
        if (own[leapfrog_steps] == 0) { // a step beyond the longest trajectory changes nothing
            own[step_factor] = std::min(own[step_factor], 1.5 * own[duration] / step.size);
        }
        if (inside || chance > 1e-3) { // a trajectory that went wrong says nothing about the domain
            const double change = std::exp(gain * (double(inside) - wanted_inside));
            own[shortening] = std::min(own[shortening] * change, 1.);
        }
    }

    Metric metric_;
    bool retries_;
    double temperature_ = 1;
    Phase here_, end_, back_;
    std::vector<double> back_x_, spare_; // like x
    // For each chain. Its level is the number of its retries.
    std::vector<double> planned_sizes_, planned_counts_, sizes_, left_, uniforms_;
    std::vector<Flag> chosen_, levels_, irreversible_, divergent_;
};

} // namespace

std::shared_ptr<Sampler> hmc(std::shared_ptr<Potential> potential, const SamplerOptions& options) {
    return std::make_shared<Hmc>(std::move(potential), options);
}

} // namespace ibfast
