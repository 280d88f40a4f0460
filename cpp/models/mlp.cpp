#include <algorithm>
#include <numeric>

#include "linalg/dense.hpp"
#include "linalg/gemm.hpp"
#include "models/activations.hpp"
#include "models/slopes.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Each tile has a sum of its own to merge, so tiles are large, though two let two threads work.
// They meet the first layer in blocks, each with only as many columns as its longest row.
constexpr std::size_t least_tile = 64, largest_tile = 256, block = 128;

// An odd number of cache lines, so that a column's values spread over the cache's sets.
std::size_t pitch_of(std::size_t width) { return (ceil_div(width, 8) | 1) * 8; }

std::vector<std::size_t> lengths_of(const Rows& rows, std::size_t inputs) {
    std::vector<std::size_t> lengths(rows.count, inputs);
    for (std::size_t row = 0; row < rows.count; ++row) {
        while (lengths[row] > 1 && rows[row][lengths[row] - 1] == 0) {
            --lengths[row];
        }
    }
    return lengths;
}

Model::Sizes sizes_of(const Rows& rows, const std::vector<std::size_t>& widths, std::size_t used) {
    const std::size_t weights =
        std::inner_product(widths.begin() + 1, widths.end(), widths.begin(), std::size_t{0});
    const std::size_t live = weights - (widths[0] - used) * widths[1];
    std::size_t scratch = 0;
    std::for_each(widths.begin() + 1, widths.end() - 1,
                  [&](std::size_t width) { scratch += 2 * pitch_of(width); });
    const std::size_t half = ceil_div(rows.count, 2 * Tile::padding) * Tile::padding;
    return {weights, rows.count, widths.back(),
            live,    live,       std::clamp(half, least_tile, largest_tile),
            scratch};
}

// The sum holds each layer's gradient transposed, since only a product's second factor can have
// scattered rows. It leaves out the inputs that are zero in every example.
class Mlp final : public Model {
  public:
    Mlp(const Rows& rows, const std::vector<std::size_t>& widths, Activation activation,
        std::vector<std::size_t> lengths)
        : Model(sizes_of(rows, widths, std::ranges::max(lengths))), rows_(rows),
          activation_(activation), lengths_(std::move(lengths)) {
        Layer next{};
        for (std::size_t l = 0; l + 1 < widths.size(); ++l) {
            next.from = l == 0 ? std::ranges::max(lengths_) : widths[l];
            next.to = widths[l + 1];
            layers_.push_back(next);
            next.weights += widths[l] * next.to;
            next.sum += next.from * next.to;
            next.scratch += 2 * pitch_of(next.to);
        }
    }

    void prepare(const double* weights) override { weights_ = weights; }

    void forward(const Tile& tile) const override {
        for_each_block(tile,
                       [&](std::size_t first, std::size_t size, Factor data, std::size_t used) {
                           multiply({size, used, layers_[0].to}, data, matrix(0), 0,
                                    from_row(before(tile, 0), first));
                       });
        for (std::size_t l = 1; l < layers_.size(); ++l) {
            for_each_hidden(tile, l - 1, [](auto formula, V z, V) { return formula.value(z); });
            multiply({tile.size, layers_[l].from, layers_[l].to}, factor(after(tile, l - 1)),
                     matrix(l), 0, before(tile, l));
        }
    }

