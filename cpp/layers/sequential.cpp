// A stack of layers as a model for training.
#include "layers/chain.hpp"
#include "linalg/dense.hpp"
#include "models/slopes.hpp"
#include "simd/transpose.hpp"

namespace ibfast::layers {
namespace {

// Going back, the gradient in each layer's input overwrites that input, so one frame serves.
template <class T> class Sequential : public Model {
  public:
    Sequential(Chain<T> chain, std::size_t tile, std::size_t runs)
        : Model({.weights = chain.weights,
                 .examples = chain.examples.count,
                 .outputs = chain.outputs / runs,
                 .sum = chain.sum,
                 .work = chain.work,
                 .tile = tile * runs,
                 .scratch = ceil_div(chain.size / runs * sizeof(T), sizeof(double)),
                 .runs = runs,
                 .sum_is_gradient = chain.sum == chain.weights}),
          chain_(std::move(chain)) {}

    void prepare(const double* weights) final {
        if constexpr (single) {
            narrowed_.fit(sizes.weights);
            weights_ = narrowed_.data();
            std::copy_n(weights, sizes.weights, narrowed_.data());
        } else {
            weights_ = weights;
        }
    }

    void prepare_single(const double* weights, const float* singles) final {
        if constexpr (single) {
            weights_ = singles;
        } else {
            weights_ = weights;
        }
    }

    void forward(const Tile& tile) const final {
        const auto frame = frame_of(tile, false);
        chain_.forward(frame);
        const T* outputs = chain_.outputs_in(frame);
        if (tile.runs == 1) {
            transpose(tile.size, sizes.outputs, outputs, sizes.outputs, tile.values, tile.pitch);
        }
        for_each_vector_of_runs(
            tile, [=](std::size_t own, double* value) { store(value, widened(outputs + own)); });
    }

    void accumulate(const Tile& tile, bool add, double* sum) const final {
        const auto frame = frame_of(tile, true);
        drop_negligible_slopes<T>(tile, sizes.outputs);
        T* slopes = chain_.outputs_in(frame);
        if (tile.runs == 1) {
            transpose(sizes.outputs, tile.size, tile.values, tile.pitch, slopes, sizes.outputs);
        }
        for_each_vector_of_runs(
            tile, [=](std::size_t own, double* value) { store(slopes + own, load(value)); });
        chain_.backward(frame, frame, sum, add);
    }

    void finish(const double* /*weights*/, const double* sum, double* gradient) final {
        chain_.spread(sum, gradient);
    }

    [[nodiscard]] bool smooth() const final { return chain_.smooth; }

  protected:
    using Frame = typename Chain<T>::Frame;

    [[nodiscard]] virtual Frame frame_of(const Tile& tile, bool loaded) const {
        return chain_.frame_of(tile, weights_, loaded);
    }

    Chain<T> chain_;
    const T* weights_ = nullptr;

  private:
    static constexpr bool single = std::is_same_v<T, float>;

    // In lanes, calls body(a place among the last layer's outputs, that in the tile's values).
    template <class Body> void for_each_vector_of_runs(const Tile& tile, Body body) const {
        const std::size_t outputs = tile.runs > 1 ? sizes.outputs : 0;
        for (std::size_t k = 0; k < outputs; ++k) {
            double* row = tile.values + k * tile.pitch;
            for (std::size_t i = 0, size = tile.size; i < size; i += lanes<T>) {
                unroll<lanes<T> / lanes<double>>(IBFAST_UNROLLED(part) {
                    const std::size_t lane = part * lanes<double>;
                    body(i * outputs + k * lanes<T> + lane, row + i + lane);
                });
            }
        }
    }

    Buffer<T> narrowed_;
};

// Each lane has examples of its own, which are laid side by side. Those at the start of a batch are
// kept for as long as they stay the same, so this model serves a single thread.
template <class T> class InLanes final : public Sequential<T> {
  public:
    explicit InLanes(Chain<T> chain)
        : Sequential<T>(std::move(chain), tile, runs), size_(this->chain_.examples.size),
          kept_(std::min(kept_bytes / (size_ * sizeof(T)), runs * (this->sizes.examples + tile)),
                none),
          laid_(kept_.size() * size_) {}

  private:
    using typename Sequential<T>::Frame;
    static constexpr std::size_t runs = lanes<T>, none = -1;
    // Fewer examples do not repay a pass over the weights, and more leave the L1 cache.
    static constexpr std::size_t tile = 32;
    static constexpr std::size_t kept_bytes = std::size_t{1} << 19; // half of an L2 cache

    [[nodiscard]] Frame frame_of(const Tile& tile, bool loaded) const override {
        Frame frame{this->weights_, static_cast<T*>(tile.scratch), tile.size / runs,
                    tile.pitch / runs};
        const bool kept = tile.first + tile.size <= kept_.size();
        T* examples = kept ? &laid_[tile.first * size_] : frame[0];
        frame.examples = examples;
        if (loaded ||
            (kept && std::equal(tile.examples, tile.examples + tile.size, &kept_[tile.first]))) {
            return frame;
        }
        for (std::size_t i = 0; i < tile.size; i += runs) {
            lay(tile.examples + i, examples + i * size_);
        }
        if (kept) {
            std::copy_n(tile.examples, tile.size, &kept_[tile.first]);
        }
        return frame;
    }

    // One example of each run.
    void lay(const std::size_t* chosen, T* to) const {
        const std::size_t size = size_;
        const T* values = this->chain_.examples.values;
        if (std::equal(chosen + 1, chosen + runs, chosen)) {
            for (std::size_t d = 0; d < size; ++d) {
                store(to + d * runs, Vec<T>(values[*chosen * size + d]));
            }
        } else if (size < runs) {
            for (std::size_t lane = 0; lane < runs; ++lane) {
                for (std::size_t d = 0; d < size; ++d) {
                    to[d * runs + lane] = values[chosen[lane] * size + d];
                }
            }
        } else {
            for (std::size_t end = runs; end < size + runs; end += runs) {
                const std::size_t first = std::min(end, size) - runs; // the last square overlaps
                Vec<T> square[runs];
                unroll<runs>(IBFAST_UNROLLED(lane) {
                    square[lane] = load(values + chosen[lane] * size + first);
                });
                transpose(square);
                unroll<runs>(IBFAST_UNROLLED(d) { store(to + (first + d) * runs, square[d]); });
            }
        }
    }

    std::size_t size_;
    mutable std::vector<std::size_t> kept_; // which examples are in laid_
    Buffer<T> laid_;
};

} // namespace

template <class T>
std::unique_ptr<Model> sequential_model(const Stack& stack, Examples<T> examples) {
    Chain<T> chain(stack, examples);
    const std::size_t tile = chain.tile(1);
    if (auto fused = few_inputs_model(stack, examples)) {
        return fused;
    }
    return std::make_unique<Sequential<T>>(std::move(chain), tile, 1);
}
template std::unique_ptr<Model> sequential_model(const Stack&, Examples<float>);
template std::unique_ptr<Model> sequential_model(const Stack&, Examples<double>);

template <class T> std::unique_ptr<Model> sequential_in_lanes(Stack stack, Examples<T> examples) {
    for (Description& layer : stack) {
        if (auto* dense = std::get_if<Dense>(&layer)) {
            dense->runs = lanes<T>;
        } else if (auto* embedding = std::get_if<Embedding>(&layer)) {
            embedding->runs = lanes<T>;
        } else if (auto* bias = std::get_if<Bias>(&layer)) {
            bias->channels *= lanes<T>;
        } else if (!std::holds_alternative<Activation>(layer)) {
            return nullptr;
        }
    }
    // A ReLU between two dense layers goes into their products, which spares two passes.
    for (std::size_t l = 1; l + 1 < stack.size(); ++l) {
        auto *before = std::get_if<Dense>(&stack[l - 1]),
             *after = std::get_if<Dense>(&stack[l + 1]);
        const auto* between = std::get_if<Activation>(&stack[l]);
        if (before && after && between && between->name == "relu") {
            before->rectified = after->gated = true;
            stack.erase(stack.begin() + static_cast<std::ptrdiff_t>(l));
        }
    }
    return std::make_unique<InLanes<T>>(Chain<T>(stack, examples, lanes<T>));
}
template std::unique_ptr<Model> sequential_in_lanes(Stack, Examples<float>);
template std::unique_ptr<Model> sequential_in_lanes(Stack, Examples<double>);

} // namespace ibfast::layers
