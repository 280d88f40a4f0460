#include "langevin/terms.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/dense.hpp"
#include "objective/loop.hpp"
#include "runtime/buffer.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t tile = 64; // rows that are weighed while they are in cache

// Fills a tile with the margins of these rows, padded with infinity.
void margins_of(const Rows& rows, const std::size_t* chosen, std::size_t size, const double* vector,
                double* margins) {
    for (std::size_t i = 0; i < size; i += Rows::group) {
        rows.margins(chosen + i, vector, margins + i);
    }
    std::fill(margins + size, margins + ceil_div(size, 8) * 8, infinity);
}

class ModelLoss final : public Terms {
  public:
    ModelLoss(Model& model, const Loss& loss)
        : Terms(model.sizes.examples, model.sizes.weights), model_(model),
          loop_(model, loss, count, 1) {}

    double sum(const double* x, const std::size_t* examples, std::size_t size, bool valued,
               double* gradient) override {
        return loop_.sum(x, {examples, size}, valued, gradient).loss[0];
    }

    void prefetch(const std::size_t* examples, std::size_t size) const override {
        model_.prefetch({examples, size});
    }

  private:
    Model& model_;
    Loop loop_;
};

class Mixture final : public Terms {
  public:
    Mixture(const double* points, std::size_t count, std::size_t components, double scale)
        : Terms(count, components), points_(points), scale_(scale), offsets_(components),
          densities_(components), gradients_(components) {}

    double sum(const double* x, const std::size_t* examples, std::size_t size, bool valued,
               double* gradient) override {
        V total(0);
        std::fill_n(gradients_.data(), dim, V(0));
        for (std::size_t first = 0; first < size; first += V::size) {
            double lane[V::size], real[V::size];
            unroll<V::size>(IBFAST_UNROLLED(i) {
                lane[i] = points_[examples[first + i]];
                real[i] = first + i < size ? 1 : 0;
            });
            V nearest(infinity), density(0);
            for (std::size_t k = 0; k < dim; ++k) {
                offsets_[k] = (x[0] + (k > 0 ? x[k] : 0)) / scale_ - load(lane);
                nearest = min(nearest, offsets_[k] * offsets_[k]);
            }
            for (std::size_t k = 0; k < dim; ++k) {
                density += densities_[k] = exp(0.5 * (nearest - offsets_[k] * offsets_[k]));
            }
            const V share = load(real) / density;
            for (std::size_t k = 0; k < dim; ++k) {
                gradients_[k] += share * densities_[k] * offsets_[k];
            }
            total += valued ? load(real) * (0.5 * nearest - log(density)) : V(0);
        }
        for (std::size_t k = 0; gradient && k < dim; ++k) {
            gradient[k] = reduce_add(gradients_[k]) / scale_;
            gradient[0] += k > 0 ? gradient[k] : 0;
        }
        return reduce_add(total);
    }

  private:
    const double* points_;
    double scale_;
    Buffer<V> offsets_, densities_, gradients_;
};

// Gauss-Jordan elimination on [matrix, identity]. Returns log |det|.
double invert(std::size_t order, std::vector<double>& both) {
    const std::size_t pitch = 2 * order;
    double log_determinant = 0;
    for (std::size_t k = 0; k < order; ++k) {
        double *row = both.data() + k * pitch, *best = row;
        for (double* other = row; other != both.data() + both.size(); other += pitch) {
            best = std::abs(other[k]) > std::abs(best[k]) ? other : best;
        }
        std::swap_ranges(row, row + (best == row ? 0 : pitch), best);
        log_determinant += std::log(std::abs(row[k]));
        scale(1 / row[k], row, row, pitch);
        for (double* other = both.data(); other != both.data() + both.size(); other += pitch) {
            add_scaled(other, other == row ? 0 : -other[k], row, other, pitch);
        }
    }
    return log_determinant;
}

class Unmixing final : public Terms {
  public:
    Unmixing(const Rows& rows, std::size_t sources)
        : Terms(rows.count, sources * sources), rows_(rows), sources_(sources),
          filters_(sources * rows.pitch), gradients_(sources * rows.pitch), both_(2 * dim) {}

    double sum(const double* x, const std::size_t* examples, std::size_t size, bool valued,
               double* gradient) override {
        const std::size_t order = sources_, pitch = rows_.pitch;
        std::ranges::fill(both_, 0);
        for (std::size_t s = 0; s < order; ++s) {
            std::copy_n(x + s * order, order, filters_.data() + s * pitch);
            std::copy_n(x + s * order, order, both_.data() + 2 * s * order);
            both_[2 * s * order + order + s] = 1;
        }
        const double log_determinant = invert(order, both_), count = static_cast<double>(size);
        V total(0);
        for (std::size_t first = 0; first < size; first += tile) {
            const std::size_t *chosen = examples + first, part = std::min(tile, size - first);
            for (std::size_t s = 0; s < order; ++s) {
                alignas(cache_line) double values[tile];
                margins_of(rows_, chosen, part, filters_.data() + s * pitch, values);
                // The loss is 2 log(2 cosh(y / 2)), and its slope is tanh(y / 2).
                for (std::size_t i = 0; i < part; i += V::size) {
                    const V y = load(values + i), t = exp(-abs(y));
                    store(values + i, copysign((1.0 - t) / (1.0 + t), y));
                    total += valued ? select(y == infinity, V(0), abs(y) + 2.0 * log1p(t)) : V(0);
                }
                rows_.combine(chosen, values, gradient ? part : 0, first > 0 ? 1 : 0,
                              gradients_.data() + s * pitch);
            }
        }
        for (std::size_t at = 0; gradient && at < dim; ++at) {
            const std::size_t s = at / order, i = at % order;
            gradient[at] = gradients_[s * pitch + i] - count * both_[2 * i * order + order + s];
        }
        return std::isfinite(log_determinant) ? reduce_add(total) - count * log_determinant
                                              : infinity;
    }

  private:
    Rows rows_;
    std::size_t sources_;
    Buffer<double> filters_, gradients_;
    std::vector<double> both_;
};

} // namespace

std::shared_ptr<Terms> model_terms(Model& model, const Loss& loss) {
    return std::make_shared<ModelLoss>(model, loss);
}

std::shared_ptr<Terms> mixture_terms(const double* points, std::size_t count,
                                     std::size_t components, double scale) {
    return std::make_shared<Mixture>(points, count, components, scale);
}

std::shared_ptr<Terms> unmixing_terms(const Rows& rows, std::size_t sources) {
    return std::make_shared<Unmixing>(rows, sources);
}

} // namespace ibfast
