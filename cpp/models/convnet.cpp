#include <algorithm>
#include <cmath>

#include "conv/layer.hpp"
#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "models/activations.hpp"
#include "models/slopes.hpp"

namespace ibfast {
namespace {

// Larger tiles repay the filters' transforms, until their hidden values leave the L2 cache.
constexpr std::size_t tile_values = 60000, largest_tile = 64;

// The activation and the pooling, along one row of windows. `Columns` is their width, if that is 1
// or 2: the compiler then vectorises these loops.
template <std::size_t Columns, bool Maximum, class Formula> struct Windows {
    Formula formula;
    Extent window;
    std::size_t count, pitch;

    void forward(const double* __restrict z, double* __restrict pooled) const {
        const double share = 1 / double(window.size());
        std::fill_n(pooled, count, Maximum ? -HUGE_VAL : 0);
        for_each_entry([=, formula = formula](std::size_t j, std::size_t at) {
            const double value = formula.value(z[at]);
            // A NaN must win, so that it reaches the loss.
            pooled[j] = !Maximum             ? pooled[j] + share * value
                        : value <= pooled[j] ? pooled[j]
                                             : value;
        });
    }

    // Replaces z by the slopes in it, and overwrites `upstream`. The first of tied entries gets
    // all.
    void back(double* __restrict z, const double* __restrict pooled,
              double* __restrict upstream) const {
        const double share = 1 / double(window.size());
        for_each_entry([=, formula = formula](std::size_t j, std::size_t at) {
            const double all = upstream[j];
            const double own = !Maximum ? share * all : formula.value(z[at]) == pooled[j] ? all : 0;
            upstream[j] = Maximum ? all - own : all;
            z[at] = formula.back(z[at], own);
        });
    }

    template <class Body> IBFAST_INLINE void for_each_entry(Body body) const {
        const std::size_t columns = Columns > 0 ? Columns : window.columns, end = count;
        for (std::size_t row = 0; row < window.rows * pitch; row += pitch) {
            for (std::size_t j = 0; j < end; ++j) {
                for (std::size_t k = 0; k < columns; ++k) {
                    body(j, row + j * columns + k);
                }
            }
        }
    }
};

// An example's scratch holds its pixels, its hidden values, their pooled features and the slopes in
// those. A tile's sum holds the filters' gradient, and the last layer's transposed.
class ConvNet final : public Model {
  public:
    ConvNet(const Rows& rows, const ConvNetShape& shape, Activation activation)
        : Model(sizes_of(rows, shape)), rows_(rows), shape_(shape), activation_(activation),
          pooled_(pooled_of(shape)), pixels_(shape.inputs * shape.grid.size()),
          hidden_(shape.channels * shape.grid.size()), features_(shape.channels * pooled_.size()),
          filters_(shape.channels * shape.inputs * shape.taps.size()) {}

    void prepare(const double* weights) override { weights_ = weights; }

    void forward(const Tile& tile) const override {
        const Parts parts = parts_of(tile);
        for (std::size_t i = 0; i < tile.size; ++i) {
            std::copy_n(rows_[tile.examples[i]], pixels_, parts.pixels + i * pixels_);
        }
        apply_layer(layer(tile), parts.pixels, weights_, parts.hidden, 1);
        for_each_row(tile, [&](const auto& windows, std::size_t at, std::size_t feature) {
            windows.forward(parts.hidden + at, parts.features + feature);
        });
        multiply({tile.size, features_, sizes.outputs}, {parts.features, features_}, last(), 0,
                 {tile.values, 1, tile.pitch});
    }

    void accumulate(const Tile& tile, double keep, double* sum) const override {
        const Parts parts = parts_of(tile);
        const Factor slopes{tile.values, tile.pitch};
        drop_negligible_slopes(tile, sizes.outputs);
        multiply({sizes.outputs, tile.size, features_}, slopes, {parts.features, features_}, keep,
                 {sum + filters_, features_});
        multiply({tile.size, sizes.outputs, features_}, slopes.transposed(), last().transposed(), 0,
                 {parts.upstream, features_});
        for_each_row(tile, [&](const auto& windows, std::size_t at, std::size_t feature) {
            windows.back(parts.hidden + at, parts.features + feature, parts.upstream + feature);
        });
        clear_unpooled(parts.hidden, tile.size * shape_.channels);
        std::vector<double> gradient(filters_);
        apply_layer_backward<double>(layer(tile), parts.pixels, weights_, parts.hidden, nullptr,
                                     keep == 0 ? sum : gradient.data(), 1);
        if (keep != 0) {
            add_scaled(gradient.data(), keep, sum, sum, filters_);
        }
    }

