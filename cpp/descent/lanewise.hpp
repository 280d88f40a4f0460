// Rules that are written once, for one run and for a vector of runs.
#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <type_traits>

#include "descent/optimizer.hpp"
#include "linalg/accumulate.hpp"
#include "linalg/dense.hpp"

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
    double *memory, *spare; // the latter is like the weights, until those are moved there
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

// A rule's answer. `moved(place)` gives a vector of the new weights, and is called once for each.
template <class T, class Moved> struct Proposal {
    T log_factor;
    Moved moved;
};
template <class T, class Moved> Proposal(T, Moved) -> Proposal<T, Moved>;

// Rule<T> is made from a Given<T> and the layout. It has `memory_size(weights)` for one run, and
// `propose(Runs<T>)`.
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
        sweep(from, move, moved, [=](auto at, Vec<double> value) { at.store(moved, value); });
        return Stop::none;
    }

    // The weights of all lanes overflow the L1 cache, so it pays to round them in the same pass.
    Stop step(Objective& objective, Point& from, Point& to, Move& move) override {
        if constexpr (!Runs<T>::single) {
            if (objective.rounded && rates.arrays.empty()) {
                double* moved = to.weights.data();
                sweep(from, move, moved, [=, singles = objective.singles.data()](auto at, T value) {
                    store_rounded(at, value, moved, singles);
                });
                std::swap(from.gradient, to.gradient);
                objective.evaluate(to, true);
                return Stop::none;
            }
        }
        return Update::step(objective, from, to, move);
    }

  private:
    static constexpr std::size_t width = Runs<T>::single ? 1 : lanes<double>;

    // For the runs from lane i.
    IBFAST_INLINE auto propose(const Point& from, Move& move, double* spare, std::size_t i) {
        const auto proposal =
            rules_[i / width].propose({layout_.size, runs_, &from.weights[i], &from.gradient[i],
                                       memory.size() > 0 ? &memory[i] : nullptr, spare + i,
                                       read<T>(&from.log_loss[i]), read<T>(&move.size[i])});
        write(&move.log_factor[i], proposal.log_factor);
        return proposal.moved;
    }

    // Calls keep(place, new weights) in the order of memory, which the CPU prefetches best.
    template <class Keep>
    IBFAST_INLINE void sweep(const Point& from, Move& move, double* spare, Keep keep) {
        using At = Place<double, true>;
        if constexpr (Runs<T>::single) {
            const auto moved = propose(from, move, spare, 0);
            const std::size_t rest = layout_.size % lanes<double>, whole = layout_.size - rest;
            for (std::size_t first = 0; first < whole; first += lanes<double>) {
                keep(At{first, lanes<double>}, moved(At{first, lanes<double>}));
            }
            if (const Place<double, false> last{whole, rest}; rest > 0) {
                keep(last, moved(last));
            }
        } else {
            const std::size_t runs = runs_, end = layout_.size * runs;
            std::array<std::optional<decltype(propose(from, move, spare, 0))>, most_runs / width>
                moved;
            for (std::size_t i = 0; i < runs; i += width) {
                moved[i / width].emplace(propose(from, move, spare, i));
            }
            for (std::size_t first = 0; first < end; first += runs) {
                for (std::size_t group = 0; group < runs / width; ++group) {
                    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): each was set above
                    keep(At{first + group * width, width}, (*moved[group])(At{first, width}));
                }
            }
        }
    }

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
