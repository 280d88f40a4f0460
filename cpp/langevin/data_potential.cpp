// A weighted sum of terms plus a Gaussian prior, with gradients from minibatches.
#include <algorithm>

#include "langevin/noise.hpp"
#include "langevin/potential.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

class DataPotential final : public Potential {
  public:
    DataPotential(std::shared_ptr<Terms> terms, DataOptions options)
        : Potential(terms->dim), terms_(std::move(terms)), options_(std::move(options)),
          all_(terms_->count + 8), batch_(options_.batch + 16), next_(batch_), correction_(dim) {
        for (std::size_t i = 0; i < all_.size(); ++i) {
            all_[i] = std::min(i, terms_->count - 1);
        }
        if (!options_.centre.empty()) {
            at_centre_.resize(dim);
            terms_->sum(options_.centre.data(), all_.data(), terms_->count, false,
                        at_centre_.data());
        }
    }

    [[nodiscard]] Arrangement arrangement() const override { return Arrangement::by_chain; }

    void evaluate(const Block& block, const double* x, double* values, double* gradient) override {
        const double *prior = options_.prior.data(), weight = options_.weight;
        for (std::size_t c = 0; c < block.size; ++c, x += dim) {
            double* slopes = gradient ? gradient + c * dim : nullptr;
            if (values || options_.batch == 0) {
                const double sum =
                    terms_->sum(x, all_.data(), terms_->count, values != nullptr, slopes);
                if (values) {
                    values[c] = weight * sum;
                    for (std::size_t i = 0; i < dim; ++i) {
                        values[c] += 0.5 * prior[i] * x[i] * x[i];
                    }
                }
            } else {
                draw(block, c);
                estimate(x, slopes);
            }
            for (std::size_t i = 0, size = slopes ? dim : 0; i < size; ++i) {
                slopes[i] = weight * slopes[i] + prior[i] * x[i];
            }
        }
    }

  private:
    // Random rows miss the cache, so each minibatch is drawn and fetched one turn ahead.
    void draw(const Block& block, std::size_t c) {
        const Counter now{block.seed, block.chains[c], block.step};
        if (now.chain == ahead_.chain && now.step == ahead_.step && now.seed == ahead_.seed) {
            std::swap(batch_, next_);
        } else {
            draw_rows(now, terms_->count, options_.batch, batch_.data());
        }
        const std::size_t following = (c + 1) % block.size;
        ahead_ = {block.seed, block.chains[following], block.step + (following == 0 ? 1 : 0)};
        draw_rows(ahead_, terms_->count, options_.batch, next_.data());
        terms_->prefetch(next_.data(), options_.batch);
    }

    void estimate(const double* x, double* slopes) {
        const double factor =
            static_cast<double>(terms_->count) / static_cast<double>(options_.batch);
        terms_->sum(x, batch_.data(), options_.batch, false, slopes);
        if (options_.centre.empty()) {
            scale(factor, slopes, slopes, dim);
            return;
        }
        terms_->sum(options_.centre.data(), batch_.data(), options_.batch, false,
                    correction_.data());
        add_scaled(slopes, -1, correction_.data(), correction_.data(), dim);
        add_scaled(at_centre_.data(), factor, correction_.data(), slopes, dim);
    }

    std::shared_ptr<Terms> terms_;
    DataOptions options_;
    std::vector<std::size_t> all_, batch_, next_;
    std::vector<double> correction_, at_centre_;
    Counter ahead_{0, most_chains, 0}; // what next_ was drawn for
};

} // namespace

std::shared_ptr<Potential> data_potential(std::shared_ptr<Terms> terms, DataOptions options) {
    return std::make_shared<DataPotential>(std::move(terms), std::move(options));
}

} // namespace ibfast
