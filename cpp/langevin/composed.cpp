// Potentials that call others: a user's compiled function, and sums.
#include <algorithm>
#include <utility>

#include "langevin/interrupt.hpp"
#include "langevin/potential.hpp"
#include "linalg/dense.hpp"

namespace ibfast {
namespace {

// Where an exception goes while this thread is in a compiled function, and else null.
thread_local std::exception_ptr* failure_slot = nullptr;

struct Failure {
    std::exception_ptr error;
    std::exception_ptr* outer = std::exchange(failure_slot, &error);

    ~Failure() { failure_slot = outer; }
};

// It takes any arrangement, so that in low dimensions the rest of the step stays vectorised.
class Compiled final : public Potential {
  public:
    Compiled(Function function, std::size_t dim)
        : Potential(dim), function_(function), point_(dim) {}

    void evaluate(const Block& block, const double* x, double* values, double* gradient) override {
        // Zeros, so that the function may add its terms up in place.
        const bool contiguous = block.coordinate_stride == 1 || dim == 1;
        spare_.resize(block.values());
        double* slopes = gradient && contiguous ? gradient : spare_.data();
        std::fill_n(slopes, block.values(), 0);
        Failure failure;
        for (std::size_t c = 0, size = block.size, length = dim; c < size; ++c) {
            for (std::size_t i = 0; !contiguous && i < length; ++i) {
                point_[i] = x[block.at(c, i)];
            }
            const double value = function_(contiguous ? x + c * length : point_.data(),
                                           slopes + c * length, std::intptr_t(length));
            if (failure.error) {
                std::rethrow_exception(failure.error);
            }
            if (values) {
                values[c] = value;
            }
            if (block.pacer) {
                block.pacer->finished(1);
            }
        }
        if (gradient && !contiguous) {
            transpose(slopes, block.size, dim, gradient);
        }
    }

  private:
    Function function_;
    std::vector<double> point_, spare_;
};

class Sum final : public Potential {
  public:
    Sum(std::vector<std::shared_ptr<Potential>> parts, std::vector<double> factors, double constant)
        : Potential(parts.front()->dim), parts_(std::move(parts)), factors_(std::move(factors)),
          constant_(constant) {}

    [[nodiscard]] Arrangement arrangement() const override {
        Arrangement wanted = Arrangement::any;
        for (const auto& part : parts_) {
            wanted = std::max(wanted, part->arrangement());
        }
        return wanted;
    }

    void evaluate(const Block& block, const double* x, double* values, double* gradient) override {
        const std::size_t count = values ? block.size : 0, size = gradient ? block.values() : 0;
        values_.resize(block.size + Block::padding);
        gradient_.resize(block.values());
        std::fill_n(values, count, constant_);
        std::fill_n(gradient, size, 0);
        for (std::size_t k = 0; k < parts_.size(); ++k) {
            parts_[k]->evaluate(block, x, values ? values_.data() : nullptr,
                                gradient ? gradient_.data() : nullptr);
            add_scaled(values, factors_[k], values_.data(), values, count);
            add_scaled(gradient, factors_[k], gradient_.data(), gradient, size);
        }
    }

  private:
    std::vector<std::shared_ptr<Potential>> parts_;
    std::vector<double> factors_, values_, gradient_;
    double constant_;
};

} // namespace

std::shared_ptr<Potential> compiled(Function function, std::size_t dim) {
    return std::make_shared<Compiled>(function, dim);
}

bool fail_compiled(const std::exception_ptr& error) {
    if (failure_slot && !*failure_slot) {
        *failure_slot = error;
    }
    return failure_slot != nullptr;
}

std::shared_ptr<Potential> weighted_sum(std::vector<std::shared_ptr<Potential>> parts,
                                        std::vector<double> factors, double constant) {
    return std::make_shared<Sum>(std::move(parts), std::move(factors), constant);
}

} // namespace ibfast
