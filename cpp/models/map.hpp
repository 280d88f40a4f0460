// A network as a map from its weights, laid end to end, to its linear predictor.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "conv/conv.hpp"

namespace ibfast {

// A map keeps scratch between calls, so one serves a single thread.
class Map {
  public:
    Map(std::size_t weight_count, std::size_t predictor_size)
        : weight_count(weight_count), predictor_size(predictor_size) {}
    virtual ~Map() = default;

    virtual void predict(const double* weights, double* predictor) = 0;

    // Derivatives are taken at the weights last given to predict, or to this.
    virtual void prepare(const double* /*weights*/) {}

    // The gradient of <upstream, predictor> in the weights.
    virtual void pull_back(const double* weights, const double* upstream, double* gradient) = 0;

    // The predictor's derivative along `move`.
    virtual void push_forward(const double* weights, const double* move, double* change) = 0;

    // The same map for several runs, or null. Its arrays have their entries side by side.
    [[nodiscard]] virtual std::unique_ptr<Map> in_lanes(std::size_t /*runs*/) const {
        return nullptr;
    }

    const std::size_t weight_count, predictor_size;
};

// Layers of shape (widths[0], widths[1]), (widths[1], widths[2]), ..., (widths.back(), outputs).
// The predictor is (outputs, widths[0]).
std::unique_ptr<Map> fully_connected_map(const std::vector<std::size_t>& widths,
                                         std::size_t outputs);

// u ** depth - v ** depth, entry by entry, from u and then v.
std::unique_ptr<Map> tied_map(std::size_t depth, std::size_t size);

// The product of `depth` layers, coordinate by coordinate. A layer holds the real parts of `pairs`
// complex coordinates, then their imaginary parts, then `reals` real ones. A complex coordinate
// stands for a frequency and its mirror image, so it is stored times sqrt 2.
std::unique_ptr<Map> product_map(std::size_t depth, std::size_t pairs, std::size_t reals);

// Filters of shape (channels[l + 1], channels[l], taps), then a last layer (channels.back(),
// signal).
struct ConvolutionalShape {
    Extent signal, taps;
    std::vector<std::size_t> channels;
    bool circular; // else signals are zero beyond their ends
};
std::unique_ptr<Map> convolutional_map(const ConvolutionalShape& shape);

// The latter at full width and with one channel, for several runs. It is null unless the FFT
// takes the signal's sizes as they are.
std::unique_ptr<Map> spectral_map_in_lanes(Extent signal, std::size_t depth, std::size_t runs);

// These keep references to their maps.

// The weights of both, end to end. Each output's predictor is the left one's, then the right one's.
std::unique_ptr<Map> side_by_side(Map& left, Map& right, std::size_t outputs);

// One output from each of several equal maps, which share all but their `last` weights. Those come
// at the end, as (last, outputs).
std::unique_ptr<Map> branches(const std::vector<Map*>& maps, std::size_t last);

} // namespace ibfast
