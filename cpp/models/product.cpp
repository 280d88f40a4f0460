#include <cmath>

#include "models/map.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

// One coordinate, or a vector of them, with its imaginary part `pairs` further on if it has one.
template <class V, bool Paired> struct Number {
    V re, im;

    static IBFAST_INLINE Number read(const double* at, std::size_t pairs) {
        if constexpr (std::is_same_v<V, double>) {
            return {*at, Paired ? at[pairs] : 0};
        } else {
            return {load(at), Paired ? load(at + pairs) : V(0)};
        }
    }
    IBFAST_INLINE void write(double* at, std::size_t pairs) const {
        __builtin_memcpy(at, &re, sizeof re);
        if constexpr (Paired) {
            __builtin_memcpy(at + pairs, &im, sizeof im);
        }
    }
    [[nodiscard]] IBFAST_INLINE Number times(double gain) const {
        return Paired ? Number{re * gain, im * gain} : *this;
    }
    [[nodiscard]] IBFAST_INLINE Number times(Number b) const {
        return Paired ? Number{re * b.re - im * b.im, re * b.im + im * b.re}
                      : Number{re * b.re, im};
    }
    [[nodiscard]] IBFAST_INLINE Number times_conj(Number b) const {
        return Paired ? Number{re * b.re + im * b.im, im * b.re - re * b.im}
                      : Number{re * b.re, im};
    }
};

class Product final : public Map {
  public:
    Product(std::size_t depth, std::size_t pairs, std::size_t reals)
        : Map(depth * (2 * pairs + reals), 2 * pairs + reals), depth_(depth), pairs_(pairs),
          gain_(std::pow(2.0, (1 - static_cast<double>(depth)) / 2)) {}

    void predict(const double* weights, double* predictor) override {
        const std::size_t depth = depth_, pairs = pairs_, size = predictor_size;
        for_each_coordinate([=, gain = gain_]<class N>(N, std::size_t i) {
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
        for_each_coordinate([=, gain = gain_]<class N>(N, std::size_t i) {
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

  private:
    template <class Body> IBFAST_INLINE void for_each_coordinate(Body body) const {
        sweep<true>(0, pairs_, body);
        sweep<false>(2 * pairs_, predictor_size, body);
    }

    // The last vector overlaps the one before and writes the same values again.
    template <bool Paired, class Body>
    static IBFAST_INLINE void sweep(std::size_t first, std::size_t end, Body body) {
        constexpr std::size_t width = lanes<double>;
        if (end - first < width) {
            for (std::size_t i = first; i < end; ++i) {
                body(Number<double, Paired>{}, i);
            }
            return;
        }
        for (std::size_t i = first; i < end; i += width) {
            body(Number<Vec<double>, Paired>{}, std::min(i, end - width));
        }
    }

    std::size_t depth_, pairs_;
    double gain_;
};

} // namespace

std::unique_ptr<Map> product_map(std::size_t depth, std::size_t pairs, std::size_t reals) {
    return std::make_unique<Product>(depth, pairs, reals);
}

} // namespace ibfast
