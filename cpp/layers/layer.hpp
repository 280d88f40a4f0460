// A layer y = f(w, x), with its first two derivatives, over the number type T.
#pragma once

#include <stdexcept>

#include "layers/description.hpp"

namespace ibfast::layers {

// Where a layer is evaluated, or a move from there. Arrays of values are (count, size), unpadded.
template <class T> struct Operands {
    const T* weights;
    const T* input; // null in a move that leaves the input alone
    std::size_t count;
    T* room = nullptr; // the layer's own, which lasts from `forward` to its derivatives
    // If given, each example's input is zero from this place on.
    const std::size_t* lengths = nullptr;
};

// Where gradients go. Those in the weights are summed over the examples, in double.
template <class T> struct Gradients {
    T* input; // null if not wanted. It may take the place of the input itself
    double* weights;
    bool add_input, add_weights; // else they are overwritten
};

// A layer holds no weights and no values, so it serves any number of threads.
template <class T> class Layer {
  public:
    struct Sizes {
        std::size_t inputs, outputs; // of one example
        std::size_t weights = 0;
        std::size_t idle = 0; // weights after those, which never reach an output
        std::size_t work = 0; // about the multiplications in one example's outputs
        std::size_t room = 0; // for each example
    };

    explicit Layer(Sizes sizes) : sizes(sizes) {}
    virtual ~Layer() = default;

    virtual void forward(const Operands<T>& at, T* output) const = 0;

    // The gradient of <upstream, y>.
    virtual void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const = 0;

    // The derivative of y along the move.
    virtual void jvp(const Operands<T>& at, const Operands<T>& move, T* change) const = 0;

    // Adds the gradient of <upstream, jvp(at, move)> in `at`. It is zero for a layer that is
    // linear, or linear between kinks.
    virtual void vjp_of_jvp(const Operands<T>& /*at*/, const Operands<T>& /*move*/,
                            const T* /*upstream*/, const Gradients<T>& /*to*/) const {}

    // False if it has kinks.
    [[nodiscard]] virtual bool smooth() const { return true; }

    const Sizes sizes;
};

// A layer that is linear in its weights and in its input. The product rule gives its derivatives.
template <class T> class Bilinear : public Layer<T> {
  public:
    using Layer<T>::Layer;

    void forward(const Operands<T>& at, T* output) const final { apply(at, output, false); }

    void jvp(const Operands<T>& at, const Operands<T>& move, T* change) const final {
        apply({move.weights, at.input, at.count, at.room, at.lengths}, change, false);
        if (move.input) {
            apply({at.weights, move.input, at.count, at.room}, change, true);
        }
    }

    void vjp_of_jvp(const Operands<T>& at, const Operands<T>& move, const T* upstream,
                    const Gradients<T>& to) const final {
        if (move.input) {
            this->vjp({move.weights, move.input, at.count, at.room}, upstream, to);
        }
    }

  private:
    virtual void apply(const Operands<T>& at, T* output, bool add) const = 0;
};

inline void require_fit(bool fits) {
    if (!fits) {
        throw std::invalid_argument("a layer does not fit its input");
    }
}

// The layer for `inputs` values in each example. Each kind is a file of its own.
template <class T> using Made = std::unique_ptr<Layer<T>>;
template <class T> Made<T> make_layer(const Dense& dense, std::size_t inputs);
template <class T> Made<T> make_layer(const Conv& conv, std::size_t inputs);
template <class T> Made<T> make_layer(const Embedding& embedding, std::size_t inputs);
template <class T> Made<T> make_layer(const Bias& bias, std::size_t inputs);
template <class T> Made<T> make_layer(const Activation& activation, std::size_t inputs);
template <class T> Made<T> make_layer(const Pool& pool, std::size_t inputs);

} // namespace ibfast::layers
