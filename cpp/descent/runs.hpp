// Rules that are written once, for one run and for a vector of runs.
#pragma once

#include <cmath>
#include <type_traits>

#include "descent/optimizer.hpp"
#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {

// Of units exp(level): finite, so that differences of levels are never NaN.
inline constexpr double lowest_level = -1e300;

// What a rule sees. T holds one value for each run: a double, or a vector with a run in each lane.
// Arrays hold the runs abreast, so that `for_each_vector` meets every run in its own lane.
template <class T> struct Runs {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be double itself
    static constexpr std::size_t count = sizeof(T) / sizeof(double);

    std::size_t size; // of the weights of all runs
    const double *weights, *gradient;
    double* memory;
    double* moved; // may be the gradient
    T log_loss, step_size;

    // Entry i of each run's memory.
    [[nodiscard]] T remembered(std::size_t i) const {
        T value;
        __builtin_memcpy(static_cast<void*>(&value), memory + i * count, sizeof value);
        return value;
    }
    void remember(std::size_t i, T value) const {
        __builtin_memcpy(memory + i * count, &value, sizeof value);
    }

    // Each run's, of an array like the weights.
    [[nodiscard]] T norm(const double* values) const {
        if constexpr (std::is_same_v<T, double>) {
            return ibfast::norm(values, size);
        } else {
            double norms[count];
            norms_abreast(values, size / count, norms);
            return load(norms);
        }
    }
};

class AbreastUpdate : public Update {
  public:
    using Update::Update;

    // Returns each run's Move::log_factor.
    [[nodiscard]] virtual Vec<double> update_abreast(const Runs<Vec<double>>& runs) const = 0;
};

// Rule has `template <class T> T apply(const Runs<T>&) const`.
template <class Rule> class OverLanes final : public AbreastUpdate {
  public:
    OverLanes(const Settings& settings, const Layout& layout)
        : AbreastUpdate(Rule(settings).memory_size(layout.size)), rule_(settings) {}

    Move update(const Point& from, double step_size, double* moved) override {
        const Runs<double> run{from.weights.size(),
                               from.weights.data(),
                               from.gradient.data(),
                               memory.data(),
                               moved,
                               from.log_loss,
                               step_size};
        return {Stop::none, step_size, rule_.apply(run)};
    }

    [[nodiscard]] Vec<double> update_abreast(const Runs<Vec<double>>& runs) const override {
        return rule_.apply(runs);
    }

  private:
    Rule rule_;
};

// Adds a move to a clock that reads time * exp(exponent), keeping the larger exponent.
template <class T> IBFAST_INLINE void add_time(T& time, T& exponent, T size, T log_factor) {
    using xsimd::select;
    const T rise = log_factor - exponent, fade = xsimd::exp(-xsimd::abs(rise));
    const auto fresh = time == 0.0, raises = fresh || rise > 0.0, idle = size == 0.0;
    const T sum = select(raises, select(fresh, T(0), time * fade) + size, time + size * fade);
    time = select(idle, time, sum);
    exponent = select(idle || !raises, exponent, log_factor);
}

} // namespace ibfast
