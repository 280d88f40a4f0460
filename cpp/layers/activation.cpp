#include "layers/activations.hpp"
#include "layers/layer.hpp"

namespace ibfast::layers {
namespace {

template <class T, class Formula> class ActivationLayer final : public Layer<T> {
  public:
    ActivationLayer(Formula formula, std::size_t size)
        : Layer<T>({.inputs = size,
                    .outputs = size,
                    .work = costly ? costly_work * size : 0,
                    .room = costly ? size : 0}),
          formula_(formula) {}

    void forward(const Operands<T>& at, T* output) const override {
        for_each(at, [=](auto i, Taylor<V> f) {
            i.store(output, f.value);
            if constexpr (costly) {
                i.store(at.room, f.slope);
            }
        });
    }

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        times_slopes(at, upstream, to.add_input, to.input);
    }

    void jvp(const Operands<T>& at, const Operands<T>& move, T* change) const override {
        times_slopes(at, move.input, false, change);
    }

    void vjp_of_jvp(const Operands<T>& at, const Operands<T>& move, const T* upstream,
                    const Gradients<T>& to) const override {
        if constexpr (Formula::degree != 1) {
            for_each(at, [&](auto i, Taylor<V> f) {
                const V factor = i.load(move.input) * i.load(upstream);
                i.store(to.input, fma(f.curvature, factor, i.load(to.input)));
            });
        }
    }

    [[nodiscard]] bool smooth() const override { return formula_.smooth(); }

  private:
    using V = Vec<T>;

    // What is not a polynomial takes about this many multiplications, so its slopes are kept.
    static constexpr bool costly = Formula::degree == 0;
    static constexpr std::size_t costly_work = 20;

    // Calls body(place, the formula there) for each vector of inputs.
    template <class Body> IBFAST_INLINE void for_each(const Operands<T>& at, Body body) const {
        for_each_vector<T>(at.count * this->sizes.inputs,
                           [=, formula = formula_, input = at.input](auto i)
                               IBFAST_FORCED { body(i, formula.at(i.load(input))); });
    }

    void times_slopes(const Operands<T>& at, const T* factors, bool add, T* out) const {
        const auto body = [=, formula = formula_, input = at.input,
                           room = at.room](auto i) IBFAST_FORCED {
            const V slope = costly ? i.load(room) : formula.at(i.load(input)).slope;
            i.store(out, add ? fma(slope, i.load(factors), i.load(out)) : slope * i.load(factors));
        };
        for_each_vector<T>(at.count * this->sizes.inputs, body);
    }

    Formula formula_;
};

} // namespace

template <class T> Made<T> make_layer(const Activation& activation, std::size_t inputs) {
    return with_formula(activation.name, [&]<class Formula>(Formula formula) -> Made<T> {
        return std::make_unique<ActivationLayer<T, Formula>>(formula, inputs);
    });
}
template Made<float> make_layer(const Activation&, std::size_t);
template Made<double> make_layer(const Activation&, std::size_t);

} // namespace ibfast::layers
