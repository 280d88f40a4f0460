#include <algorithm>
#include <cmath>

#include "conv/conv.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

std::size_t count_weights(const ConvolutionalShape& shape) {
    std::size_t count = shape.channels.back() * shape.signal.size();
    for (std::size_t l = 0; l + 1 < shape.channels.size(); ++l) {
        count += shape.channels[l] * shape.channels[l + 1] * shape.taps.size();
    }
    return count;
}

// The predictor is the last layer sent back through the others.
class Convolutional final : public Map {
  public:
    explicit Convolutional(const ConvolutionalShape& shape)
        : Map(count_weights(shape), shape.channels.front() * shape.signal.size()),
          signal_(shape.signal), taps_(shape.taps), circular_(shape.circular) {
        const auto along = [&](std::size_t Extent::* axis) {
            const auto length = static_cast<Axis::Index>(signal_.*axis);
            return Axis{length, static_cast<Axis::Index>(taps_.*axis), length};
        };
        const Axes axes{Axis{}, along(&Extent::rows), along(&Extent::columns)};
        starts_.push_back(0);
        for (std::size_t l = 0; l < shape.channels.size(); ++l) {
            tails_.emplace_back(shape.channels[l] * signal_.size());
            if (l > 0) {
                layers_.push_back(
                    held_layer({axes, shape.channels[l - 1], shape.channels[l], shape.circular},
                               1 / std::sqrt(signal_.size())));
                starts_.push_back(starts_.back() +
                                  shape.channels[l - 1] * shape.channels[l] * shape.taps.size());
            }
        }
        heads_ = tails_;
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        std::ranges::copy(tails_.front(), predictor);
    }

    void prepare(const double* weights) override {
        fill(weights + starts_.back(), tails_.back());
        for (std::size_t l = layers_.size(); l-- > 0;) {
            layers_[l]->hold(weights + starts_[l], tails_[l + 1].data(), tails_[l].data());
        }
    }

    void pull_back(const double* /*weights*/, const double* upstream, double* gradient) override {
        fill(upstream, heads_.front());
        for (std::size_t l = 0; l < layers_.size(); ++l) {
            layers_[l]->apply(heads_[l].data(), heads_[l + 1].data(), gradient + starts_[l]);
        }
        std::ranges::copy(heads_.back(), gradient + starts_.back());
    }

    void push_forward(const double* /*weights*/, const double* move, double* change) override {
        fill(move + starts_.back(), heads_.back());
        for (std::size_t l = layers_.size(); l-- > 0;) {
            layers_[l]->vary(move + starts_[l], heads_[l + 1].data(), heads_[l].data());
        }
        std::ranges::copy(heads_.front(), change);
    }

    [[nodiscard]] std::unique_ptr<Map> in_lanes(std::size_t runs) const override {
        const std::size_t depth = tails_.size();
        const auto single = [&](const Planes& planes) { return planes.size() == signal_.size(); };
        if (depth == 1) {
            return product_map(1, 0, weight_count)->in_lanes(runs);
        }
        const bool full = circular_ && std::ranges::all_of(tails_, single) && taps_ == signal_;
        return full ? spectral_map_in_lanes(signal_, depth, runs) : nullptr;
    }

  private:
    using Planes = std::vector<double>;

    static void fill(const double* values, Planes& planes) {
        std::copy_n(values, planes.size(), planes.begin());
    }

    Extent signal_, taps_;
    bool circular_;
    std::vector<std::unique_ptr<HeldLayer>> layers_;
    std::vector<std::size_t> starts_; // of each layer's weights
    std::vector<Planes> tails_;       // tails_[l]: the predictor of layer l and all later ones
    std::vector<Planes> heads_;       // heads_[l]: upstream after all layers before l
};

} // namespace

std::unique_ptr<Map> convolutional_map(const ConvolutionalShape& shape) {
    return std::make_unique<Convolutional>(shape);
}

} // namespace ibfast
