#include <algorithm>

#include "models/dense.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

std::size_t count_weights(const std::vector<std::size_t>& widths, std::size_t outputs) {
    std::size_t count = widths.back() * outputs;
    for (std::size_t l = 0; l + 1 < widths.size(); ++l) {
        count += widths[l] * widths[l + 1];
    }
    return count;
}

void transpose(const double* from, std::size_t rows, std::size_t columns, double* to) {
    for (std::size_t column = 0; column < columns; ++column) {
        for (std::size_t row = 0; row < rows; ++row) {
            *to++ = from[row * columns + column];
        }
    }
}

// For each output, every product is a matrix times a vector, and each layer's gradient is the outer
// product of what reaches it from either side. A layer's row serves all outputs while in cache.
class FullyConnected final : public Map {
  public:
    FullyConnected(const std::vector<std::size_t>& widths, std::size_t outputs)
        : Map(count_weights(widths, outputs), widths.front() * outputs), widths_(widths),
          outputs_(outputs), last_(weight_count - widths.back() * outputs) {
        for (const std::size_t width : widths) {
            tails_.emplace_back(outputs * width);
        }
        heads_ = tails_;
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        std::ranges::copy(tails_.front(), predictor);
    }

    void prepare(const double* weights) override {
        transpose(weights + last_, widths_.back(), outputs_, tails_.back().data());
        backward([&](std::size_t l, std::size_t at, std::size_t to, std::size_t from) {
            tails_[l][to] = dot(weights + at, &tails_[l + 1][from], widths_[l + 1]);
        });
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        std::copy_n(upstream, predictor_size, heads_.front().data());
        for (std::size_t l = 0; l + 1 < widths_.size(); ++l) {
            const std::size_t size = widths_[l + 1];
            std::ranges::fill(heads_[l + 1], 0);
            for (std::size_t row = 0; row < widths_[l]; ++row, weights += size, gradient += size) {
                for (std::size_t k = 0; k < outputs_; ++k) {
                    const double value = heads_[l][k * widths_[l] + row];
                    const double* tail = &tails_[l + 1][k * size];
                    double* head = &heads_[l + 1][k * size];
                    k == 0 ? scale(value, tail, gradient, size)
                           : add_scaled(gradient, value, tail, gradient, size);
                    add_scaled(head, value, weights, head, size);
                }
            }
        }
        transpose(heads_.back().data(), outputs_, widths_.back(), gradient);
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        transpose(move + last_, widths_.back(), outputs_, heads_.back().data());
        backward([&](std::size_t l, std::size_t at, std::size_t to, std::size_t from) {
            heads_[l][to] = dot(weights + at, &heads_[l + 1][from], widths_[l + 1]) +
                            dot(move + at, &tails_[l + 1][from], widths_[l + 1]);
        });
        std::ranges::copy(heads_.front(), change);
    }

  private:
    // For each output and each row of the layers before the last, in reverse, calls body(layer,
    // where the row starts, its entry in this layer's vectors, where the next layer's vector
    // starts).
    template <class Body> void backward(Body body) const {
        std::size_t at = last_;
        for (std::size_t l = widths_.size() - 1; l-- > 0;) {
            for (std::size_t row = widths_[l]; row-- > 0;) {
                at -= widths_[l + 1];
                for (std::size_t k = 0; k < outputs_; ++k) {
                    body(l, at, k * widths_[l] + row, k * widths_[l + 1]);
                }
            }
        }
    }

    std::vector<std::size_t> widths_;
    std::size_t outputs_, last_; // where the last layer starts
    // Both are (outputs, width).
    std::vector<std::vector<double>> tails_; // tails_[l]: the product of layer l and all later ones
    std::vector<std::vector<double>> heads_; // heads_[l]: what a derivative brings to layer l
};

} // namespace

std::unique_ptr<Map> fully_connected_map(const std::vector<std::size_t>& widths,
                                         std::size_t outputs) {
    return std::make_unique<FullyConnected>(widths, outputs);
}

} // namespace ibfast
