// Domains and targets. One keeps scratch, so it serves a single thread.
#pragma once

#include <memory>
#include <vector>

#include "langevin/potential.hpp"

namespace ibfast {

class Set {
  public:
    explicit Set(std::size_t dim) : dim(dim) {}
    virtual ~Set() = default;

    [[nodiscard]] virtual Arrangement arrangement() const { return Arrangement::any; }
    virtual void contains(const Block& block, const double* x, Flag* inside) = 0;

    const std::size_t dim;
};

// These three hold their edges.
std::shared_ptr<Set> box(std::vector<double> low, std::vector<double> high);
std::shared_ptr<Set> shell(std::vector<double> centre, double inner, double outer);
std::shared_ptr<Set> sublevel(std::shared_ptr<Potential> potential, double level);

std::shared_ptr<Set> complement(std::shared_ptr<Set> set);
std::shared_ptr<Set> intersection(std::shared_ptr<Set> first, std::shared_ptr<Set> second);

} // namespace ibfast
