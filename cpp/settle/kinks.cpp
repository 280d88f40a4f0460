#include "settle/kinks.hpp"

#include <optional>

#include "layers/activations.hpp"
#include "layers/chain.hpp"
#include "linalg/dense.hpp"

namespace ibfast::settle {
namespace {

using V = Vec<double>;
using Chain = layers::Chain<double>;

// A layer with kinks. `rectify(place in the tables, vector, z)` gives its ReLUs' outputs.
class Maximum {
  public:
    Maximum(const layers::Description& description, const layers::Layer<double>::Sizes& sizes,
            std::size_t examples, std::size_t first)
        : inputs_(sizes.inputs), width_(sizes.outputs), block_(examples * width_), first_(first) {
        if (const auto* activation = std::get_if<layers::Activation>(&description)) {
            leak_ = layers::with_formula(
                activation->name, [](auto formula) { return formula.at(V(-1)).slope.get(0); });
            return;
        }
        const auto [signal, window, maximum] = std::get<layers::Pool>(description);
        const Extent pooled{signal.rows / window.rows, signal.columns / window.columns};
        for (std::size_t j = 0; j < width_; ++j) {
            const std::size_t row = j % pooled.size() / pooled.columns * window.rows;
            corners_.push_back(j / pooled.size() * signal.size() + row * signal.columns +
                               j % pooled.columns * window.columns);
        }
        for (std::size_t k = 1; k < window.size(); ++k) {
            entries_.push_back(k / window.columns * signal.columns + k % window.columns);
        }
    }

    [[nodiscard]] std::size_t blocks() const { return pools() ? entries_.size() : 1; }
    [[nodiscard]] std::size_t width() const { return width_; }
    [[nodiscard]] std::size_t end() const { return first_ + blocks() * block_; }

    // The ReLUs' inputs go to the table `z`.
    template <class Rectify>
    void forward(const Tile& tile, const double* x, double* y, double* z, Rectify rectify) const {
        if (!pools()) {
            for_each_vector(tile.size * width_, [=, at = place(tile, 0), leak = leak_](auto i) {
                const V input = i.load(x), low = leak * input;
                i.store(z + at, input - low);
                i.store(y, low + rectify(at, i, input - low));
            });
            return;
        }
        for_each_window(tile, [=](std::size_t out, std::size_t in) { y[out] = x[in]; });
        for (std::size_t k = 0; k < entries_.size(); ++k) {
            const std::size_t at = place(tile, k);
            for_each_window(tile, [=, entry = x + entries_[k]](std::size_t out, std::size_t in) {
                z[at + out] = entry[in] - y[out];
            });
            for_each_vector(tile.size * width_, [=](auto i) {
                i.store(y, i.load(y) + rectify(at, i, i.load(z + at)));
            });
        }
    }

    // From the gradient in the outputs, which it overwrites, to that in the inputs.
    void backward(const Tile& tile, const Tables& tables, double* y, double* x) const {
        if (!pools()) {
            const std::size_t at = place(tile, 0);
            for_each_vector(tile.size * width_, [=, leak = leak_](auto i) {
                i.store(tables.upstream + at, i.load(y));
                i.store(x, i.load(y) * fma(V(1 - leak), i.load(tables.taken + at), V(leak)));
            });
            return;
        }
        std::fill_n(x, tile.size * inputs_, 0);
        for (std::size_t k = entries_.size(); k-- > 0;) {
            const std::size_t at = place(tile, k);
            std::copy_n(y, tile.size * width_, tables.upstream + at);
            for_each_window(tile, [=, entry = x + entries_[k]](std::size_t out, std::size_t in) {
                y[out] -= entry[in] = tables.taken[at + out] * y[out];
            });
        }
        for_each_window(tile, [=](std::size_t out, std::size_t in) { x[in] = y[out]; });
    }

  private:
    [[nodiscard]] bool pools() const { return !corners_.empty(); }

    // Of the tile's part of a block, in the tables.
    [[nodiscard]] std::size_t place(const Tile& tile, std::size_t block) const {
        return first_ + block * block_ + tile.examples[0] * width_;
    }

    // Calls body(the window's output, its first entry).
    template <class Body> void for_each_window(const Tile& tile, Body body) const {
        for (std::size_t n = 0; n < tile.size; ++n) {
            for (std::size_t j = 0; j < width_; ++j) {
                body(n * width_ + j, n * inputs_ + corners_[j]);
            }
        }
    }

