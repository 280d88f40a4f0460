#include <algorithm>

#include "layers/layer.hpp"
#include "linalg/gemm_lanes.hpp"

namespace ibfast::layers {
namespace {

// Examples that end in zeros go through in blocks, each with as many columns as its longest needs.
constexpr std::size_t block_examples = 128;

Epilogue adding(bool add) { return add ? Epilogue::add : Epilogue::overwrite; }

template <class T> class DenseLayer final : public Bilinear<T> {
  public:
    DenseLayer(const Dense& dense, std::size_t inputs)
        : Bilinear<T>({.inputs = inputs * dense.runs,
                       .outputs = dense.width * dense.runs,
                       .weights = inputs * dense.width * dense.runs,
                       .idle = (dense.rows - inputs) * dense.width * dense.runs,
                       .work = inputs * dense.width}),
          inputs_(inputs), width_(dense.width), runs_(dense.runs), rectified_(dense.rectified),
          gated_(dense.gated) {}

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        const std::size_t inputs = inputs_, width = width_;
        std::size_t written = to.add_weights ? inputs : 0; // rows of the gradient
        for_each_block(at, [&](std::size_t first, std::size_t count, std::size_t used) {
            const auto add_rows = [&](std::size_t from, std::size_t end, bool keep) {
                if (from < end) {
                    product<double>({end - from, count, width},
                                    {at.input + first * inputs + from, 1, inputs},
                                    {upstream + first * width, width}, adding(keep),
                                    {to.weights + from * width, width});
                }
            };
            add_rows(0, std::min(written, used), true);
            add_rows(written, used, false);
            written = std::max(written, used);
        });
        std::fill_n(to.weights + written * width, (inputs - written) * width, 0);
        if (to.input) {
            product<T>({at.count, width, inputs}, {upstream, width}, {at.weights, 1, width},
                       gated_ ? Epilogue::gate : adding(to.add_input), {to.input, inputs});
        }
    }

  private:
    void apply(const Operands<T>& at, T* output, bool add) const override {
        const std::size_t inputs = inputs_, width = width_;
        for_each_block(at, [&](std::size_t first, std::size_t count, std::size_t used) {
            product<T>({count, used, width}, {at.input + first * inputs, inputs},
                       {at.weights, width}, rectified_ ? Epilogue::rectify : adding(add),
                       {output + first * width, width});
        });
    }

    // Steps count entries. In lanes there is only one block, so every operand starts at its first.
    template <class Out>
    void product(ProductShape shape, Strided<const T> a, Strided<const T> b, Epilogue epilogue,
                 Strided<Out> c) const {
        const auto wide = [this]<class U>(Strided<U> one) {
            return Strided<U>{one.values, one.row_step * runs_, one.column_step * runs_};
        };
        runs_ > 1 ? multiply_lanes(shape, wide(a), wide(b), epilogue, wide(c))
                  : multiply(shape, a, b, epilogue == Epilogue::add, c);
    }

    // Calls body(first example, count, the columns that are not all zero).
    template <class Body> void for_each_block(const Operands<T>& at, Body body) const {
        const std::size_t most = at.lengths ? block_examples : at.count;
        for (std::size_t first = 0; first < at.count; first += most) {
            const std::size_t count = std::min(most, at.count - first);
            body(first, count,
                 at.lengths ? std::ranges::max(std::span(at.lengths + first, count)) : inputs_);
        }
    }

    std::size_t inputs_, width_, runs_;
    bool rectified_, gated_;
};

} // namespace

template <class T> Made<T> make_layer(const Dense& dense, std::size_t inputs) {
    inputs /= dense.runs;
    require_fit(inputs <= dense.rows);
    return std::make_unique<DenseLayer<T>>(dense, inputs);
}
template Made<float> make_layer(const Dense&, std::size_t);
template Made<double> make_layer(const Dense&, std::size_t);

} // namespace ibfast::layers
