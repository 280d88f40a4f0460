#include <algorithm>
#include <functional>
#include <numeric>

#include "layers/layer.hpp"

namespace ibfast::layers {
namespace {

// It follows the layer that it belongs to, so a move always changes its input.
template <class T> class BiasLayer final : public Layer<T> {
  public:
    BiasLayer(const Bias& bias, std::size_t inputs)
        : Layer<T>({.inputs = inputs, .outputs = inputs, .weights = bias.channels}),
          positions_(inputs / bias.channels) {}

    void forward(const Operands<T>& at, T* output) const override {
        const std::size_t channels = this->sizes.weights, size = this->sizes.inputs;
        for (const T* x = at.input; x < at.input + at.count * size; x += size, output += size) {
            if (positions_ == 1) {
                std::transform(x, x + size, at.weights, output, std::plus());
                continue;
            }
            for (std::size_t c = 0, i = 0; c < channels; ++c, i += positions_) {
                std::transform(x + i, x + i + positions_, output + i,
                               [bias = at.weights[c]](T value) { return value + bias; });
            }
        }
    }

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        const std::size_t channels = this->sizes.weights, size = this->sizes.inputs;
        const T* end = upstream + at.count * size;
        std::fill_n(to.weights, to.add_weights ? 0 : channels, 0);
        for (const T* own = upstream; own < end; own += size) {
            if (positions_ == 1) {
                std::transform(own, own + size, to.weights, to.weights, std::plus());
                continue;
            }
            for (std::size_t c = 0; c < channels; ++c) {
                to.weights[c] += std::reduce(own + c * positions_, own + (c + 1) * positions_);
            }
        }
        to.add_input ? std::transform(upstream, end, to.input, to.input, std::plus())
                     : std::copy(upstream, end, to.input);
    }

    void jvp(const Operands<T>& /*at*/, const Operands<T>& move, T* change) const override {
        forward(move, change);
    }

  private:
    std::size_t positions_;
};

} // namespace

template <class T> Made<T> make_layer(const Bias& bias, std::size_t inputs) {
    require_fit(inputs % bias.channels == 0);
    return std::make_unique<BiasLayer<T>>(bias, inputs);
}
template Made<float> make_layer(const Bias&, std::size_t);
template Made<double> make_layer(const Bias&, std::size_t);

} // namespace ibfast::layers
