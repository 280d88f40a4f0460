#include <algorithm>
#include <functional>

#include "conv/layer.hpp"
#include "layers/layer.hpp"

namespace ibfast::layers {
namespace {

constexpr std::size_t transform_work = 30; // about an FFT's multiplications, for each value

// Zero padding is a circular convolution on a grid that has room for the filter's reach.
Extent grid_of(const Conv& conv) {
    if (conv.circular) {
        return conv.signal;
    }
    const auto along = [&](std::size_t Extent::* axis) {
        return std::max(conv.signal.*axis + conv.origin.*axis,
                        conv.output.*axis + conv.taps.*axis - 1 - conv.origin.*axis);
    };
    return {along(&Extent::rows), along(&Extent::columns)};
}

template <class T> class ConvLayer final : public Bilinear<T> {
  public:
    ConvLayer(const Conv& conv, std::size_t planes, Extent grid)
        : Bilinear<T>({.inputs = planes * conv.signal.size(),
                       .outputs = conv.channels * conv.output.size(),
                       .weights = conv.channels * planes * conv.taps.size(),
                       .work = transform_work * (planes + conv.channels) * grid.size(),
                       .room = (2 * planes + conv.channels) * grid.size()}),
          conv_(conv), planes_(planes), grid_(grid) {}

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        const Room room = room_of(at);
        std::vector<T> filters(this->sizes.weights);
        apply_layer_backward(
            job(at), padded(at.input, at.count * planes_, conv_.signal, room.input), at.weights,
            padded(upstream, at.count * conv_.channels, conv_.output, room.output),
            to.input ? room.gradient : nullptr, filters.data(), 1);
        for (std::size_t i = 0; i < filters.size(); ++i) {
            to.weights[i] = (to.add_weights ? to.weights[i] : 0) + filters[i];
        }
        if (to.input) {
            crop(room.gradient, at.count * planes_, conv_.signal, to.add_input, to.input);
        }
    }

  private:
    struct Room {
        T *input, *gradient, *output; // on the grid
    };

    void apply(const Operands<T>& at, T* output, bool add) const override {
        const Room room = room_of(at);
        const bool direct = !add && conv_.output == grid_;
        apply_layer(job(at), padded(at.input, at.count * planes_, conv_.signal, room.input),
                    at.weights, direct ? output : room.output, 1);
        if (!direct) {
            crop(room.output, at.count * conv_.channels, conv_.output, add, output);
        }
    }

    [[nodiscard]] ibfast::Layer job(const Operands<T>& at) const {
        return {
            {grid_, conv_.taps, conv_.origin, conv_.scale, {}}, at.count, planes_, conv_.channels};
    }

    [[nodiscard]] Room room_of(const Operands<T>& at) const {
        const std::size_t size = at.count * planes_ * grid_.size();
        return {at.room, at.room + size, at.room + 2 * size};
    }

    const T* padded(const T* planes, std::size_t count, Extent extent, T* grids) const {
        if (extent == grid_) {
            return planes;
        }
        std::fill_n(grids, count * grid_.size(), 0);
        for (std::size_t row = 0; row < count * extent.rows; ++row) {
            std::copy_n(planes + row * extent.columns, extent.columns, grids + start(row, extent));
        }
        return grids;
    }

    void crop(const T* grids, std::size_t count, Extent extent, bool add, T* planes) const {
        for (std::size_t row = 0; row < count * extent.rows; ++row, planes += extent.columns) {
            const T* from = grids + start(row, extent);
            add ? std::transform(from, from + extent.columns, planes, planes, std::plus())
                : std::copy_n(from, extent.columns, planes);
        }
    }

    // Of a row among planes of this extent, once they lie on grids.
    [[nodiscard]] std::size_t start(std::size_t row, Extent extent) const {
        return row / extent.rows * grid_.size() + row % extent.rows * grid_.columns;
    }

    Conv conv_;
    std::size_t planes_;
    Extent grid_;
};

} // namespace

template <class T> Made<T> make_layer(const Conv& conv, std::size_t inputs) {
    for (const auto axis : {&Extent::rows, &Extent::columns}) {
        require_fit(conv.origin.*axis < conv.taps.*axis &&
                    std::max(conv.taps.*axis, conv.output.*axis) <= conv.signal.*axis);
    }
    require_fit(inputs % conv.signal.size() == 0);
    return std::make_unique<ConvLayer<T>>(conv, inputs / conv.signal.size(), grid_of(conv));
}
template Made<float> make_layer(const Conv&, std::size_t);
template Made<double> make_layer(const Conv&, std::size_t);

} // namespace ibfast::layers
