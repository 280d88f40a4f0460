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

// Below, T holds one value for each run: a double, or a vector with a run in each lane.

template <class T> IBFAST_INLINE T read(const double* values) {
    T value;
    __builtin_memcpy(static_cast<void*>(&value), values, sizeof value);
    return value;
}
template <class T> IBFAST_INLINE void write(double* values, T value) {
    __builtin_memcpy(values, &value, sizeof value);
}

// The settings of the runs from lane `first`.
template <class T> struct Given {
    const Settings& settings;
    std::size_t first;

    T operator[](const char* name) const { return read<T>(&settings.at(name)[first]); }
    [[nodiscard]] bool has(const char* name) const { return settings.at(name)[first] != 0; }
};

// What a rule sees. Entry i of an array is at i * stride.
template <class T> struct Runs {
    static constexpr bool single = std::is_same_v<T, double>;

    std::size_t size, stride; // the former counts the weights of one run
    const double *weights, *gradient;
    double *memory, *moved;
    T log_loss, step_size;

    // The memory from entry i on.
    [[nodiscard]] double* memory_at(std::size_t i) const { return memory + i * stride; }

    // Calls body(place) for each vector of arrays like the weights. A run stays in its own lane.
    template <class Body> IBFAST_INLINE void for_each(Body body) const {
        if constexpr (single) {
            for_each_vector(size, body);
        } else {
            for (std::size_t i = 0, end = size * stride, step = stride; i < end; i += step) {
                body(Place<double, true>{i, lanes<double>});
            }
        }
    }

    // Each run's, of an array like the weights.
    [[nodiscard]] T norm(const double* values) const {
        if constexpr (single) {
            return ibfast::norm(values, size);
        } else {
            double norms[T::size];
            norms_in_lanes(values, size, stride, norms);
            return load(norms);
        }
    }
};

// Rule<T> is made from a Given<T> and the layout. It has `memory_size(weights)` for one run, and
// `apply(Runs<T>)`, which returns the move's log factor.
template <class T, template <class> class Rule> class Lanewise final : public Update {
  public:
    Lanewise(const Settings& settings, Layout layout, std::size_t runs)
        : Update(0), layout_(std::move(layout)), runs_(runs) {
        configure(settings);
        memory.fit(runs * rules_.front().memory_size(layout_.size));
    }

    void configure(const Settings& settings) override {
        rules_.clear();
        for (std::size_t first = 0; first < runs_; first += width) {
            rules_.emplace_back(Given<T>{settings, first}, layout_);
        }
    }

    Stop update(const Point& from, Move& move, double* moved) override {
        for (std::size_t i = 0; i < runs_; i += width) {
            const Runs<T> runs{layout_.size,
                               runs_,
                               &from.weights[i],
                               &from.gradient[i],
                               memory.size() > 0 ? &memory[i] : nullptr,
                               moved + i,
                               read<T>(&from.log_loss[i]),
                               read<T>(&move.size[i])};
            write(&move.log_factor[i], rules_[i / width].apply(runs));
        }
        return Stop::none;
    }

  private:
    static constexpr std::size_t width = Runs<T>::single ? 1 : lanes<double>;

    Layout layout_;
    std::size_t runs_;
    std::vector<Rule<T>> rules_;
};

template <template <class> class Rule>
std::unique_ptr<Optimizer> for_any_runs(const Settings& settings, const Layout& layout,
                                        std::size_t runs) {
    if (runs == 1) {
        return std::make_unique<Lanewise<double, Rule>>(settings, layout, runs);
    }
    return std::make_unique<Lanewise<Vec<double>, Rule>>(settings, layout, runs);
}

} // namespace ibfast
