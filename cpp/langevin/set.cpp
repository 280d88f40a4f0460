#include "langevin/set.hpp"

#include <algorithm>
#include <functional>
#include <limits>

namespace ibfast {
namespace {

class Box final : public Set {
  public:
    Box(std::vector<double> low, std::vector<double> high)
        : Set(low.size()), low_(std::move(low)), high_(std::move(high)) {}

    void contains(const Block& block, const double* x, Flag* inside) override {
        std::fill_n(inside, block.size, 1);
        block.for_each([=, low = low_.data(), high = high_.data()](auto c, auto i, auto at) {
            inside[c] &= Flag(x[at] >= low[i]) & Flag(x[at] <= high[i]);
        });
    }

  private:
    std::vector<double> low_, high_;
};

// The points at which some function lies between two levels.
class Band final : public Set {
  public:
    Band(std::shared_ptr<Potential> potential, double low, double high)
        : Set(potential->dim), potential_(std::move(potential)), low_(low), high_(high) {}

    [[nodiscard]] Arrangement arrangement() const override { return potential_->arrangement(); }

    void contains(const Block& block, const double* x, Flag* inside) override {
        values_.resize(block.size + Block::padding);
        potential_->evaluate(block, x, values_.data(), nullptr);
        std::transform(values_.data(), values_.data() + block.size, inside,
                       [low = low_, high = high_](double value) {
                           return Flag(value >= low) & Flag(value <= high);
                       });
    }

  private:
    std::shared_ptr<Potential> potential_;
    double low_, high_;
    std::vector<double> values_;
};

class Complement final : public Set {
  public:
    explicit Complement(std::shared_ptr<Set> set) : Set(set->dim), set_(std::move(set)) {}

    [[nodiscard]] Arrangement arrangement() const override { return set_->arrangement(); }

    void contains(const Block& block, const double* x, Flag* inside) override {
        set_->contains(block, x, inside);
        std::transform(inside, inside + block.size, inside, [](Flag flag) { return flag ^ 1; });
    }

  private:
    std::shared_ptr<Set> set_;
};

class Intersection final : public Set {
  public:
    Intersection(std::shared_ptr<Set> first, std::shared_ptr<Set> second)
        : Set(first->dim), first_(std::move(first)), second_(std::move(second)) {}

    [[nodiscard]] Arrangement arrangement() const override {
        return std::max(first_->arrangement(), second_->arrangement());
    }

    void contains(const Block& block, const double* x, Flag* inside) override {
        flags_.resize(block.size + Block::padding);
        first_->contains(block, x, inside);
        second_->contains(block, x, flags_.data());
        std::transform(inside, inside + block.size, flags_.data(), inside, std::bit_and<>());
    }

  private:
    std::shared_ptr<Set> first_, second_;
    std::vector<Flag> flags_;
};

} // namespace

std::shared_ptr<Set> box(std::vector<double> low, std::vector<double> high) {
    return std::make_shared<Box>(std::move(low), std::move(high));
}

std::shared_ptr<Set> shell(std::vector<double> centre, double inner, double outer) {
    std::vector<double> twos(centre.size(), 2);
    return std::make_shared<Band>(quadratic(std::move(twos), std::move(centre)), inner * inner,
                                  outer * outer);
}

std::shared_ptr<Set> sublevel(std::shared_ptr<Potential> potential, double level) {
    return std::make_shared<Band>(std::move(potential), -std::numeric_limits<double>::infinity(),
                                  level);
}

std::shared_ptr<Set> complement(std::shared_ptr<Set> set) {
    return std::make_shared<Complement>(std::move(set));
}

std::shared_ptr<Set> intersection(std::shared_ptr<Set> first, std::shared_ptr<Set> second) {
    return std::make_shared<Intersection>(std::move(first), std::move(second));
}

} // namespace ibfast
