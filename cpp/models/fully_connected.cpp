#include <algorithm>

#include "models/dense.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

std::size_t count_weights(const std::vector<std::size_t>& widths) {
    std::size_t count = widths.back();
    for (std::size_t l = 0; l + 1 < widths.size(); ++l) {
        count += widths[l] * widths[l + 1];
    }
    return count;
}

// With one output, every product is a matrix times a vector, and each layer's gradient is the outer
// product of what reaches it from either side.
class FullyConnected final : public Map {
  public:
    explicit FullyConnected(const std::vector<std::size_t>& widths)
        : Map(count_weights(widths), widths.front()) {
        for (const std::size_t width : widths) {
            tails_.emplace_back(width);
        }
        heads_ = tails_;
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        std::ranges::copy(tails_.front(), predictor);
    }

    void prepare(const double* weights) override {
        const double* layer = weights + weight_count - tails_.back().size();
        std::copy_n(layer, tails_.back().size(), tails_.back().data());
        for (std::size_t l = tails_.size() - 1; l-- > 0;) {
            const std::vector<double>& next = tails_[l + 1];
            layer -= tails_[l].size() * next.size();
            for (std::size_t row = 0; row < tails_[l].size(); ++row) {
                tails_[l][row] = dot(layer + row * next.size(), next.data(), next.size());
            }
        }
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        std::copy_n(upstream, predictor_size, heads_.front().data());
        for (std::size_t l = 0; l + 1 < heads_.size(); ++l) {
            std::vector<double>& next = heads_[l + 1];
            std::ranges::fill(next, 0);
            for (const double value : heads_[l]) {
                scale(value, tails_[l + 1].data(), gradient, next.size());
                add_scaled(next.data(), value, weights, next.data(), next.size());
                weights += next.size();
                gradient += next.size();
            }
        }
        std::ranges::copy(heads_.back(), gradient);
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        std::size_t at = weight_count - tails_.back().size();
        std::copy_n(move + at, tails_.back().size(), heads_.back().data());
        for (std::size_t l = tails_.size() - 1; l-- > 0;) {
            const std::size_t size = tails_[l + 1].size();
            for (std::size_t row = tails_[l].size(); row-- > 0;) {
                at -= size;
                heads_[l][row] = dot(weights + at, heads_[l + 1].data(), size) +
                                 dot(move + at, tails_[l + 1].data(), size);
            }
        }
        std::ranges::copy(heads_.front(), change);
    }

  private:
    std::vector<std::vector<double>> tails_; // tails_[l]: the product of layer l and all later ones
    std::vector<std::vector<double>> heads_; // heads_[l]: what a derivative brings to layer l
};

} // namespace

std::unique_ptr<Map> fully_connected_map(std::vector<std::size_t> widths) {
    return std::make_unique<FullyConnected>(widths);
}

} // namespace ibfast
