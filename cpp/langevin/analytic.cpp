// Potentials that are plain formulas.
#include "langevin/matrix.hpp"
#include "langevin/potential.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

class Quadratic final : public Potential {
  public:
    Quadratic(std::vector<double> precision, std::vector<double> mean)
        : Potential(mean.size()), precision_(dim, std::move(precision)), mean_(std::move(mean)) {}

    void evaluate(const Block& block, const double* x, double* values, double* gradient) override {
        scratch_.resize(2 * block.values());
        double *offsets = scratch_.data(), *slopes = gradient ? gradient : offsets + block.values();
        block.for_each(
            [=, mean = mean_.data()](auto, auto i, auto at) { offsets[at] = x[at] - mean[i]; });
        precision_.apply(block, offsets, slopes);
        if (values) {
            std::fill_n(values, block.size, 0);
            block.for_each(
                [=](auto c, auto, auto at) { values[c] += 0.5 * offsets[at] * slopes[at]; });
        }
    }

  private:
    Matrix precision_;
    std::vector<double> mean_, scratch_;
};

class Polynomial final : public Potential {
  public:
    explicit Polynomial(std::vector<double> coefficients)
        : Potential(1), coefficients_(std::move(coefficients)) {
        for (std::size_t power = 1; power < coefficients_.size(); ++power) {
            derivative_.push_back(static_cast<double>(power) * coefficients_[power]);
        }
        derivative_.resize(std::max<std::size_t>(derivative_.size(), 1));
    }

    void evaluate(const Block& block, const double* x, double* values, double* gradient) override {
        horner(coefficients_, x, values ? block.size : 0, values);
        horner(derivative_, x, gradient ? block.size : 0, gradient);
    }

  private:
    static void horner(const std::vector<double>& terms, const double* __restrict x,
                       std::size_t size, double* __restrict out) {
        const auto at = [&](auto point) {
            decltype(point) sum(terms.back());
            for (std::size_t k = terms.size() - 1; k-- > 0;) {
                sum = sum * point + terms[k];
            }
            return sum;
        };
        std::size_t c = 0;
        for (; c + lanes<double> <= size; c += lanes<double>) {
            store(out + c, at(load(x + c)));
        }
        std::transform(x + c, x + size, out + c, at);
    }

    std::vector<double> coefficients_, derivative_;
};

} // namespace

std::shared_ptr<Potential> quadratic(std::vector<double> precision, std::vector<double> mean) {
    return std::make_shared<Quadratic>(std::move(precision), std::move(mean));
}

std::shared_ptr<Potential> polynomial(std::vector<double> coefficients) {
    return std::make_shared<Polynomial>(std::move(coefficients));
}

} // namespace ibfast
