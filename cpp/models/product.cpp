#include "models/coordinates.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

class Product final : public Map {
  public:
    Product(std::size_t depth, std::size_t pairs, std::size_t reals)
        : Map(depth * (2 * pairs + reals), 2 * pairs + reals), depth_(depth), pairs_(pairs),
          gain_(pair_gain(depth)) {}

    void predict(const double* weights, double* predictor) override {
        const std::size_t depth = depth_, pairs = pairs_, size = predictor_size;
        for_each_coordinate(pairs, size, [=, gain = gain_]<class N>(N, std::size_t i) {
            N product = N::read(weights + i, pairs).times(gain);
            for (std::size_t l = 1; l < depth; ++l) {
                product = product.times(N::read(weights + l * size + i, pairs));
            }
            product.write(predictor + i, pairs);
        });
    }

    // Each layer gets upstream times the conjugates of the layers before it, then of those after.
    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        const std::size_t pairs = pairs_, size = predictor_size, last = (depth_ - 1) * size;
        for_each_coordinate(pairs, size, [=, gain = gain_]<class N>(N, std::size_t i) {
            N before = N::read(upstream + i, pairs).times(gain);
            for (std::size_t at = i; at < last; at += size) {
                before.write(gradient + at, pairs);
                before = before.times_conj(N::read(weights + at, pairs));
            }
            before.write(gradient + last + i, pairs);
            N after = N::read(weights + last + i, pairs);
            for (std::size_t at = last + i; at >= size;) {
                at -= size;
                N::read(gradient + at, pairs).times_conj(after).write(gradient + at, pairs);
                after = after.times(N::read(weights + at, pairs));
            }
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

    [[nodiscard]] std::unique_ptr<Map> abreast() const override {
        constexpr std::size_t runs = lanes<double>;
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
