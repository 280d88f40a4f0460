#include <algorithm>

#include "layers/layer.hpp"
#include "simd/vec.hpp"

namespace ibfast::layers {
namespace {

// It is a first layer, so nothing is differentiated in its input.
template <class T> class EmbeddingLayer final : public Bilinear<T> {
  public:
    EmbeddingLayer(const Embedding& embedding, std::size_t inputs)
        : Bilinear<T>({.inputs = inputs,
                       .outputs = embedding.width * embedding.runs,
                       .weights = inputs * embedding.count * embedding.width,
                       .work = inputs / embedding.runs * embedding.width}),
          count_(embedding.count), runs_(embedding.runs) {}

    void vjp(const Operands<T>& at, const T* upstream, const Gradients<T>& to) const override {
        std::fill_n(to.weights, to.add_weights ? 0 : this->sizes.weights, 0);
        for_each_row(at, [&](std::size_t output, std::size_t row, std::size_t step) {
            add_row(upstream + output, step, to.weights + row);
        });
    }

  private:
    void apply(const Operands<T>& at, T* outputs, bool add) const override {
        std::fill_n(outputs, add ? 0 : at.count * this->sizes.outputs, 0);
        for_each_row(at, [&](std::size_t output, std::size_t row, std::size_t step) {
            add_row(at.weights + row, step, outputs + output);
        });
    }

    template <class Sum> void add_row(const T* row, std::size_t step, Sum* sum) const {
        const std::size_t size = this->sizes.outputs;
        if (step == 1) {
            for_each_vector<Sum>(
                size, [=](auto i) IBFAST_FORCED { i.store(sum, i.load(sum) + i.load(row)); });
        }
        for (std::size_t i = 0; step > 1 && i < size; i += step) {
            sum[i] += row[i];
        }
    }

    // Calls body(where an example's outputs start, where a token's row starts, the step between the
    // entries of both). Runs that have the same token go together.
    template <class Body> void for_each_row(const Operands<T>& at, Body body) const {
        const std::size_t size = this->sizes.outputs, tokens = this->sizes.inputs / runs_;
        for (std::size_t i = 0; i < at.count * tokens; ++i) {
            const T* numbers = at.input + i * runs_;
            const bool shared = std::equal(numbers + 1, numbers + runs_, numbers);
            for (std::size_t lane = 0; lane < (shared ? 1 : runs_); ++lane) {
                // Python checks the numbers; this only keeps a bad one inside the table.
                const bool known = numbers[lane] >= 0 && double(numbers[lane]) < double(count_);
                const std::size_t row =
                    i % tokens * count_ + (known ? std::size_t(numbers[lane]) : 0);
                body(i / tokens * size + lane, row * size + lane, shared ? 1 : runs_);
            }
        }
    }

    std::size_t count_, runs_;
};

} // namespace

template <class T> Made<T> make_layer(const Embedding& embedding, std::size_t inputs) {
    return std::make_unique<EmbeddingLayer<T>>(embedding, inputs);
}
template Made<float> make_layer(const Embedding&, std::size_t);
template Made<double> make_layer(const Embedding&, std::size_t);

} // namespace ibfast::layers
