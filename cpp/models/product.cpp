#include "models/coordinates.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

constexpr std::size_t deepest = 512; // as the bindings require

// Calls body(depth), with a constant for the usual depths so that their layers stay in registers.
template <class Body> IBFAST_INLINE void with_depth(std::size_t depth, Body body) {
    if (depth == 1) {
        body(std::integral_constant<std::size_t, 1>{});
    } else if (depth == 2) {
        body(std::integral_constant<std::size_t, 2>{});
    } else if (depth == 3) {
        body(std::integral_constant<std::size_t, 3>{});
    } else {
        body(depth);
    }
}

class Product final : public Map {
  public:
    Product(std::size_t depth, std::size_t pairs, std::size_t reals)
        : Map(depth * (2 * pairs + reals), 2 * pairs + reals), depth_(depth), pairs_(pairs),
          gain_(pair_gain(depth)) {}

    void predict(const double* weights, double* predictor) override {
        with_depth(depth_, [=, pairs = pairs_, size = predictor_size, gain = gain_](auto depth) {
            for_each_coordinate(pairs, size, [=]<class N>(N, std::size_t i) {
                N product = N::read(weights + i, pairs).times(gain);
                for (std::size_t l = 1; l < depth; ++l) {
                    product = product.times(N::read(weights + l * size + i, pairs));
                }
                product.write(predictor + i, pairs);
            });
        });
    }

    // Each layer gets upstream times the conjugates of the layers before it, then of those after.
    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        with_depth(depth_, [=, pairs = pairs_, size = predictor_size, gain = gain_](auto depth) {
            for_each_coordinate(pairs, size, [=]<class N>(N, std::size_t i) {
                constexpr std::size_t room = std::is_integral_v<decltype(depth)> ? deepest : 3;
                N layers[room], before[room];
                before[0] = N::read(upstream + i, pairs).times(gain);
                for (std::size_t l = 1; l < depth; ++l) {
                    layers[l - 1] = N::read(weights + (l - 1) * size + i, pairs);
                    before[l] = before[l - 1].times_conj(layers[l - 1]);
                }
                N after = N::read(weights + (depth - 1) * size + i, pairs);
                before[depth - 1].write(gradient + (depth - 1) * size + i, pairs);
                for (std::size_t l = depth - 1; l-- > 0;) {
                    before[l].times_conj(after).write(gradient + l * size + i, pairs);
                    after = after.times(layers[l]);
                }
            });
        });
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        const std::size_t pairs = pairs_, size = predictor_size, end = weight_count;
        for_each_coordinate(pairs, size, [=, gain = gain_]<class N>(N, std::size_t i) {
            N product = N::read(weights + i, pairs), slope = N::read(move + i, pairs);
            for (std::size_t at = i + size; at < end; at += size) {
                const N factor = N::read(weights + at, pairs);
                slope = slope.times(factor).plus(product.times(N::read(move + at, pairs)));
                product = product.times(factor);
            }
            slope.times(gain).write(change + i, pairs);
        });
    }

    [[nodiscard]] std::unique_ptr<Map> in_lanes(std::size_t runs) const override {
        return product_map(depth_, pairs_ * runs, (predictor_size - 2 * pairs_) * runs);
    }

  private:
    std::size_t depth_, pairs_;
    double gain_;
};

} // namespace

std::unique_ptr<Map> product_map(std::size_t depth, std::size_t pairs, std::size_t reals) {
    return std::make_unique<Product>(depth, pairs, reals);
}

} // namespace ibfast
