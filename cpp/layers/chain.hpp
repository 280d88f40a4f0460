// The layers of a stack, and where each one's weights and values lie.
#pragma once

#include <algorithm>

#include "layers/layer.hpp"
#include "runtime/buffer.hpp"

namespace ibfast::layers {

// Values are held in frames. A frame has the input of each layer, the last one's output, and then
// the layers' rooms. Places in it count for one example.
template <class T> class Chain {
  public:
    struct Link {
        Made<T> layer;
        std::size_t weights, sum; // the sum leaves out idle weights
        std::size_t input, output, room;
    };

    // Weights, and the values at those for `count` examples. Or a move of both, or gradients.
    struct Frame {
        const T* weights;
        T* values;
        std::size_t count, pitch;             // the latter is the most examples that fit
        const T* examples = nullptr;          // the first layer's input, which no move changes
        const std::size_t* lengths = nullptr; // of those, as in `Operands`

        T* operator[](std::size_t place) const { return values + place * pitch; }
    };

    // With several runs, all its sizes count every run's numbers.
    Chain(const Stack& stack, Examples<T> examples, std::size_t runs = 1)
        : examples(examples), outputs(examples.size * runs) {
        std::size_t rooms = 0;
        for (const Description& description : stack) {
            auto layer = std::visit([&](const auto& one) { return make_layer<T>(one, outputs); },
                                    description);
            const auto sizes = layer->sizes;
            require_fit(sum > 0 ? !std::holds_alternative<Embedding>(description)
                                : !std::holds_alternative<Bias>(description));
            first_weighted += sum == 0 && sizes.weights == 0 ? 1 : 0;
            smooth = smooth && (sum == 0 || layer->smooth());
            links.push_back({std::move(layer), weights, sum, size, size + sizes.inputs, rooms});
            weights += sizes.weights + sizes.idle;
            sum += sizes.weights;
            work += sizes.work;
            size += sizes.inputs;
            rooms += sizes.room;
            outputs = sizes.outputs;
        }
        require_fit(sum > 0);
        values = size + outputs;
        size = values + rooms;
        if (runs == 1) {
            find_lengths();
        }
    }

    // The frame of a tile. Consecutive examples are read where they are, and others are copied
    // into it, unless they are `loaded`.
    Frame frame_of(const Tile& tile, const T* all_weights, bool loaded) const {
        Frame frame{all_weights, static_cast<T*>(tile.scratch), tile.size, tile.pitch};
        const Batch chosen(tile.examples, tile.size);
        const auto gap =
            std::ranges::adjacent_find(chosen, [](auto a, auto b) { return b != a + 1; });
        if (gap == chosen.end()) {
            frame.examples = examples.values + chosen[0] * examples.size;
            frame.lengths = lengths_.empty() ? nullptr : &lengths_[chosen[0]];
            return frame;
        }
        frame.examples = frame[0];
        for (std::size_t i = 0; i < tile.size && !loaded; ++i) {
            std::copy_n(examples.values + chosen[i] * examples.size, examples.size,
                        frame[0] + i * examples.size);
        }
        return frame;
    }

    // Another frame for the same examples, which follows that one in memory.
    Frame after(const Frame& frame, const T* move = nullptr) const {
        return {move, frame[size], frame.count, frame.pitch};
    }

    // Layer l's operands.
    [[nodiscard]] Operands<T> at(std::size_t l, const Frame& frame) const {
        const Link& link = links[l];
        const bool first = l == 0 || (!frame.examples && l == first_weighted);
        return {frame.weights + link.weights, first ? frame.examples : frame[link.input],
                frame.count, frame[values + link.room], first ? frame.lengths : nullptr};
    }

    // Where layer l's gradients go. That in its input takes the input's place in `frame`.
    Gradients<T> to(std::size_t l, const Frame& frame, double* all_sums, bool add) const {
        return {l > first_weighted ? frame[links[l].input] : nullptr, all_sums + links[l].sum,
                false, add};
    }

    void forward(const Frame& frame) const {
        for (std::size_t l = 0; l < links.size(); ++l) {
            links[l].layer->forward(at(l, frame), frame[links[l].output]);
        }
    }

    // From the slopes in the outputs in `gradients`, which may be the frame itself.
    void backward(const Frame& frame, const Frame& gradients, double* all_sums, bool add) const {
        for (std::size_t l = links.size(); l-- > first_weighted;) {
            links[l].layer->vjp(at(l, frame), gradients[links[l].output],
                                to(l, gradients, all_sums, add));
        }
    }

    [[nodiscard]] T* outputs_in(const Frame& frame) const { return frame[links.back().output]; }

    // Puts the idle weights' zeros back.
    void spread(const double* all_sums, double* gradient) const {
        for (const Link& link : links) {
            const auto& sizes = link.layer->sizes;
            gradient = std::copy_n(all_sums + link.sum, sizes.weights, gradient);
            gradient = std::fill_n(gradient, sizes.idle, 0);
        }
    }

    // The best number of examples in a tile, given how many frames each needs.
    [[nodiscard]] std::size_t tile(std::size_t frames) const {
        const std::size_t bytes = frames * (values - examples.size) * sizeof(T);
        // Dense layers need enough examples to repay a pass over their weights, even out of cache.
        const std::size_t repaying = std::min(largest_tile, 8 * sum * sizeof(T) / bytes);
        const std::size_t fitting = std::min(largest_tile, cached_bytes / bytes);
        const std::size_t half =
            std::max(least_halved, (examples.count + 1) / 2); // for two threads
        const std::size_t best = std::min(half, std::max({repaying, fitting, std::size_t{1}}));
        return (best + Tile::padding - 1) / Tile::padding * Tile::padding;
    }

    const Examples<T> examples;
    std::vector<Link> links;
    std::size_t weights = 0, sum = 0, work = 0, outputs;
    std::size_t values = 0, size = 0; // of a frame, without and with the rooms
    std::size_t first_weighted = 0;   // nothing before this layer has a derivative
    bool smooth = true;

  private:
    static constexpr std::size_t largest_tile = 256, least_halved = 64;
    static constexpr std::size_t cached_bytes = std::size_t{3} << 18; // most of an L2 cache

    // They are kept only if the zeros make up a fifth of the data, as after a rotation by QR.
    void find_lengths() {
        lengths_.assign(examples.count, examples.size);
        std::size_t zeros = 0;
        for (std::size_t n = 0; n < examples.count; ++n) {
            const T* example = examples.values + n * examples.size;
            for (; lengths_[n] > 1 && example[lengths_[n] - 1] == 0; ++zeros) {
                --lengths_[n];
            }
        }
        lengths_.resize(5 * zeros > examples.count * examples.size ? examples.count : 0);
    }

    std::vector<std::size_t> lengths_;
};

} // namespace ibfast::layers
