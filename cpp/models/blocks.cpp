// Convolutions over a finite group, as products of the blocks of its representations.
#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/gemm.hpp"
#include "models/matrices.hpp"

namespace ibfast {
namespace {

// out = keep * out + a b. Blocks are mostly too small to repay a packed product.
void product(std::size_t size, Factor a, Factor b, double keep, double* out) {
    for (std::size_t i = 0; i < size; ++i) {
        for (std::size_t j = 0; j < size; ++j, ++out) {
            double sum = 0;
            for (std::size_t k = 0; k < size; ++k) {
                sum += a.values[i * a.row_step + k * a.column_step] *
                       b.values[k * b.row_step + j * b.column_step];
            }
            *out = (keep == 0 ? 0 : keep * *out) + sum;
        }
    }
}

class BlockProduct final : public Map {
  public:
    BlockProduct(std::size_t depth, const std::vector<std::size_t>& sizes,
                 std::vector<double> gains, std::size_t layer)
        : Map(depth * layer, layer), depth_(depth), sizes_(sizes), gains_(std::move(gains)),
          partial_(weight_count), carried_(weight_count) {}

    void prepare(const double* weights) override {
        for_each_block([&](std::size_t at, std::size_t size, double gain) {
            std::transform(weights + at, weights + at + size * size, &partial_[at],
                           [=](double one) { return gain * one; });
            for (std::size_t l = 1; l < depth_; ++l) {
                at += predictor_size;
                product(size, {weights + at, size}, {&partial_[at - predictor_size], size}, 0,
                        &partial_[at]);
            }
        });
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        std::copy_n(&partial_[last()], predictor_size, predictor);
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        std::copy_n(upstream, predictor_size, &carried_[last()]);
        for_each_block([&](std::size_t first, std::size_t size, double gain) {
            for (std::size_t at = first + last(); at > first; at -= predictor_size) {
                const Factor carried{&carried_[at], size};
                product(size, carried, {&partial_[at - predictor_size], 1, size}, 0, gradient + at);
                product(size, {weights + at, 1, size}, carried, 0, &carried_[at - predictor_size]);
            }
            std::transform(&carried_[first], &carried_[first] + size * size, gradient + first,
                           [=](double one) { return gain * one; });
        });
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        for_each_block([&](std::size_t at, std::size_t size, double gain) {
            std::transform(move + at, move + at + size * size, &carried_[at],
                           [=](double one) { return gain * one; });
            for (std::size_t l = 1; l < depth_; ++l) {
                const std::size_t before = std::exchange(at, at + predictor_size);
                product(size, {weights + at, size}, {&carried_[before], size}, 0, &carried_[at]);
                product(size, {move + at, size}, {&partial_[before], size}, 1, &carried_[at]);
            }
        });
        std::copy_n(&carried_[last()], predictor_size, change);
    }

  private:
    [[nodiscard]] std::size_t last() const { return weight_count - predictor_size; }

    // Calls body(its place in a layer, its size, its gain).
    template <class Body> void for_each_block(Body body) const {
        for (std::size_t i = 0, at = 0; i < sizes_.size(); at += sizes_[i] * sizes_[i], ++i) {
            body(at, sizes_[i], gains_[i]);
        }
    }

    std::size_t depth_;
    std::vector<std::size_t> sizes_;
    std::vector<double> gains_;
    // For each layer: the gain times its product with the earlier ones, and what a derivative
    // carries.
    std::vector<double> partial_, carried_;
};

class Transformed final : public Map {
  public:
    Transformed(Map& inner, const double* matrix, std::size_t size)
        : Map(inner.weight_count / inner.predictor_size * size, size), inner_(inner),
          matrix_{matrix, size}, weights_(inner.weight_count), other_(inner.weight_count),
          predictor_(inner.predictor_size) {}

    void prepare(const double* weights) override {
        enter(weights, weights_);
        inner_.prepare(weights_.data());
    }

    void predict(const double* weights, double* predictor) override {
        enter(weights, weights_);
        inner_.predict(weights_.data(), predictor_.data());
        leave(predictor_, predictor);
    }

    void pull_back(const double* /*weights*/, const double* upstream, double* gradient) override {
        enter(upstream, predictor_);
        inner_.pull_back(weights_.data(), predictor_.data(), other_.data());
        leave(other_, gradient);
    }

    void push_forward(const double* /*weights*/, const double* move, double* change) override {
        enter(move, other_);
        inner_.push_forward(weights_.data(), other_.data(), predictor_.data());
        leave(predictor_, change);
    }

  private:
    void enter(const double* from, std::vector<double>& to) const {
        const std::size_t inner = inner_.predictor_size;
        for (std::size_t at = 0; at < to.size(); at += inner, from += predictor_size) {
            multiply({inner, predictor_size, 1}, matrix_, {from, 1}, 0, {&to[at], 1});
        }
    }

    void leave(const std::vector<double>& from, double* to) const {
        const std::size_t inner = inner_.predictor_size;
        for (std::size_t at = 0; at < from.size(); at += inner, to += predictor_size) {
            multiply({predictor_size, inner, 1}, matrix_.transposed(), {&from[at], 1}, 0, {to, 1});
        }
    }

    Map& inner_;
    Factor matrix_;
    std::vector<double> weights_, other_, predictor_; // as the inner map has them
};

} // namespace

std::unique_ptr<Map> block_product_map(std::size_t depth, const std::vector<std::size_t>& sizes,
                                       const std::vector<double>& gains) {
    const std::size_t layer =
        std::inner_product(sizes.begin(), sizes.end(), sizes.begin(), std::size_t{0});
    return std::make_unique<BlockProduct>(depth, sizes, gains, layer);
}

std::unique_ptr<Map> transformed_map(Map& inner, const double* matrix, std::size_t size) {
    return std::make_unique<Transformed>(inner, matrix, size);
}

} // namespace ibfast
