// Functions to sample from or to minimise. One keeps scratch, so it serves a single thread.
#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "langevin/block.hpp"

namespace ibfast {

// How a part of the loop would like its block.
enum class Arrangement : std::uint8_t {
    any,
    by_chain,    // each chain's coordinates are contiguous
    all_at_once, // the same, with every chain in one block, on one thread: it calls into Python
};

class Potential {
  public:
    explicit Potential(std::size_t dim) : dim(dim) {}
    virtual ~Potential() = default;

    [[nodiscard]] virtual Arrangement arrangement() const { return Arrangement::any; }

    // Either result may be null. Values are exact, and a gradient alone may be a random estimate.
    virtual void evaluate(const Block& block, const double* x, double* values,
                          double* gradient) = 0;

    const std::size_t dim;
};

// (x - mean)' precision (x - mean) / 2, where `precision` holds the diagonal or all rows.
std::shared_ptr<Potential> quadratic(std::vector<double> precision, std::vector<double> mean);

// In one dimension, with the lowest power first.
std::shared_ptr<Potential> polynomial(std::vector<double> coefficients);

// It returns the value at one point, and writes the gradient there.
using Function = double (*)(const double* x, double* gradient, std::intptr_t dim);
std::shared_ptr<Potential> compiled(Function function, std::size_t dim);
// If this thread is in such a function, has `error` thrown once that returns, and says so.
bool fail_compiled(const std::exception_ptr& error);

// The constant, plus each part times its factor. There is at least one part.
std::shared_ptr<Potential> weighted_sum(std::vector<std::shared_ptr<Potential>> parts,
                                        std::vector<double> factors, double constant);

// One loss per example.
class Terms {
  public:
    Terms(std::size_t count, std::size_t dim) : count(count), dim(dim) {}
    virtual ~Terms() = default;

    // The sum over `size` examples, if `valued`, and its gradient if that is not null. The list
    // goes on with valid examples to a multiple of 8.
    virtual double sum(const double* x, const std::size_t* examples, std::size_t size, bool valued,
                       double* gradient) = 0;

    // A hint that these examples come next.
    virtual void prefetch(const std::size_t* /*examples*/, std::size_t /*size*/) const {}

    const std::size_t count, dim;
};

struct DataOptions {
    double weight;              // of the sum
    std::vector<double> prior;  // precisions of a centred Gaussian, one per coordinate
    std::size_t batch;          // 0 for exact gradients
    std::vector<double> centre; // of the control variate, or empty
};

std::shared_ptr<Potential> data_potential(std::shared_ptr<Terms> terms, DataOptions options);

} // namespace ibfast
