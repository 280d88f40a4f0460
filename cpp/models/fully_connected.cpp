#include <algorithm>
#include <numeric>

#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

std::size_t count_weights(const std::vector<std::size_t>& widths, std::size_t outputs) {
    return std::inner_product(widths.begin() + 1, widths.end(), widths.begin(),
                              widths.back() * outputs);
}

// Layers are multiplied from the output's side, so every product has one column for each output.
// A layer's gradient is the product of what reaches it from either side.
class FullyConnected final : public Map {
  public:
    FullyConnected(const std::vector<std::size_t>& widths, std::size_t outputs)
        : Map(count_weights(widths, outputs), widths.front() * outputs), widths_(widths),
          outputs_(outputs), last_(widths.size() - 1), starts_{0} {
        for (std::size_t l = 0; l <= last_; ++l) {
            tails_.emplace_back(widths[l] * outputs);
            starts_.push_back(starts_[l] + widths[l] * (l < last_ ? widths[l + 1] : outputs));
        }
        heads_ = tails_;
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        transpose(tails_.front().data(), widths_.front(), outputs_, predictor);
    }

    void prepare(const double* weights) override {
        std::copy(weights + starts_[last_], weights + weight_count, tails_[last_].begin());
        for (std::size_t l = last_; l-- > 0;) {
            apply_layer(weights, l, tails_[l + 1], 0, tails_[l]);
        }
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        transpose(upstream, outputs_, widths_.front(), heads_.front().data());
        for (std::size_t l = 0; l < last_; ++l) {
            const std::size_t from = widths_[l], to = widths_[l + 1];
            multiply({to, from, outputs_}, layer(weights, l).transposed(), matrix(heads_[l]), 0,
                     {heads_[l + 1].data(), outputs_});
            multiply({from, outputs_, to}, matrix(heads_[l]), matrix(tails_[l + 1]).transposed(), 0,
                     {gradient + starts_[l], to});
        }
        std::ranges::copy(heads_[last_], gradient + starts_[last_]);
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        std::copy(move + starts_[last_], move + weight_count, heads_[last_].begin());
        for (std::size_t l = last_; l-- > 0;) {
            apply_layer(weights, l, heads_[l + 1], 0, heads_[l]);
            apply_layer(move, l, tails_[l + 1], 1, heads_[l]);
        }
        transpose(heads_.front().data(), widths_.front(), outputs_, change);
    }

  private:
    using Columns = std::vector<double>; // (width, outputs)

    [[nodiscard]] Factor layer(const double* weights, std::size_t l) const {
        return {weights + starts_[l], widths_[l + 1]};
    }
    [[nodiscard]] Factor matrix(const Columns& columns) const { return {columns.data(), outputs_}; }

    // out = keep * out + (layer l) in
    void apply_layer(const double* weights, std::size_t l, const Columns& in, double keep,
                     Columns& out) const {
        multiply({widths_[l], widths_[l + 1], outputs_}, layer(weights, l), matrix(in), keep,
                 {out.data(), outputs_});
    }

    std::vector<std::size_t> widths_;
    std::size_t outputs_, last_;
    std::vector<std::size_t> starts_; // of each layer's weights
    std::vector<Columns> tails_;      // tails_[l]: the product of layer l and all later ones
    std::vector<Columns> heads_;      // heads_[l]: what a derivative brings to layer l
};

} // namespace

std::unique_ptr<Map> fully_connected_map(const std::vector<std::size_t>& widths,
                                         std::size_t outputs) {
    return std::make_unique<FullyConnected>(widths, outputs);
}

} // namespace ibfast
