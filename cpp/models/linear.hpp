// A model whose outputs are inner products of the data's rows with a predictor.
#pragma once

#include <algorithm>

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

    void prepare(const double* weights) override;
    void forward(const Tile& tile) const override;
    void accumulate(const Tile& tile, bool add, double* sum) const override;
    void finish(const double* weights, const double* sum, double* gradient) override {
        map_.pull_back(weights, sum, gradient);
    }
    void prefetch(Batch examples) const override;

    void write_predictor(std::size_t /*run*/, double* to) const override {
        std::copy_n(predictor_.data(), sizes.predictor, to);
    }

    // It goes on with zeros, so that a single output's is padded as the rows are.
    [[nodiscard]] const double* predictor() const { return predictor_.data(); }

    const Rows rows;

  private:
    template <class T>
    void accumulate_outputs(const T* data, const Tile& tile, bool add, double* sum) const;

    Map& map_;
    std::size_t columns_;
    Buffer<double> predictor_;
    Buffer<float> narrowed_; // the same, for matrix products with rows of floats
};

// The same with one output, for at least `runs` runs if that many fit, or null if the map has no
// form in lanes. Each batch must be all rows in order. Both passes over them are then matrix
// products.
std::unique_ptr<Model> linear_model_in_lanes(const Map& map, const Rows& rows, std::size_t runs);

} // namespace ibfast
