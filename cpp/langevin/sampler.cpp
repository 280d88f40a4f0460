#include "langevin/sampler.hpp"

#include <bit>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "langevin/matrix.hpp"
#include "langevin/noise.hpp"
#include "runtime/buffer.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

// Every rule works in the coordinates in which the preconditioner is the identity.
class Preconditioned : public Sampler {
  public:
    Preconditioned(std::shared_ptr<Potential> function, const SamplerOptions& options)
        : Sampler(std::move(function)), adaptive_(options.adaptive) {
        if (!options.root.empty()) {
            root_.emplace(potential->dim, options.root);
            transposed_ = root_->transposed();
        }
    }

    [[nodiscard]] std::size_t memory() const override { return adaptive_ ? 2 : 0; }

    void start(const Block& block, const Positions& /*positions*/) override {
        if (noise.size() < block.values()) {
            for (Buffer<double>* buffer : {&noise, &slopes, &spare_}) {
                *buffer = Buffer<double>(block.values());
            }
        }
    }

  protected:
    // The whitened gradient at x. An adaptive preconditioner learns from it.
    void measure(const Block& block, const double* x, double* memory, double* values, double* out) {
        potential->evaluate(block, x, values, transposed_ ? spare_.data() : out);
        if (transposed_) {
            transposed_->apply(block, spare_.data(), out);
        } else if (adaptive_) {
            adapt(block, memory, out);
        }
    }

    // The mean square starts at 1, and forgets at a rate that fades. The preconditioner takes it up
    // only twice per doubling of the step number: one that followed the position would bias it.
    void adapt(const Block& block, double* memory, double* gradient) {
        const std::size_t size = block.values();
        const double rate = 10 / (static_cast<double>(block.step) + 20);
        const bool due = int(std::bit_width(block.step)) - std::countr_zero(block.step) <= 2;
        double *squares = memory, *roots = memory + size;
        for (std::size_t i = 0; i < size; ++i) {
            const bool fresh = roots[i] == 0;
            const double before = fresh ? 1 : squares[i];
            squares[i] = before + rate * (gradient[i] * gradient[i] - before);
            if (due || fresh) {
                roots[i] = 1 / std::sqrt(std::sqrt(squares[i]) + 1e-8);
            }
            gradient[i] *= spare_[i] = roots[i];
        }
    }

    // Proposes x plus the move whose whitened form at each position is move(position).
    template <class Move>
    IBFAST_INLINE void go(const Block& block, const Positions& positions, Move move) {
        const std::size_t size = block.values();
        const double* x = positions.x;
        double *proposal = positions.proposal, *spare = spare_.data();
        const auto each = [=](auto body) IBFAST_FORCED {
            for (std::size_t i = 0; i < size; ++i) {
                body(i);
            }
        };
        if (root_) {
            each([=](auto i) { spare[i] = move(i); });
            root_->apply(block, spare, proposal);
            each([=](auto i) { proposal[i] += x[i]; });
        } else if (adaptive_) {
            each([=](auto i) { proposal[i] = x[i] + spare[i] * move(i); });
        } else {
            each([=](auto i) { proposal[i] = x[i] + move(i); });
        }
    }

    void draw(const Block& block, Step step) const {
        if (step.temperature > 0) {
            fill_normals(block, noise.data());
        }
    }

    void langevin_move(const Block& block, Step step, const Positions& positions) {
        draw(block, step);
        const double spread = std::sqrt(2 * step.size * step.temperature), rate = step.size;
        go(block, positions, [=, xi = noise.data(), g = slopes.data()](auto i) {
            return spread * xi[i] - rate * g[i];
        });
    }

    Buffer<double> noise, slopes;

  private:
    bool adaptive_;
    std::optional<Matrix> root_, transposed_;
    Buffer<double> spare_;
};

class Sgld final : public Preconditioned {
    using Preconditioned::Preconditioned;

    void propose(const Block& block, Step step, const Positions& positions) override {
        measure(block, positions.x, positions.memory, nullptr, slopes.data());
        langevin_move(block, step, positions);
    }
};

