#include <algorithm>
#include <limits>

#include "layers/layer.hpp"

namespace ibfast::layers {
namespace {

// Max pooling keeps in its room which entry of each window won: the first, of any that tie.
template <class T, bool Maximum> class PoolLayer final : public Layer<T> {
  public:
    PoolLayer(const Pool& pool, std::size_t planes, Extent pooled)
        : Layer<T>({.inputs = planes * pool.signal.size(),
                    .outputs = planes * pooled.size(),
                    .room = Maximum ? planes * pooled.size() : 0}),
          signal_(pool.signal), window_(pool.window), pooled_(pooled), planes_(planes) {}

    void forward(const Operands<T>& at, T* output) const override {
        if constexpr (Maximum) {
            const std::size_t size = at.count * this->sizes.outputs;
            std::fill_n(output, size, -std::numeric_limits<T>::infinity());
            std::fill_n(at.room, size, 0);
            for_each_entry(at.count, [output, x = at.input,
                                      winners = at.room](std::size_t out, std::size_t in, T entry) {
                const T value = x[in], best = output[out], winner = winners[out];
                // A NaN must win, so that it reaches the loss.
                const bool wins = (value > best) | (value != value);
                output[out] = wins ? value : best;
                winners[out] = wins ? entry : winner;
            });
        } else {
            jvp(at, at, output);
        }
    }

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        std::fill_n(to.input, to.add_input ? 0 : at.count * this->sizes.inputs, 0);
        for_each_entry(at.count, [upstream, gradient = to.input,
                                  part = parts(at)](std::size_t out, std::size_t in, T entry) {
            gradient[in] += part(upstream[out], out, entry);
        });
    }

    void jvp(const Operands<T>& at, const Operands<T>& move, T* change) const override {
        std::fill_n(change, at.count * this->sizes.outputs, 0);
        for_each_entry(at.count, [change, x = move.input,
                                  part = parts(at)](std::size_t out, std::size_t in, T entry) {
            change[out] += part(x[in], out, entry);
        });
    }

    [[nodiscard]] bool smooth() const override { return !Maximum || window_.size() == 1; }

  private:
    // Returns a function that gives the part of a value that passes between a window and an entry.
    [[nodiscard]] auto parts(const Operands<T>& at) const {
        return
            [winners = at.room, share = 1 / T(window_.size())](T value, std::size_t out, T entry) {
                return !Maximum ? share * value : winners[out] == entry ? value : 0;
            };
    }

    // Calls body(a window's place, an entry's place, its number in the window). The compiler
    // vectorises along a row of windows, if it knows their width.
    template <class Body> void for_each_entry(std::size_t count, Body body) const {
        const auto run = [=, signal = signal_, high = window_.rows, pooled = pooled_,
                          planes = count * planes_](auto wide) {
            for (std::size_t plane = 0; plane < planes; ++plane) {
                for (std::size_t row = 0; row < pooled.rows * high; ++row) {
                    const std::size_t in = plane * signal.size() + row * signal.columns;
                    const std::size_t out = plane * pooled.size() + row / high * pooled.columns;
                    const T first = T(row % high * wide);
                    for (std::size_t j = 0; j < pooled.columns; ++j) {
                        for (std::size_t k = 0; k < wide; ++k) {
                            body(out + j, in + j * wide + k, first + T(k));
                        }
                    }
                }
            }
        };
        window_.columns == 2 ? run(std::integral_constant<std::size_t, 2>{}) : run(window_.columns);
    }

    Extent signal_, window_, pooled_;
    std::size_t planes_;
};

} // namespace

template <class T> Made<T> make_layer(const Pool& pool, std::size_t inputs) {
    const Extent pooled{pool.signal.rows / pool.window.rows,
                        pool.signal.columns / pool.window.columns};
    require_fit(pooled.size() > 0 && inputs % pool.signal.size() == 0);
    const std::size_t planes = inputs / pool.signal.size();
    if (pool.maximum) {
        return std::make_unique<PoolLayer<T, true>>(pool, planes, pooled);
    }
    return std::make_unique<PoolLayer<T, false>>(pool, planes, pooled);
}
template Made<float> make_layer(const Pool&, std::size_t);
template Made<double> make_layer(const Pool&, std::size_t);

} // namespace ibfast::layers
