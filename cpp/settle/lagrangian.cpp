#include "settle/lagrangian.hpp"

#include <cmath>
#include <numeric>

#include "linalg/dense.hpp"
#include "objective/loop.hpp"

namespace ibfast::settle {
namespace {

class Augmented final : public Loss {
  public:
    Augmented(const Targets& targets, const double* multipliers, const double* rho)
        : Loss(targets), multipliers_(multipliers), rho_(rho) {}

    void weigh(const Tile& tile, const Answers& answers, const double* /*shifts*/, bool /*valued*/,
               double* sums) const override {
        const std::size_t outputs = targets.outputs;
        const double rho = *rho_;
        double sum = 0;
        const auto updated = [&](double multiplier, double margin) {
            const double next = std::max(multiplier + rho * (1 - margin), 0.0); // keeps a NaN
            sum += (next - multiplier) * (next + multiplier);
            return next;
        };
        for (std::size_t i = 0; i < tile.size; ++i) {
            const double *multipliers = multipliers_ + tile.examples[i] * outputs,
                         label = answers.targets[i];
            double* values = tile.values + i;
            if (outputs == 1) {
                *values = -label * updated(*multipliers, label * *values);
                continue;
            }
            const auto own = static_cast<std::size_t>(label);
            const double mine = values[own * tile.pitch];
            double total = 0;
            for (std::size_t k = 0; k < outputs; ++k) {
                double& value = values[k * tile.pitch];
                total += value = k == own ? 0 : updated(multipliers[k], mine - value);
            }
            values[own * tile.pitch] = -total;
        }
        *sums += sum / (2 * rho);
    }

  private:
    const double *multipliers_, *rho_;
};

class Penalised {
  public:
    Penalised(Model& model, const Loss& loss, double factor, Penalty penalty, std::size_t threads)
        : loop_(model, loss, model.sizes.examples, threads), size_(model.sizes.weights),
          all_(model.sizes.examples + Tile::padding), factor_(factor), penalty_(std::move(penalty)),
          squares_(penalty_.neurons.empty() ? 0 : std::ranges::max(penalty_.neurons) + 1) {
        std::iota(all_.begin(), all_.end() - Tile::padding, 0);
    }

    double operator()(const double* weights, double* gradient) {
        const Batch all(all_.data(), all_.size() - Tile::padding);
        const double loss = factor_ * loop_.sum(weights, all, true, gradient).loss[0];
        if (squares_.empty()) {
            add_scaled(weights, factor_, gradient, gradient, size_);
            return loss + dot(weights, weights, size_) / 2;
        }
        const auto& [neurons, p] = penalty_;
        std::ranges::fill(squares_, 0);
        for (std::size_t i = 0; i < size_; ++i) {
            squares_[neurons[i]] += weights[i] * weights[i];
        }
        double sum = 0;
        for (double& square : squares_) { // it becomes the factor on the neuron's weights
            const double power = std::pow(square, p / 2);
            sum += power;
            square = square > 0 ? p / 2 * power / square : 0;
        }
        for (std::size_t i = 0; i < size_; ++i) {
            gradient[i] = factor_ * gradient[i] + squares_[neurons[i]] * weights[i];
        }
        return loss + sum / 2;
    }

  private:
    Loop loop_;
    std::size_t size_;
    std::vector<std::size_t> all_;
    double factor_;
    Penalty penalty_;
    std::vector<double> squares_; // of each neuron's norm
};

} // namespace

Function penalised(Model& model, const Loss& loss, double factor, Penalty penalty,
                   std::size_t threads) {
    const auto shared =
        std::make_shared<Penalised>(model, loss, factor, std::move(penalty), threads);
    return {model.sizes.weights, [shared](const double* weights, double* gradient) {
                return (*shared)(weights, gradient);
            }};
}

std::unique_ptr<Loss> augmented_loss(const Targets& targets, const double* multipliers,
                                     const double* rho) {
    return std::make_unique<Augmented>(targets, multipliers, rho);
}

} // namespace ibfast::settle
