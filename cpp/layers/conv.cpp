#include <algorithm>
#include <functional>

#include "layers/layer.hpp"

namespace ibfast::layers {
namespace {

constexpr std::size_t transform_work = 30; // about an FFT's multiplications, for each value

template <class T> class ConvLayer final : public Bilinear<T> {
  public:
    ConvLayer(const Conv& conv, std::size_t inputs, std::size_t outputs)
        : Bilinear<T>({.inputs = inputs,
                       .outputs = outputs,
                       .weights = conv.groups * conv.geometry.bank_size(),
                       .work = transform_work * (inputs + outputs),
                       .room = std::max(inputs, outputs)}),
          conv_(conv) {}

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        std::vector<T> filters(this->sizes.weights);
        convolve_backward(job(at), at.input, at.weights, upstream, to.input ? at.room : nullptr,
                          filters.data(), 1);
        deliver(filters.data(), filters.size(), to.weights, to.add_weights);
        if (to.input) {
            deliver(at.room, at.count * this->sizes.inputs, to.input, to.add_input);
        }
    }

  private:
    void apply(const Operands<T>& at, T* output, bool add) const override {
        convolve(job(at), at.input, at.weights, add ? at.room : output, 1);
        if (add) {
            deliver(at.room, at.count * this->sizes.outputs, output, true);
        }
    }

    [[nodiscard]] Convolution job(const Operands<T>& at) const {
        return {conv_.geometry, conv_.scale, layer_pairing(at.count, conv_.groups)};
    }

    template <class To> static void deliver(const T* from, std::size_t size, To* to, bool add) {
        add ? std::transform(from, from + size, to, to, std::plus()) : std::copy_n(from, size, to);
    }

    Conv conv_;
};

} // namespace

template <class T> Made<T> make_layer(const Conv& conv, std::size_t inputs) {
    const Geometry& geometry = conv.geometry;
    require_fit(geometry.is_valid() &&
                inputs == conv.groups * geometry.inputs * geometry.size(&Axis::signal));
    return std::make_unique<ConvLayer<T>>(
        conv, inputs, conv.groups * geometry.outputs * geometry.size(&Axis::output));
}
template Made<float> make_layer(const Conv&, std::size_t);
template Made<double> make_layer(const Conv&, std::size_t);

} // namespace ibfast::layers
