// L-BFGS (Nocedal and Wright 2006, chapter 7), optionally within a box.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "runtime/buffer.hpp"

namespace ibfast::settle {

// Returns its value at a point, and writes its gradient there.
struct Function {
    std::size_t size;
    std::function<double(const double* point, double* gradient)> evaluate;
};

// It keeps a reference to its function. The latest evaluation is always at `point()`.
class Minimiser {
  public:
    // It remembers so many pairs of a step and a change of the gradient.
    Minimiser(const Function& function, std::size_t memory);

    // The function may have changed. With `upper` bounds, the lower ones are 0, and the pairs are
    // forgotten.
    void start(std::span<const double> point, std::span<const double> upper);

    // Takes steps until the gradient is that short, or for about so many evaluations or seconds.
    // Returns whether more steps would help.
    bool run(double tolerance, std::size_t most_evaluations, double seconds);

    [[nodiscard]] std::span<const double> point() const { return {now_.x.data(), size_}; }
    [[nodiscard]] double value() const { return now_.value; }
    [[nodiscard]] std::size_t evaluations() const { return evaluations_; }

  private:
    struct Iterate {
        Buffer<double> x, gradient;
        double value = 0;
    };

    void evaluate(Iterate& at);
    double load_free_gradient();
    void multiply_by_inverse_hessian();
    bool search_line();
    void remember_step();
    [[nodiscard]] bool held(std::size_t i) const;
    [[nodiscard]] float* pair(std::size_t age) const;

    const Function& function_;
    std::size_t size_, padded_, memory_, stored_ = 0, newest_ = 0, evaluations_ = 0;
    Iterate now_, trial_;
    Buffer<double> direction_, step_, change_; // a step goes against the direction
    // Each is a step and then a change, scaled to an inner product of 1. Single precision is
    // enough for an estimate of curvature, and halves the memory traffic.
    Buffer<float> pairs_;
    std::vector<double> upper_, factors_;
    double scale_ = 0; // of the initial inverse Hessian, once it is known
};

} // namespace ibfast::settle
