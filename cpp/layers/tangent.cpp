// A stack of layers together with its derivative along a move of the weights.
#include "layers/chain.hpp"
#include "linalg/dense.hpp"
#include "models/slopes.hpp"

namespace ibfast::layers {
namespace {

// It has four frames: the values, their derivatives, and the gradients in each of those.
class Tangent final : public Model {
  public:
    explicit Tangent(Chain<double> chain)
        : Model({.weights = 2 * chain.weights,
                 .examples = chain.examples.count,
                 .outputs = 2 * chain.outputs,
                 .sum = 2 * chain.sum,
                 .work = 3 * chain.work,
                 .tile = chain.tile(frames),
                 .scratch = frames * chain.size}),
          chain_(std::move(chain)) {}

    void prepare(const double* weights) override { weights_ = weights; }

    void forward(const Tile& tile) const override {
        const auto values = chain_.frame_of(tile, weights_, false);
        const auto moves = chain_.after(values, weights_ + chain_.weights);
        chain_.forward(values);
        for (std::size_t l = chain_.first_weighted; l < chain_.links.size(); ++l) {
            const auto& link = chain_.links[l];
            link.layer->jvp(chain_.at(l, values), chain_.at(l, moves), moves[link.output]);
        }
        const std::size_t outputs = chain_.outputs;
        transpose(tile.size, outputs, chain_.outputs_in(values), outputs, tile.values, tile.pitch);
        transpose(tile.size, outputs, chain_.outputs_in(moves), outputs,
                  tile.values + outputs * tile.pitch, tile.pitch);
    }

    void accumulate(const Tile& tile, bool add, double* sum) const override {
        const auto values = chain_.frame_of(tile, weights_, true);
        const auto moves = chain_.after(values, weights_ + chain_.weights);
        const auto in_values = chain_.after(moves), in_moves = chain_.after(in_values);
        const std::size_t outputs = chain_.outputs;
        drop_negligible_slopes<double>(tile, sizes.outputs);
        transpose(outputs, tile.size, tile.values, tile.pitch, chain_.outputs_in(in_values),
                  outputs);
        transpose(outputs, tile.size, tile.values + outputs * tile.pitch, tile.pitch,
                  chain_.outputs_in(in_moves), outputs);
        chain_.backward(values, in_moves, sum + chain_.sum, add);
        for (std::size_t l = chain_.links.size(); l-- > chain_.first_weighted;) {
            const auto& link = chain_.links[l];
            const auto at = chain_.at(l, values);
            auto to = chain_.to(l, in_values, sum, add);
            link.layer->vjp(at, in_values[link.output], to);
            to.add_input = to.add_weights = true;
            link.layer->vjp_of_jvp(at, chain_.at(l, moves), in_moves[link.output], to);
        }
    }

    void finish(const double* /*weights*/, const double* sum, double* gradient) override {
        chain_.spread(sum, gradient);
        chain_.spread(sum + chain_.sum, gradient + chain_.weights);
    }

  private:
    static constexpr std::size_t frames = 4;

    Chain<double> chain_;
    const double* weights_ = nullptr;
};

} // namespace

std::unique_ptr<Model> tangent_model(const Stack& stack, Examples<double> examples) {
    return std::make_unique<Tangent>(Chain<double>(stack, examples));
}

} // namespace ibfast::layers
