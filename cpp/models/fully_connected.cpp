#include <numeric>

#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "models/map.hpp"
#include "runtime/buffer.hpp"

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
        for (std::size_t l = 0; l < last_; ++l) {
            tails_.emplace_back(l > 0 ? widths[l] * outputs : 0);
            heads_.emplace_back(tails_.back().size());
            starts_.push_back(starts_[l] + widths[l] * widths[l + 1]);
        }
    }

    void predict(const double* weights, double* predictor) override {
        if (last_ == 0) {
            transpose(weights, widths_[0], outputs_, predictor);
            return;
        }
        prepare(weights);
        apply_layer(weights, 0, tail(weights, 1), 0, by_outputs(predictor));
    }

    void prepare(const double* weights) override {
        for (std::size_t l = last_; l-- > 1;) {
            apply_layer(weights, l, tail(weights, l + 1), 0, {tails_[l].data(), outputs_});
        }
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        if (last_ == 0) {
            transpose(upstream, outputs_, widths_[0], gradient);
        }
        Factor head = by_outputs(upstream);
        for (std::size_t l = 0; l < last_; ++l) {
            const std::size_t from = widths_[l], to = widths_[l + 1];
            double* next = l + 1 < last_ ? heads_[l + 1].data() : gradient + starts_[last_];
            multiply({to, from, outputs_}, layer(weights, l).transposed(), head, 0,
                     {next, outputs_});
            multiply({from, outputs_, to}, head, tail(weights, l + 1).transposed(), 0,
                     {gradient + starts_[l], to});
            head = {next, outputs_};
        }
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        if (last_ == 0) {
            transpose(move, widths_[0], outputs_, change);
        }
        Factor head{move + starts_[last_], outputs_};
        for (std::size_t l = last_; l-- > 0;) {
            const auto next =
                l > 0 ? Strided<double>{heads_[l].data(), outputs_} : by_outputs(change);
            apply_layer(weights, l, head, 0, next);
            apply_layer(move, l, tail(weights, l + 1), 1, next);
            head = {next.values, outputs_};
        }
    }

    [[nodiscard]] std::unique_ptr<Map> in_lanes(std::size_t runs) const override {
        return last_ == 0 && outputs_ == 1 ? product_map(1, 0, weight_count)->in_lanes(runs)
                                           : nullptr;
    }

  private:
    [[nodiscard]] Factor layer(const double* weights, std::size_t l) const {
        return {weights + starts_[l], widths_[l + 1]};
    }
    // The product of layer l and all later ones.
    [[nodiscard]] Factor tail(const double* weights, std::size_t l) const {
        return {l < last_ ? tails_[l].data() : weights + starts_[last_], outputs_};
    }
    // A predictor, seen as (inputs, outputs).
    template <class T> [[nodiscard]] Strided<T> by_outputs(T* predictor) const {
        return {predictor, 1, widths_[0]};
    }

    // out = keep * out + (layer l) in
    void apply_layer(const double* weights, std::size_t l, Factor in, double keep,
                     Strided<double> out) const {
        multiply({widths_[l], widths_[l + 1], outputs_}, layer(weights, l), in, keep, out);
    }

    std::vector<std::size_t> widths_;
    std::size_t outputs_, last_;
    std::vector<std::size_t> starts_; // of each layer's weights
    // (width, outputs), for the layers between the first and the last. A head is what a derivative
    // brings to its layer.
    std::vector<Buffer<double>> tails_, heads_;
};

} // namespace

std::unique_ptr<Map> fully_connected_map(const std::vector<std::size_t>& widths,
                                         std::size_t outputs) {
    return std::make_unique<FullyConnected>(widths, outputs);
}

} // namespace ibfast
