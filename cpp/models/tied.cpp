#include "models/coordinates.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

class Tied final : public Map {
  public:
    Tied(std::size_t depth, std::size_t size) : Map(2 * size, size), depth_(depth) {}

    void predict(const double* weights, double* predictor) override {
        for_each(weights, [=]<class N>(N u, N v, N du, N dv, std::size_t i) {
            N{u.re * du.re - v.re * dv.re, {}}.write(predictor + i, 0);
        });
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        for_each(weights, [=, this]<class N>(N, N, N du, N dv, std::size_t i) {
            const auto factor = N::read(upstream + i, 0).re * double(depth_);
            N{factor * du.re, {}}.write(gradient + i, 0);
            N{-factor * dv.re, {}}.write(gradient + predictor_size + i, 0);
        });
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        for_each(weights, [=, this]<class N>(N, N, N du, N dv, std::size_t i) {
            const N of_u = N::read(move + i, 0), of_v = N::read(move + predictor_size + i, 0);
            N{(of_u.re * du.re - of_v.re * dv.re) * double(depth_), {}}.write(change + i, 0);
        });
    }

    [[nodiscard]] std::unique_ptr<Map> in_lanes(std::size_t runs) const override {
        return tied_map(depth_, predictor_size * runs);
    }

  private:
    // Calls body(u, v, u ** (depth - 1), v ** (depth - 1), i).
    template <class Body> void for_each(const double* weights, Body body) const {
        sweep<false>(0, predictor_size, [&]<class N>(N, std::size_t i) {
            const N u = N::read(weights + i, 0), v = N::read(weights + predictor_size + i, 0);
            N du{typename N::Lanes(1), {}}, dv = du;
            for (std::size_t l = 1; l < depth_; ++l) {
                du = du.times(u);
                dv = dv.times(v);
            }
            body(u, v, du, dv, i);
        });
    }

    std::size_t depth_;
};

} // namespace

std::unique_ptr<Map> tied_map(std::size_t depth, std::size_t size) {
    return std::make_unique<Tied>(depth, size);
}

} // namespace ibfast
