#include <algorithm>
#include <cmath>

#include "conv/layer.hpp"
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

// The predictor is the last layer sent back through the others. With zero padding, all this happens
// on a grid that has room for the filter's reach, and that room is cleared after each layer.
class Convolutional final : public Map {
  public:
    explicit Convolutional(const ConvolutionalShape& shape)
        : Map(count_weights(shape), shape.channels.front() * shape.signal.size()),
          signal_(shape.signal), grid_(shape.signal), taps_(shape.taps) {
        if (!shape.circular) {
            grid_ = {signal_.rows + shape.taps.rows - 1, signal_.columns + shape.taps.columns - 1};
        }
        const Convolution each{grid_, shape.taps, {0, 0}, 1 / std::sqrt(signal_.size()), {}};
        starts_.push_back(0);
        for (std::size_t l = 0; l < shape.channels.size(); ++l) {
            tails_.emplace_back(shape.channels[l] * grid_.size());
            if (l > 0) {
                layers_.push_back(held_layer({each, 1, shape.channels[l - 1], shape.channels[l]}));
                starts_.push_back(starts_.back() +
                                  shape.channels[l - 1] * shape.channels[l] * shape.taps.size());
            }
        }
        heads_ = tails_;
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        crop(tails_.front(), predictor);
    }

    void prepare(const double* weights) override {
        embed(weights + starts_.back(), tails_.back());
        for (std::size_t l = layers_.size(); l-- > 0;) {
            layers_[l]->hold(weights + starts_[l], tails_[l + 1].data(), tails_[l].data());
            clear_room(tails_[l]);
        }
    }

    void pull_back(const double* /*weights*/, const double* upstream, double* gradient) override {
        embed(upstream, heads_.front());
        for (std::size_t l = 0; l < layers_.size(); ++l) {
            layers_[l]->apply(heads_[l].data(), heads_[l + 1].data(), gradient + starts_[l]);
            clear_room(heads_[l + 1]);
        }
        crop(heads_.back(), gradient + starts_.back());
    }

    void push_forward(const double* /*weights*/, const double* move, double* change) override {
        embed(move + starts_.back(), heads_.back());
        for (std::size_t l = layers_.size(); l-- > 0;) {
            layers_[l]->vary(move + starts_[l], heads_[l + 1].data(), heads_[l].data());
            clear_room(heads_[l]);
        }
        crop(heads_.front(), change);
    }

    [[nodiscard]] std::unique_ptr<Map> in_lanes(std::size_t runs) const override {
        const std::size_t depth = tails_.size();
        const auto single = [&](const Grids& grids) { return grids.size() == signal_.size(); };
        if (depth == 1) {
            return product_map(1, 0, weight_count)->in_lanes(runs);
        }
        const bool full = std::ranges::all_of(tails_, single) && taps_ == signal_;
        return full ? spectral_map_in_lanes(signal_, depth, runs) : nullptr;
    }

  private:
    using Grids = std::vector<double>;

    void embed(const double* values, Grids& grids) const {
        for_each_run(grids, [&](std::size_t at, std::size_t on_grid, std::size_t size) {
            std::copy_n(values + at, size, grids.data() + on_grid);
        });
        clear_room(grids);
    }

    void crop(const Grids& grids, double* values) const {
        for_each_run(grids, [&](std::size_t at, std::size_t on_grid, std::size_t size) {
            std::copy_n(grids.data() + on_grid, size, values + at);
        });
    }

    template <class Body> void for_each_run(const Grids& grids, Body body) const {
        if (grid_ == signal_) {
            body(0, 0, grids.size());
            return;
        }
        for (std::size_t row = 0; row < grids.size() / grid_.size() * signal_.rows; ++row) {
            const std::size_t start = row / signal_.rows * grid_.size();
            body(row * signal_.columns, start + row % signal_.rows * grid_.columns,
                 signal_.columns);
        }
    }

    void clear_room(Grids& grids) const {
        for (std::size_t row = 0; grid_ != signal_ && row < grids.size() / grid_.columns; ++row) {
            const std::size_t kept = row % grid_.rows < signal_.rows ? signal_.columns : 0;
            std::fill_n(grids.data() + row * grid_.columns + kept, grid_.columns - kept, 0);
        }
    }

    Extent signal_, grid_, taps_;
    std::vector<std::unique_ptr<HeldLayer>> layers_;
    std::vector<std::size_t> starts_; // of each layer's weights
    std::vector<Grids> tails_;        // tails_[l]: the predictor of layer l and all later ones
    std::vector<Grids> heads_;        // heads_[l]: upstream after all layers before l
};

} // namespace

std::unique_ptr<Map> convolutional_map(const ConvolutionalShape& shape) {
    return std::make_unique<Convolutional>(shape);
}

} // namespace ibfast