// A kick, half a drift, friction with noise, and half a drift (Leimkuhler and Matthews, 2013). With
// exact gradients, a Gaussian's positions have no bias at any stable step.
class Sghmc final : public Preconditioned {
  public:
    Sghmc(std::shared_ptr<Potential> function, const SamplerOptions& options)
        : Preconditioned(std::move(function), options), friction_(options.friction) {}

    [[nodiscard]] std::size_t memory() const override { return Preconditioned::memory() + 1; }

    void propose(const Block& block, Step step, const Positions& positions) override {
        measure(block, positions.x, positions.memory + block.values(), nullptr, slopes.data());
        draw(block, step);
        const double h = step.size, kept = std::exp(-friction_ * h);
        const double spread = std::sqrt(-step.temperature * std::expm1(-2 * friction_ * h));
        go(block, positions,
           [=, p = positions.memory, xi = noise.data(), g = slopes.data()](auto i) {
               const double kicked = p[i] - h * g[i];
               p[i] = kept * kicked + spread * xi[i];
               return 0.5 * h * (kicked + p[i]);
           });
    }

    // A chain that stays put turns round, as it would at a wall.
    void review(const Block& block, Step /*step*/, const Positions& positions,
                Flag* accepted) override {
        block.for_each([=, p = positions.memory](auto c, auto, auto at) {
            p[at] = accepted[c] ? p[at] : -p[at];
        });
    }

  private:
    double friction_;
};

class Mala final : public Preconditioned {
    using Preconditioned::Preconditioned;

    void start(const Block& block, const Positions& positions) override {
        Preconditioned::start(block, positions);
        new_slopes_.resize(block.values());
        for (std::vector<double>* vector : {&values_, &new_values_, &costs_}) {
            vector->resize(block.size + Block::padding, 1);
        }
        measure(block, positions.x, nullptr, values_.data(), slopes.data());
        // Where the density is zero or undefined there is no ratio to test, and a NaN stops the
        // chain.
        for (std::size_t c = 0; c < block.size; ++c) {
            if (!(values_[c] < HUGE_VAL)) {
                slopes[block.at(c, 0)] = NAN;
            }
        }
    }

    void propose(const Block& block, Step step, const Positions& positions) override {
        langevin_move(block, step, positions);
    }

    // The way back needs the noise step (g + g') - spread xi, in place of spread xi. All terms of
    // the log ratio are multiplied by the temperature.
    void review(const Block& block, Step step, const Positions& positions,
                Flag* accepted) override {
        double *g = slopes.data(), *next = new_slopes_.data(), *costs = costs_.data();
        measure(block, positions.proposal, nullptr, new_values_.data(), next);
        fill_uniforms(block, Stream::acceptance, costs);
        for (std::size_t c = 0; c < block.size; c += lanes<double>) {
            store(costs + c, step.temperature * log(load(costs + c)) +
                                 (load(&new_values_[c]) - load(&values_[c])));
        }
        const double spread = std::sqrt(2 * step.size * step.temperature), rate = step.size;
        block.for_each([=, xi = noise.data()](auto c, auto, auto at) {
            const double both = g[at] + next[at];
            costs[c] += 0.25 * both * (rate * both - 2 * spread * xi[at]);
        });
        for (std::size_t c = 0, size = block.size; c < size; ++c) {
            accepted[c] &= Flag(costs[c] <= 0);
            values_[c] = accepted[c] ? new_values_[c] : values_[c];
        }
        block.for_each([=](auto c, auto, auto at) { g[at] = accepted[c] ? next[at] : g[at]; });
    }

    std::vector<double> new_slopes_, values_, new_values_, costs_;
};

} // namespace

std::shared_ptr<Sampler> sampler_named(std::string_view name, std::shared_ptr<Potential> potential,
                                       const SamplerOptions& options) {
    if (name == "SGLD") {
        return std::make_shared<Sgld>(std::move(potential), options);
    }
    if (name == "SGHMC") {
        return std::make_shared<Sghmc>(std::move(potential), options);
    }
    if (name == "MALA" && !options.adaptive) {
        return std::make_shared<Mala>(std::move(potential), options);
    }
    if (name == "HMC") {
        return hmc(std::move(potential), options);
    }
    throw std::invalid_argument("unknown sampler");
}

} // namespace ibfast