    std::size_t inputs_, width_, block_, first_;
    double leak_ = 0;
    std::vector<std::size_t> corners_, entries_; // the latter from a corner, which is left out
};

// For each link, if it has kinks that the weights move.
std::vector<std::optional<Maximum>> maxima_of(const layers::Stack& stack, const Chain& chain) {
    std::vector<std::optional<Maximum>> maxima(stack.size());
    for (std::size_t l = chain.first_weighted, first = 0; l < stack.size(); ++l) {
        if (const auto& layer = *chain.links[l].layer; !layer.smooth()) {
            first = maxima[l].emplace(stack[l], layer.sizes, chain.examples.count, first).end();
        }
    }
    return maxima;
}

class Kinked final : public Model {
  public:
    Kinked(const layers::Stack& stack, Chain chain, const Tables& tables, Mode mode)
        : Model({.weights = (mode == Mode::tangent ? 2 : 1) * chain.weights,
                 .examples = chain.examples.count,
                 .outputs = chain.outputs,
                 .sum = chain.sum,
                 .work = chain.work,
                 .tile = chain.tile(2),
                 .scratch = (mode == Mode::tangent ? 2 : 1) * chain.size,
                 .sum_is_gradient = chain.sum == chain.weights}),
          chain_(std::move(chain)), maxima_(maxima_of(stack, chain_)), tables_(tables),
          mode_(mode) {}

    void prepare(const double* weights) override { weights_ = weights; }

    void forward(const Tile& tile) const override {
        const auto values = chain_.frame_of(tile, weights_, false);
        for (std::size_t l = 0; l < maxima_.size(); ++l) {
            const auto& link = chain_.links[l];
            if (const auto& maximum = maxima_[l]) {
                rectify(*maximum, tile, values[link.input], values[link.output]);
            } else {
                link.layer->forward(chain_.at(l, values), values[link.output]);
            }
        }
        const double* outputs =
            chain_.outputs_in(mode_ == Mode::tangent ? derivatives(tile, values) : values);
        transpose(tile.size, sizes.outputs, outputs, sizes.outputs, tile.values, tile.pitch);
    }

    void accumulate(const Tile& tile, bool add, double* sum) const override {
        const auto frame = chain_.frame_of(tile, weights_, true);
        transpose(sizes.outputs, tile.size, tile.values, tile.pitch, chain_.outputs_in(frame),
                  sizes.outputs);
        for (std::size_t l = maxima_.size(); l-- > chain_.first_weighted;) {
            const auto& link = chain_.links[l];
            if (const auto& maximum = maxima_[l]) {
                maximum->backward(tile, tables_, frame[link.output], frame[link.input]);
            } else {
                link.layer->vjp(chain_.at(l, frame), frame[link.output],
                                chain_.to(l, frame, sum, add));
            }
        }
    }

    void finish(const double* /*weights*/, const double* sum, double* gradient) override {
        chain_.spread(sum, gradient);
    }

  private:
    void rectify(const Maximum& maximum, const Tile& tile, const double* x, double* y) const {
        const auto smoothed = [tables = tables_](std::size_t at, auto i, V z) {
            const V s = i.load(tables.slopes + at), mu = i.load(tables.softness + at);
            const V t = min(max(s + z / mu, V(0)), V(1));
            i.store(tables.taken + at, t);
            return fnma(0.5 * mu * (t - s), t - s, t * z);
        };
        const auto exact = [tables = tables_](std::size_t at, auto i, V z) {
            i.store(tables.taken + at, i.load(tables.slopes + at));
            return select(z < 0.0, V(0), z);
        };
        mode_ == Mode::smoothed ? maximum.forward(tile, x, y, tables_.inputs, smoothed)
                                : maximum.forward(tile, x, y, tables_.inputs, exact);
    }

    [[nodiscard]] Chain::Frame derivatives(const Tile& tile, const Chain::Frame& values) const {
        const auto moves = chain_.after(values, weights_ + chain_.weights);
        const auto linear = [tables = tables_](std::size_t at, auto i, V change) {
            return fma(i.load(tables.slopes + at), change, i.load(tables.offsets + at));
        };
        for (std::size_t l = chain_.first_weighted; l < maxima_.size(); ++l) {
            const auto& link = chain_.links[l];
            if (const auto& maximum = maxima_[l]) {
                maximum->forward(tile, moves[link.input], moves[link.output], tables_.changes,
                                 linear);
            } else {
                link.layer->jvp(chain_.at(l, values), chain_.at(l, moves), moves[link.output]);
            }
        }
        return moves;
    }

    Chain chain_;
    std::vector<std::optional<Maximum>> maxima_;
    Tables tables_;
    Mode mode_;
    const double* weights_ = nullptr;
};

} // namespace

std::vector<std::size_t> widths_of(const layers::Stack& stack, layers::Examples<double> examples) {
    std::vector<std::size_t> widths;
    for (const auto& maximum : maxima_of(stack, Chain(stack, examples))) {
        if (maximum) {
            widths.insert(widths.end(), maximum->blocks(), maximum->width());
        }
    }
    return widths;
}

std::unique_ptr<Model> kinked_model(const layers::Stack& stack, layers::Examples<double> examples,
                                    const Tables& tables, Mode mode) {
    return std::make_unique<Kinked>(stack, Chain(stack, examples), tables, mode);
}

} // namespace ibfast::settle
