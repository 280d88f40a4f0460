// A model with some of its weights held fixed.
#pragma once

#include <algorithm>
#include <vector>

#include "models/model.hpp"

namespace ibfast {

// Its weights are the `free` ones among the inner model's, to which it keeps a reference.
class HeldModel final : public Model {
  public:
    HeldModel(Model& inner, std::vector<double> weights, std::vector<std::size_t> free)
        : Model(with_weights(inner.sizes, free.size())), inner_(inner),
          weights_(std::move(weights)), gradient_(weights_.size()), free_(std::move(free)) {}

    void prepare(const double* weights) override {
        for (const std::size_t place : free_) {
            weights_[place] = *weights++;
        }
        inner_.prepare(weights_.data());
    }
    void forward(const Tile& tile) const override { inner_.forward(tile); }
    void accumulate(const Tile& tile, bool add, double* sum) const override {
        inner_.accumulate(tile, add, sum);
    }
    void finish(const double* /*weights*/, const double* sum, double* gradient) override {
        const double* all = sum;
        if (!inner_.sizes.sum_is_gradient) {
            inner_.finish(weights_.data(), sum, gradient_.data());
            all = gradient_.data();
        }
        std::ranges::transform(free_, gradient, [&](std::size_t place) { return all[place]; });
    }

  private:
    static Sizes with_weights(Sizes sizes, std::size_t weights) {
        sizes.weights = weights;
        sizes.sum_is_gradient = false;
        return sizes;
    }

    Model& inner_;
    std::vector<double> weights_, gradient_;
    std::vector<std::size_t> free_;
};

} // namespace ibfast