    void finish(const double* /*weights*/, const double* sum, double* gradient) override {
        std::copy_n(sum, filters_, gradient);
        transpose(sum + filters_, sizes.outputs, features_, gradient + filters_);
    }

    [[nodiscard]] bool smooth() const override { return activation_.smooth() && !maximum(); }

  private:
    struct Parts {
        double *pixels, *hidden, *features, *upstream;
    };

    static Extent pooled_of(const ConvNetShape& shape) {
        return {shape.signal.rows / shape.window.rows, shape.signal.columns / shape.window.columns};
    }

    static Sizes sizes_of(const Rows& rows, const ConvNetShape& shape) {
        constexpr std::size_t transform = 30; // about an FFT's multiplications, for each value
        const std::size_t features = shape.channels * pooled_of(shape).size();
        const std::size_t values = (shape.inputs + shape.channels) * shape.grid.size();
        const std::size_t weights =
            shape.channels * shape.inputs * shape.taps.size() + features * shape.outputs;
        const std::size_t fitting = tile_values / values / Tile::padding * Tile::padding;
        return {weights,
                rows.count,
                shape.outputs,
                weights,
                transform * values,
                std::clamp(fitting, Tile::padding, largest_tile),
                values + 2 * features};
    }

    [[nodiscard]] Parts parts_of(const Tile& tile) const {
        double *hidden = tile.scratch + pixels_ * tile.pitch,
               *features = hidden + hidden_ * tile.pitch;
        return {tile.scratch, hidden, features, features + features_ * tile.pitch};
    }
    [[nodiscard]] bool maximum() const { return shape_.maximum && shape_.window.size() > 1; }
    [[nodiscard]] Factor last() const { return {weights_ + filters_, sizes.outputs}; }
    [[nodiscard]] Layer layer(const Tile& tile) const {
        const double scale = 1 / std::sqrt(shape_.signal.size());
        return {{shape_.grid, shape_.taps, {0, 0}, scale, {}},
                tile.size,
                shape_.inputs,
                shape_.channels};
    }

    // Calls body(windows, the place of their first hidden value, that of their first feature).
    template <class Body> void for_each_row(const Tile& tile, Body body) const {
        const Extent grid = shape_.grid, window = shape_.window;
        const auto run = [&]<std::size_t Columns, bool Maximum, class Formula>(Formula formula) {
            // Without pooling or padding, a whole example is one row.
            const bool flat = grid == pooled_;
            const Windows<Columns, Maximum, Formula> windows{
                formula, window, flat ? hidden_ : pooled_.columns, grid.columns};
            for (std::size_t at = 0; at < tile.size * features_; at += windows.count) {
                const std::size_t plane = at / pooled_.size(),
                                  row = at % pooled_.size() / pooled_.columns;
                body(windows, plane * grid.size() + row * window.rows * grid.columns, at);
            }
        };
        with_formula(activation_, [&](auto formula) {
            unroll<3>(IBFAST_UNROLLED(columns) {
                if (columns == (window.columns <= 2 ? window.columns : 0)) {
                    maximum() ? run.template operator()<columns, true>(formula)
                              : run.template operator()<columns, false>(formula);
                }
            });
        });
    }

    // No window reads the padding, or what is left over.
    void clear_unpooled(double* planes, std::size_t count) const {
        const Extent grid = shape_.grid, read{pooled_.rows * shape_.window.rows,
                                              pooled_.columns * shape_.window.columns};
        for (std::size_t row = 0; read != grid && row < count * grid.rows; ++row) {
            const std::size_t kept = row % grid.rows < read.rows ? read.columns : 0;
            std::fill_n(planes + row * grid.columns + kept, grid.columns - kept, 0);
        }
    }

    Rows rows_;
    ConvNetShape shape_;
    Activation activation_;
    Extent pooled_;
    std::size_t pixels_, hidden_, features_, filters_;
    const double* weights_ = nullptr;
};

} // namespace

std::unique_ptr<Model> convnet_model(const Rows& rows, const ConvNetShape& shape,
                                     Activation activation) {
    return std::make_unique<ConvNet>(rows, shape, activation);
}

} // namespace ibfast
