// Matrix factorisation, beyond what a fully connected network already is.
#include <algorithm>
#include <cmath>

#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "models/matrices.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {
namespace {

class Gram final : public Map {
  public:
    Gram(std::size_t size, std::size_t width)
        : Map(size * width, size * size), size_(size), width_(width) {}

    void predict(const double* weights, double* predictor) override {
        multiply({size_, width_, size_}, {weights, width_}, {weights, 1, width_}, 0,
                 {predictor, size_});
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        multiply({size_, size_, width_}, {upstream, size_}, {weights, width_}, 0,
                 {gradient, width_});
        multiply({size_, size_, width_}, {upstream, 1, size_}, {weights, width_}, 1,
                 {gradient, width_});
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        multiply({size_, width_, size_}, {move, width_}, {weights, 1, width_}, 0, {change, size_});
        multiply({size_, width_, size_}, {weights, width_}, {move, 1, width_}, 1, {change, size_});
    }

  private:
    std::size_t size_, width_;
};

// The sum is the gradient in the whole predictor, so a tile should hold many entries.
class Entries : public Model {
  public:
    Entries(Map& map, std::span<const std::int64_t> places, std::size_t work)
        : Model(
              {map.weight_count, places.size(), 1, map.predictor_size, work,
               std::max<std::size_t>(map.predictor_size / 2 / Tile::padding, 128) * Tile::padding}),
          map_(map), places_(places), predictor_(map.predictor_size) {}

    void prepare(const double* weights) override { map_.predict(weights, predictor_.data()); }

    void forward(const Tile& tile) const override {
        for (std::size_t i = 0; i < tile.size; ++i) {
            tile.values[i] = predictor_[place(tile, i)];
        }
    }

    void accumulate(const Tile& tile, double keep, double* sum) const final {
        keep == 0 ? void(std::fill_n(sum, sizes.sum, 0)) : scale(keep, sum, sum, sizes.sum);
        for (std::size_t i = 0; i < tile.size; ++i) {
            sum[place(tile, i)] += std::abs(tile.values[i]) < least_slope ? 0 : tile.values[i];
        }
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        map_.pull_back(weights, sum, gradient);
    }

    [[nodiscard]] std::span<const double> predictor() const override {
        return {predictor_.data(), predictor_.size()};
    }

  protected:
    [[nodiscard]] std::size_t place(const Tile& tile, std::size_t i) const {
        return static_cast<std::size_t>(places_[tile.examples[i]]);
    }

    Map& map_;
    std::span<const std::int64_t> places_;
    Buffer<double> predictor_;
};

// An entry is a row of the first layer times a column of the others' product, the tail. That spares
// the three largest products of a step. The predictor is stored by columns.
class FactoredEntries final : public Entries {
  public:
    FactoredEntries(Map& map, std::span<const std::int64_t> places,
                    const std::vector<std::size_t>& widths)
        : Entries(map, places, widths[1]), rows_(widths[0]), width_(widths[1]),
          rest_(
              fully_connected_map({widths.begin() + 1, widths.end()}, map.predictor_size / rows_)),
          tail_(rest_->predictor_size), upstream_(tail_.size()) {}

    void prepare(const double* weights) override {
        weights_ = weights;
        rest_->predict(weights + rows_ * width_, tail_.data());
    }

    void forward(const Tile& tile) const override {
        for (std::size_t i = 0; i < tile.size; ++i) {
            // Both fit 32 bits, whose division is several times quicker.
            const auto at = static_cast<std::uint32_t>(place(tile, i)), rows = std::uint32_t(rows_);
            tile.values[i] = dot(weights_ + at % rows * width_, &tail_[at / rows * width_], width_);
        }
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        std::fill_n(gradient, rows_ * width_, 0);
        std::fill_n(upstream_.data(), upstream_.size(), 0);
        std::vector<std::size_t> seen(rows_);
        for (std::size_t column = 0; column < tail_.size(); column += width_, sum += rows_) {
            std::size_t count = 0;
            for (std::size_t row = 0; row < rows_; ++row) {
                seen[count] = row;
                count += sum[row] != 0 ? 1 : 0;
            }
            for (const std::size_t row : std::span(seen).first(count)) {
                double *own = gradient + row * width_, *other = &upstream_[column];
                add_scaled(own, sum[row], &tail_[column], own, width_);
                add_scaled(other, sum[row], weights + row * width_, other, width_);
            }
        }
        rest_->pull_back(weights + rows_ * width_, upstream_.data(), gradient + rows_ * width_);
    }

    // Only records ask for it.
    [[nodiscard]] std::span<const double> predictor() const override {
        if (weights_) {
            map_.predict(weights_, predictor_.data());
        }
        return Entries::predictor();
    }

  private:
    std::size_t rows_, width_;
    std::unique_ptr<Map> rest_;
    Buffer<double> tail_, upstream_;
    const double* weights_ = nullptr;
};

} // namespace

std::unique_ptr<Map> gram_map(std::size_t size, std::size_t width) {
    return std::make_unique<Gram>(size, width);
}

std::unique_ptr<Model> entry_model(Map& map, std::span<const std::int64_t> places,
                                   const std::vector<std::size_t>& widths) {
    if (widths.size() > 1) {
        return std::make_unique<FactoredEntries>(map, places, widths);
    }
    return std::make_unique<Entries>(map, places, 1);
}

} // namespace ibfast
