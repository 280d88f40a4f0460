#include "descent/optimizer.hpp"

#include <functional>
#include <numeric>

#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// Calls body(place, the rates there) for each vector of the weights whose rates are not all 1.
template <class Body> void for_each_rate(const Rates& rates, Body body) {
    for (const auto& [first, end, rate] : rates.arrays) {
        if (rates.runs == 1 && rate[0] != 1) {
            for_each_vector(end - first, [&, start = first, own = V(rate[0])](auto at) {
                at.first += start;
                body(at, own);
            });
        }
        for (std::size_t r = 0; rates.runs > 1 && r < rates.runs; r += V::size) {
            const V own = load(&rate[r]);
            for (std::size_t i = all(own == 1.0) ? end : first + r; i < end; i += rates.runs) {
                body(Place<double, true>{i, V::size}, own);
            }
        }
    }
}

} // namespace

void Rates::freeze(double* gradient) const {
    for_each_rate(*this, [=](auto at, V rate) {
        at.store(gradient, select(rate == 0.0, V(0), at.load(gradient)));
    });
}

void Rates::scale(const double* weights, double* moved) const {
    for_each_rate(*this, [=](auto at, V rate) {
        const V from = at.load(weights), to = at.load(moved);
        at.store(moved,
                 select(rate == 0.0, from, select(rate == 1.0, to, fma(rate, to - from, from))));
    });
}

Stop Update::step(Objective& objective, Point& from, Point& to, Move& move) {
    rates.freeze(from.gradient.data());
    const Stop stop = update(from, move, to.weights.data());
    if (stop == Stop::none) {
        rates.scale(from.weights.data(), to.weights.data());
        std::swap(from.gradient, to.gradient); // the one that was just read is still in cache
        objective.evaluate(to);
    }
    return stop;
}

Layout::Layout(Shapes shapes) : shapes(std::move(shapes)) {
    for (const auto& shape : this->shapes) {
        size += std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
    }
}

std::map<std::string, OptimizerFactory>& optimizers() {
    static std::map<std::string, OptimizerFactory> known;
    return known;
}

} // namespace ibfast
