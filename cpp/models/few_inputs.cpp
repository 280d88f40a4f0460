// Two layers on points in the plane or in space, with the neurons in the lanes.
//
// With G[d][j] the sum over examples of slope * x[d] * activation'(z[j]), the first layer's
// gradient is G[d][j] a[j]. By Euler's identity the second's is the sum over d of G[d][j] W[d][j] /
// degree.
#include <algorithm>

#include "models/activations.hpp"
#include "models/slopes.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr std::size_t most_inputs = 4, tile_size = 128;
constexpr std::size_t abreast =
    many_registers ? 3 : 1; // vectors of neurons that share each example

template <std::size_t Inputs, class Formula> class FewInputs final : public Model {
  public:
    FewInputs(const Rows& rows, std::size_t width, Formula formula, bool smooth)
        : Model({(Inputs + 1) * width, rows.count, 1, Inputs * whole_vectors<double>(width),
                 (Inputs + 1) * width, tile_size}),
          rows_(rows), width_(width), pitch_(whole_vectors<double>(width)), formula_(formula),
          smooth_(smooth), padded_((Inputs + 1) * pitch_) {}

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
                std::copy_n(rows_[tile.examples[i + n]], Inputs, x[n]);
                sums[n] = V(0);
            });
            for (std::size_t j = 0; j < pitch_; j += V::size) {
                V w[Inputs + 1];
                unroll<Inputs + 1>(IBFAST_UNROLLED(d) { w[d] = load(&padded_[d * pitch_ + j]); });
                unroll<V::size>(IBFAST_UNROLLED(n) {
                    sums[n] = fma(formula.value(hidden(x[n], w)), w[Inputs], sums[n]);
                });
            }
            store(tile.values + i, lane_sums(sums));
        }
    }

    void accumulate(const Tile& tile, double keep, double* sum) const override {
        drop_negligible_slopes(tile, 1);
        std::size_t j = 0;
        for (; j + abreast * V::size <= pitch_; j += abreast * V::size) {
            add_neurons<abreast>(tile, j, keep, sum);
        }
        for (; j < pitch_; j += V::size) {
            add_neurons<1>(tile, j, keep, sum);
        }
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        const std::size_t width = width_, pitch = pitch_;
        for_each_vector(width, [=](auto at) {
            V second(0);
            for (std::size_t d = 0; d < Inputs; ++d) {
                const V pull = at.load(sum + d * pitch);
                at.store(gradient + d * width, pull * at.load(weights + Inputs * width));
                second = fma(pull, at.load(weights + d * width), second);
            }
            at.store(gradient + Inputs * width, second * (1 / Formula::degree));
        });
    }

    [[nodiscard]] bool smooth() const override { return smooth_; }

  private:
    static IBFAST_INLINE V hidden(const double* x, const V* w) {
        V z = x[0] * w[0];
        unroll<Inputs - 1>(IBFAST_UNROLLED(d) { z = fma(V(x[d + 1]), w[d + 1], z); });
        return z;
    }

    template <std::size_t N>
    void add_neurons(const Tile& tile, std::size_t first, double keep, double* sum) const {
        const Formula formula = formula_;
        V w[N][Inputs], pulls[N][Inputs];
        const auto for_each_entry = [&](auto body) IBFAST_FORCED {
            unroll<N * Inputs>(IBFAST_UNROLLED(k) {
                body(k / Inputs, k % Inputs, k % Inputs * pitch_ + first + k / Inputs * V::size);
            });
        };
        for_each_entry([&](std::size_t v, std::size_t d, std::size_t at) IBFAST_FORCED {
            w[v][d] = load(&padded_[at]);
            pulls[v][d] = keep == 0 ? V(0) : keep * load(sum + at);
        });
        for (std::size_t i = 0; i < tile.size; ++i) {
            const double* x = rows_[tile.examples[i]];
            const V slope(tile.values[i]);
            unroll<N>(IBFAST_UNROLLED(v) {
                const V back = formula.back(hidden(x, w[v]), slope);
                unroll<Inputs>(
                    IBFAST_UNROLLED(d) { pulls[v][d] = fma(V(x[d]), back, pulls[v][d]); });
            });
        }
        for_each_entry([&](std::size_t v, std::size_t d, std::size_t at)
                           IBFAST_FORCED { store(sum + at, pulls[v][d]); });
    }

    Rows rows_;
    std::size_t width_, pitch_;
    Formula formula_;
    bool smooth_;
    Buffer<double> padded_; // the weights, with each row padded by zeros to whole vectors
};

} // namespace

std::unique_ptr<Model> few_inputs_model(const Rows& rows, std::size_t inputs, std::size_t width,
                                        Activation activation) {
    std::unique_ptr<Model> model;
    with_formula(activation, [&]<class Formula>(Formula formula) {
        unroll<most_inputs>(IBFAST_UNROLLED(d) {
            if (inputs == d + 1) {
                model = std::make_unique<FewInputs<d + 1, Formula>>(rows, width, formula,
                                                                    activation.smooth());
            }
        });
    });
    return model;
}

} // namespace ibfast
