// Each example's gradient, with chosen sides at the kinks.
#include <cmath>

#include "layers/chain.hpp"

namespace ibfast::layers {

// A layer's choice sees the plain gradient in its output, and the choices of the layers before it.
void find_subgradients(const Stack& stack, Examples<double> examples, const Subgradients& job) {
    const Chain<double> chain(stack, examples);
    require_fit(job.weights.size() == chain.weights && job.move.size() == chain.weights &&
                job.slopes.size() == examples.count * chain.outputs);
    const Buffer<double> memory(3 * chain.size), sum(chain.sum);
    const auto evaluated = [&](const std::size_t& n) {
        const auto frame =
            chain.frame_of({&n, 1, nullptr, 1, memory.data()}, job.weights.data(), false);
        chain.forward(frame);
        return frame;
    };

    std::vector<double> largest(chain.links.size()); // that enters each layer
    for (std::size_t n = 0; n < examples.count; ++n) {
        const auto values = evaluated(n);
        for (std::size_t l = 1; l < chain.links.size(); ++l) {
            const auto& link = chain.links[l];
            for (const double value : std::span(values[link.input], values[link.output])) {
                largest[l] = std::max(largest[l], std::abs(value));
            }
        }
    }

    for (std::size_t n = 0; n < examples.count; ++n) {
        const auto values = evaluated(n), moves = chain.after(values, job.move.data());
        const auto gradients = chain.after(moves);
        std::copy_n(&job.slopes[n * chain.outputs], chain.outputs, chain.outputs_in(gradients));
        chain.backward(values, gradients, sum.data(), false);
        job.errors[n] = 0;
        for (std::size_t l = chain.first_weighted; l < chain.links.size(); ++l) {
            const auto& link = chain.links[l];
            const auto at = chain.at(l, values);
            if (!link.layer->smooth()) {
                job.errors[n] += link.layer->choose_sides(
                    {values[link.input], at.room, moves[link.input], gradients[link.output],
                     job.near * largest[l], job.price});
            }
            link.layer->jvp(at, chain.at(l, moves), moves[link.output]);
        }
        chain.backward(values, gradients, sum.data(), false);
        chain.spread(sum.data(), job.gradients + n * chain.weights);
    }
}

} // namespace ibfast::layers
