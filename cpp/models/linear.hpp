// A model whose outputs are inner products of the data's rows with a predictor.
#pragma once

#include "linalg/rows.hpp"
#include "models/map.hpp"
#include "models/model.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {

// The map's predictor is (outputs, columns). It is formed once for all examples.
class LinearModel final : public Model {
  public:
    static constexpr std::size_t largest_tile = 64; // for a single output

    LinearModel(Map& map, const Rows& rows, std::size_t outputs);

    void prepare(const double* weights) override { map_.predict(weights, predictor_.data()); }
    void forward(const Tile& tile) const override;
    void accumulate(const Tile& tile, double keep, double* sum) const override;
    void finish(const double* weights, const double* sum, double* gradient) override {
        map_.pull_back(weights, sum, gradient);
    }
    void prefetch(Batch examples) const override;

    // It goes on with zeros, so that a single output's is padded as the rows are.
    [[nodiscard]] std::span<const double> predictor() const override {
        return {predictor_.data(), map_.predictor_size};
    }

    [[nodiscard]] const Map& map() const { return map_; }

    const Rows rows;

  private:
    Map& map_;
    std::size_t columns_;
    Buffer<double> predictor_;
};

} // namespace ibfast
