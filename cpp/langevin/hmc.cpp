// Hamiltonian Monte Carlo: a step is one leapfrog path from a fresh momentum, and a Metropolis
// test. Each chain keeps its own settings in its memory, so that it can tune them by itself.
#include <algorithm>
#include <cmath>
#include <vector>

#include "langevin/chains.hpp"
#include "langevin/noise.hpp"
#include "langevin/sampler.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

// The first coordinate of each of these arrays of the memory. langevin/_hmc.py has the same list.
enum Setting : std::uint8_t {
    step_factor, // multiplies the step size
    duration,    // of an average path
    leaps,       // if not 0, the duration is so many step sizes instead
    shortening,  // multiplies the duration, so that paths end inside the domain
    age,         // of the tuning, which slows as it grows; 0 stops it
    root,        // of the metric, from here on: its diagonal, or one array for each column
};

// Tuning aims at these shares of paths that pass the test, and that end inside the domain.
constexpr double wanted_acceptance = 0.85, wanted_inside = 0.4;
// A young chain has no metric yet and would spend long paths in vain, so its limit starts low.
constexpr double first_most_leaps = 16, most_leaps = 1024;
// One path in so many takes smaller steps, which get into places that are stiffer than most.
constexpr double careful_every = 6;

class Hmc final : public Sampler {
  public:
    Hmc(std::shared_ptr<Potential> function, bool dense)
        : Sampler(std::move(function)), dense_(dense) {}

    [[nodiscard]] std::size_t memory() const override {
        return root + (dense_ ? potential->dim : 1);
    }

    void start(const Block& block, const Positions& positions) override {
        for (auto* array : {&gradient_, &new_gradient_, &momenta_, &spare_}) {
            array->resize(block.values());
        }
        for (auto* array : {&values_, &new_values_, &sizes_, &left_, &costs_, &uniforms_}) {
            array->resize(block.size + Block::padding);
        }
        potential->evaluate(block, positions.x, values_.data(), gradient_.data());
        // Where there is no density or no gradient there is no path, and a NaN stops the chain.
        block.for_each([&](auto c, auto, auto at) {
            values_[c] = std::isfinite(gradient_[at]) && values_[c] < HUGE_VAL ? values_[c] : NAN;
        });
    }

    void propose(const Block& block, Step step, const Positions& positions) override {
        plan(block, step, positions.memory);
        fill_normals(block, momenta_.data());
        scale(std::sqrt(step.temperature), momenta_.data(), momenta_.data(), block.values());
        std::ranges::fill(costs_, 0);
        add_kinetic_energy(block, -1);
        follow_path(block, positions);
        add_kinetic_energy(block, 1);
        for (std::size_t c = 0; c < block.size; ++c) {
            costs_[c] = (costs_[c] + (new_values_[c] - values_[c])) / step.temperature;
            if (std::isnan(values_[c])) {
                positions.proposal[block.at(c, 0)] = NAN;
            }
        }
    }

    void review(const Block& block, Step step, const Positions& positions,
                Flag* accepted) override {
        fill_uniforms(block, Stream::acceptance, uniforms_.data());
        for (std::size_t c = 0; c < block.size; ++c) {
            const double chance = std::isfinite(costs_[c]) ? std::exp(-std::max(costs_[c], 0.)) : 0;
            tune({positions.memory + block.at(c, 0), block.values()}, step, chance, accepted[c]);
            accepted[c] &= Flag(uniforms_[c] < chance);
            values_[c] = accepted[c] ? new_values_[c] : values_[c];
        }
        block.for_each([=, g = gradient_.data(), next = new_gradient_.data()](
                           auto c, auto, auto at) { g[at] = accepted[c] ? next[at] : g[at]; });
    }

  private:
    struct Settings {
        double* first;
        std::size_t stride;

        double& operator[](Setting setting) const { return first[setting * stride]; }
    };

    // Each chain's step size and number of leaps. A random duration avoids periodic orbits.
    void plan(const Block& block, Step step, double* memory) {
        fill_uniforms(block, Stream::path, uniforms_.data());
        const double limit = std::min(first_most_leaps + std::pow(block.step, 2) / 4, most_leaps);
        for (std::size_t c = 0; c < block.size; ++c) {
            const Settings own{memory + block.at(c, 0), block.values()};
            const double size = step.size * own[step_factor];
            const double mean =
                own[leaps] > 0 ? own[leaps] * size : std::min(own[duration], limit * size);
            const double time = mean * own[shortening] * (0.5 + uniforms_[c]);
            const double fresh = std::fmod(uniforms_[c] * 0x1p24, 1); // from the low bits
            left_[c] = size > 0 ? std::ceil(time / size) : 1;
            sizes_[c] = time / left_[c] * std::min(careful_every * fresh, 1.);
        }
    }