    void accumulate(const Tile& tile, double keep, double* sum) const override {
        drop_negligible_slopes(tile, sizes.outputs);
        Strided<double> slopes = before(tile, layers_.size() - 1);
        for (std::size_t l = layers_.size() - 1; l > 0; --l) {
            const Layer& layer = layers_[l];
            const Strided<double> inputs = after(tile, l - 1);
            multiply({layer.to, tile.size, layer.from}, factor(slopes).transposed(), factor(inputs),
                     keep, {sum + layer.sum, layer.from});
            multiply({tile.size, layer.to, layer.from}, factor(slopes), matrix(l).transposed(), 0,
                     inputs);
            for_each_hidden(tile, l - 1,
                            [](auto formula, V z, V up) { return formula.back(z, up); });
            slopes = inputs;
        }
        const Layer& layer = layers_[0];
        if (keep == 0) {
            std::fill_n(sum, layer.from * layer.to, 0);
        } else if (keep != 1) {
            scale(keep, sum, sum, layer.from * layer.to);
        }
        for_each_block(
            tile, [&](std::size_t first, std::size_t size, Factor data, std::size_t used) {
                multiply({layer.to, size, used}, factor(from_row(slopes, first)).transposed(), data,
                         1, {sum, layer.from});
            });
    }

    void finish(const double* /*weights*/, const double* sum, double* gradient) override {
        for (const Layer& layer : layers_) {
            transpose(sum + layer.sum, layer.to, layer.from, gradient + layer.weights);
        }
        std::fill_n(gradient + layers_[0].from * layers_[0].to, sizes.weights - sizes.sum, 0);
    }

    [[nodiscard]] bool smooth() const override {
        return layers_.size() == 1 || activation_.smooth();
    }

  private:
    struct Layer {
        std::size_t from, to;
        std::size_t weights, sum, scratch; // where its part of each starts
    };

    static Factor factor(Strided<double> a) { return {a.values, a.row_step, a.column_step}; }
    static Strided<double> from_row(Strided<double> a, std::size_t row) {
        return {&a(row, 0), a.row_step, a.column_step};
    }

    [[nodiscard]] Factor matrix(std::size_t l) const {
        return {weights_ + layers_[l].weights, layers_[l].to};
    }
    // A layer's values (examples, units), before and after the activation. Going back, the latter
    // become the slopes in the former.
    [[nodiscard]] Strided<double> before(const Tile& tile, std::size_t l) const {
        if (l + 1 == layers_.size()) {
            return {tile.values, 1, tile.pitch};
        }
        return {tile.scratch + layers_[l].scratch * tile.pitch, pitch_of(layers_[l].to)};
    }
    [[nodiscard]] Strided<double> after(const Tile& tile, std::size_t l) const {
        return from_row(before(tile, l), tile.pitch);
    }

    // after = body(formula, before, after)
    template <class Body> void for_each_hidden(const Tile& tile, std::size_t l, Body body) const {
        const double* z = before(tile, l).values;
        double* values = after(tile, l).values;
        with_formula(activation_, [=, end = tile.size * pitch_of(layers_[l].to)](auto formula) {
            for (std::size_t i = 0; i < end; i += V::size) {
                store(values + i, body(formula, load(z + i), load(values + i)));
            }
        });
    }

    // Calls body(first example, count, their rows, the columns that are not all zero).
    template <class Body> void for_each_block(const Tile& tile, Body body) const {
        for (std::size_t first = 0; first < tile.size; first += block) {
            const Batch chosen(tile.examples + first, std::min(block, tile.size - first));
            const auto length = [&](std::size_t row) { return lengths_[row]; };
            body(first, chosen.size(), Factor{rows_.values, rows_.pitch, 1, chosen.data()},
                 length(std::ranges::max(chosen, {}, length)));
        }
    }

    Rows rows_;
    Activation activation_;
    std::vector<std::size_t> lengths_; // of each row, without the zeros at its end
    std::vector<Layer> layers_;
    const double* weights_ = nullptr;
};

} // namespace

std::unique_ptr<Model> mlp_model(const Rows& rows, const std::vector<std::size_t>& widths,
                                 Activation activation) {
    if (widths.size() == 3 && widths[2] == 1) {
        if (auto fused = few_inputs_model(rows, widths[0], widths[1], activation)) {
            return fused;
        }
    }
    return std::make_unique<Mlp>(rows, widths, activation, lengths_of(rows, widths[0]));
}

} // namespace ibfast
