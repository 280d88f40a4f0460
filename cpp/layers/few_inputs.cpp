// Two layers on points in the plane or in space, with the neurons in the lanes.
//
// With G[d][j] the sum over examples of slope * x[d] * activation'(z[j]), the first layer's
// gradient is G[d][j] a[j]. By Euler's identity the second's is the sum over d of G[d][j] W[d][j] /
// degree.
#include <algorithm>

#include "layers/activations.hpp"
#include "layers/description.hpp"
#include "models/slopes.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast::layers {
namespace {

using V = Vec<double>;

constexpr std::size_t most_inputs = 4, tile_size = 128;
constexpr std::size_t block = many_registers ? 3 : 1; // vectors of neurons that share each example

// It computes in double whatever the examples' type.
template <std::size_t Inputs, class Formula> class FewInputs final : public Model {
  public:
    template <class T>
    FewInputs(Examples<T> examples, std::size_t width, Formula formula)
        : Model({.weights = (Inputs + 1) * width,
                 .examples = examples.count,
                 .outputs = 1,
                 .sum = Inputs * whole_vectors<double>(width),
                 .work = (Inputs + 1) * width,
                 .tile = tile_size}),
          examples_(examples.values, examples.values + examples.count * Inputs), width_(width),
          pitch_(whole_vectors<double>(width)), formula_(formula), padded_((Inputs + 1) * pitch_) {}

    void prepare(const double* weights) override {
        for (std::size_t d = 0; d <= Inputs; ++d) {
            std::copy_n(weights + d * width_, width_, &padded_[d * pitch_]);
        }
    }

    void forward(const Tile& tile) const override {
        const Formula formula = formula_;
        for (std::size_t i = 0; i < tile.size; i += V::size) {
            double x[V::size][Inputs];
            V sums[V::size];
            unroll<V::size>(IBFAST_UNROLLED(n) {
                std::copy_n(&examples_[tile.examples[i + n] * Inputs], Inputs, x[n]);
                sums[n] = V(0);
            });
            for (std::size_t j = 0; j < pitch_; j += V::size) {
                V w[Inputs + 1];
                unroll<Inputs + 1>(IBFAST_UNROLLED(d) { w[d] = load(&padded_[d * pitch_ + j]); });
                unroll<V::size>(IBFAST_UNROLLED(n) {
                    sums[n] = fma(formula.at(hidden(x[n], w)).value, w[Inputs], sums[n]);
                });
            }
            store(tile.values + i, lane_sums(sums));
        }
    }

    void accumulate(const Tile& tile, bool add, double* sum) const override {
        drop_negligible_slopes<double>(tile, 1);
        std::size_t j = 0;
        for (; j + block * V::size <= pitch_; j += block * V::size) {
            add_neurons<block>(tile, j, add, sum);
        }
        for (; j < pitch_; j += V::size) {
            add_neurons<1>(tile, j, add, sum);
        }
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        const std::size_t width = width_, pitch = pitch_;
        for_each_vector(width, [=](auto at) {
            V second(0);
            for (std::size_t d = 0; d < Inputs; ++d) {
                const V total = at.load(sum + d * pitch);
                at.store(gradient + d * width, total * at.load(weights + Inputs * width));
                second = fma(total, at.load(weights + d * width), second);
            }
            at.store(gradient + Inputs * width, second * (1.0 / Formula::degree));
        });
    }

    [[nodiscard]] bool smooth() const override { return formula_.smooth(); }

  private:
    static IBFAST_INLINE V hidden(const double* x, const V* w) {
        V z = x[0] * w[0];
        unroll<Inputs - 1>(IBFAST_UNROLLED(d) { z = fma(V(x[d + 1]), w[d + 1], z); });
        return z;
    }

    template <std::size_t N>
    void add_neurons(const Tile& tile, std::size_t first, bool add, double* sum) const {
        const Formula formula = formula_;
        V w[N][Inputs], totals[N][Inputs];
        const auto for_each_entry = [&](auto body) IBFAST_FORCED {
            unroll<N * Inputs>(IBFAST_UNROLLED(k) {
                body(k / Inputs, k % Inputs, k % Inputs * pitch_ + first + k / Inputs * V::size);
            });
        };
        for_each_entry([&](std::size_t v, std::size_t d, std::size_t at) IBFAST_FORCED {
            w[v][d] = load(&padded_[at]);
            totals[v][d] = add ? load(sum + at) : V(0);
        });
        for (std::size_t i = 0; i < tile.size; ++i) {
            const double* x = &examples_[tile.examples[i] * Inputs];
            const V slope(tile.values[i]);
            unroll<N>(IBFAST_UNROLLED(v) {
                const V back = formula.at(hidden(x, w[v])).slope * slope;
                unroll<Inputs>(
                    IBFAST_UNROLLED(d) { totals[v][d] = fma(V(x[d]), back, totals[v][d]); });
            });
        }
        for_each_entry([&](std::size_t v, std::size_t d, std::size_t at)
                           IBFAST_FORCED { store(sum + at, totals[v][d]); });
    }

    std::vector<double> examples_;
    std::size_t width_, pitch_;
    Formula formula_;
    Buffer<double> padded_; // the weights, with each row padded by zeros to whole vectors
};

} // namespace

template <class T>
std::unique_ptr<Model> few_inputs_model(const Stack& stack, Examples<T> examples) {
    std::unique_ptr<Model> model;
    if (stack.size() != 3) {
        return model;
    }
    const auto *first = std::get_if<Dense>(&stack[0]), *last = std::get_if<Dense>(&stack[2]);
    const auto* activation = std::get_if<Activation>(&stack[1]);
    if (!first || !last || !activation || first->rows != examples.size ||
        last->rows != first->width || last->width != 1) {
        return model;
    }
    with_formula(activation->name, [&]<class Formula>(Formula formula) {
        if constexpr (Formula::degree > 0) {
            unroll<most_inputs>(IBFAST_UNROLLED(d) {
                if (examples.size == d + 1) {
                    model = std::make_unique<FewInputs<d + 1, Formula>>(examples, first->width,
                                                                        formula);
                }
            });
        }
    });
    return model;
}
template std::unique_ptr<Model> few_inputs_model(const Stack&, Examples<float>);
template std::unique_ptr<Model> few_inputs_model(const Stack&, Examples<double>);

} // namespace ibfast::layers