    // A chain whose path has ended waits for the others with a step size of 0.
    void follow_path(const Block& block, const Positions& positions) {
        const double *roots = positions.memory + root * block.values(), *h = sizes_.data();
        double *x = positions.proposal, *p = momenta_.data(), *spare = spare_.data();
        const auto kick = [&] {
            block.for_each([=](auto c, auto, auto at) { p[at] -= 0.5 * h[c] * spare[at]; });
        };
        std::copy_n(positions.x, block.values(), x);
        whiten(block, roots, gradient_.data(), spare);
        for (bool last = false; !last;) {
            kick();
            colour(block, roots, p, spare);
            Flag wild = 0;
            block.for_each([=, &wild](auto c, auto, auto at) {
                x[at] += h[c] * spare[at];
                wild |= Flag(!(std::abs(x[at]) <= Chains::bound));
            });
            if (wild) {
                abandon_wild_paths(block, positions);
            }
            last = std::ranges::max(std::span(left_).first(block.size)) <= 1;
            potential->evaluate(block, x, last ? new_values_.data() : nullptr,
                                new_gradient_.data());
            whiten(block, roots, new_gradient_.data(), spare);
            kick();
            for (std::size_t c = 0; c < block.size; ++c) {
                sizes_[c] = --left_[c] > 0 ? sizes_[c] : 0;
            }
        }
    }

    // A path that blows up is only a bad proposal: its chain stays where it was.
    void abandon_wild_paths(const Block& block, const Positions& positions) {
        block.for_each([&](auto c, auto, auto at) {
            if (!(std::abs(positions.proposal[at]) <= Chains::bound)) {
                costs_[c] = NAN;
                sizes_[c] = left_[c] = 0;
            }
        });
        block.for_each([&](auto c, auto, auto at) {
            positions.proposal[at] =
                std::isnan(costs_[c]) ? positions.x[at] : positions.proposal[at];
        });
    }

    void add_kinetic_energy(const Block& block, double sign) {
        block.for_each([=, costs = costs_.data(), p = momenta_.data()](auto c, auto, auto at) {
            costs[c] += 0.5 * sign * p[at] * p[at];
        });
    }

    // out = root in
    void colour(const Block& block, const double* roots, const double* in, double* out) const {
        if (!dense_) {
            std::transform(in, in + block.values(), roots, out, std::multiplies<>());
            return;
        }
        std::fill_n(out, block.values(), 0);
        for (std::size_t j = 0; j < block.dim; ++j, roots += block.values()) {
            block.for_each(
                [=](auto c, auto, auto at) { out[at] += roots[at] * in[block.at(c, j)]; });
        }
    }

    // out = root' in
    void whiten(const Block& block, const double* roots, const double* in, double* out) const {
        if (!dense_) {
            colour(block, roots, in, out);
            return;
        }
        std::fill_n(out, block.values(), 0);
        for (std::size_t j = 0; j < block.dim; ++j, roots += block.values()) {
            if (block.chain_stride == 1) {
                block.for_each(
                    [=](auto c, auto, auto at) { out[block.at(c, j)] += roots[at] * in[at]; });
                continue;
            }
            for (std::size_t first = 0; first < block.values(); first += block.dim) {
                out[first + j] = dot(roots + first, in + first, block.dim);
            }
        }
    }

    // Robbins and Monro's rule, in logarithms. Paths that surely pass or surely fail show that the
    // step is still far off, so they hardly slow it.
    static void tune(Settings own, Step step, double chance, Flag inside) {
        if (own[age] == 0) {
            return;
        }
        const double gain = 2 * std::pow(own[age], -0.75);
        own[age] += chance > 1e-3 && chance < 1 - 1e-3 ? 1 : 0.2;
        own[step_factor] *= std::exp(gain * (chance - wanted_acceptance));
        if (own[leaps] == 0) { // a step beyond the longest path changes nothing
            own[step_factor] = std::min(own[step_factor], 1.5 * own[duration] / step.size);
        }
        if (inside || chance > 1e-3) { // a path that went wrong says nothing about the domain
            const double change = std::exp(gain * (double(inside) - wanted_inside));
            own[shortening] = std::min(own[shortening] * change, 1.);
        }
    }

    bool dense_;
    std::vector<double> gradient_, new_gradient_, momenta_, spare_;             // like x
    std::vector<double> values_, new_values_, sizes_, left_, costs_, uniforms_; // for each chain
};

} // namespace

std::shared_ptr<Sampler> hmc(std::shared_ptr<Potential> potential, bool dense) {
    return std::make_shared<Hmc>(std::move(potential), dense);
}

} // namespace ibfast
