// A full-width convolutional network in its own weights, for rules that depend on the basis: the
// product map, between DFTs that have one run in each lane.
#include <cmath>
#include <stdexcept>

#include "fft/complex_fft.hpp"
#include "fft/radices.hpp"
#include "models/coordinates.hpp"
#include "models/map.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

// It takes the whole spectrum as pairs, so it undoes the gain that the product gives those.
class Spectral final : public Map {
  public:
    Spectral(Extent signal, std::size_t depth, std::size_t runs)
        : Map(depth * signal.size() * runs, signal.size() * runs), runs_(runs), signal_(signal),
          down_(signal.rows), along_(signal.columns), work_(signal.size()),
          product_(product_map(depth, predictor_size, 0)), layers_(2 * weight_count),
          gradients_(2 * weight_count), spectrum_(2 * predictor_size),
          unitary_(1 / std::sqrt(signal.size())), back_(unitary_ / pair_gain(depth)) {}

    void prepare(const double* weights) override {
        for (std::size_t at = 0; at < weight_count; at += predictor_size) {
            transform(weights + at, &layers_[2 * at]);
        }
    }

    void predict(const double* weights, double* predictor) override {
        prepare(weights);
        product_->predict(layers_.data(), spectrum_.data());
        invert(spectrum_.data(), predictor);
    }

    void pull_back(const double* /*weights*/, const double* upstream, double* gradient) override {
        transform(upstream, spectrum_.data());
        product_->pull_back(layers_.data(), spectrum_.data(), gradients_.data());
        for (std::size_t at = 0; at < weight_count; at += predictor_size) {
            invert(&gradients_[2 * at], gradient + at);
        }
    }

    void push_forward(const double*, const double*, double*) override {
        throw std::logic_error("runs in lanes take only gradients");
    }

  private:
    void transform(const double* values, double* spectrum) const {
        Complex<double>* work = work_.data();
        for (std::size_t first = 0; first < runs_; first += V::size) {
            for_each_entry(first, [&](std::size_t n, std::size_t i) {
                work[n] = {unitary_ * load(values + i), V(0)};
            });
            down_.forward(work, 1, signal_.columns);
            along_.forward(work, signal_.rows, 1);
            for_each_entry(first, [=, size = predictor_size](std::size_t n, std::size_t i) {
                store(spectrum + i, work[n].re);
                store(spectrum + size + i, work[n].im);
            });
        }
    }

    void invert(const double* spectrum, double* values) const {
        Complex<double>* work = work_.data();
        for (std::size_t first = 0; first < runs_; first += V::size) {
            for_each_entry(first, [=, size = predictor_size](std::size_t n, std::size_t i) {
                work[n] = {load(spectrum + i), load(spectrum + size + i)};
            });
            along_.inverse(work, signal_.rows, 1);
            down_.inverse(work, 1, signal_.columns);
            for_each_entry(first, [=, back = back_](std::size_t n, std::size_t i) {
                store(values + i, back * work[n].re);
            });
        }
    }

    // Calls body(a position, its place for the vector of runs from `first`).
    template <class Body> void for_each_entry(std::size_t first, Body body) const {
        for (std::size_t n = 0, end = signal_.size(), runs = runs_; n < end; ++n) {
            body(n, first + n * runs);
        }
    }

    std::size_t runs_;
    Extent signal_;
    fft::ComplexFft<double> down_, along_;
    Buffer<Complex<double>> work_;
    std::unique_ptr<Map> product_;
    Buffer<double> layers_, gradients_, spectrum_; // real parts, then imaginary parts
    double unitary_, back_;
};

} // namespace

std::unique_ptr<Map> spectral_map_in_lanes(Extent signal, std::size_t depth, std::size_t runs) {
    const bool smooth = fft::is_smooth(signal.rows) && fft::is_smooth(signal.columns);
    return smooth ? std::make_unique<Spectral>(signal, depth, runs) : nullptr;
}

} // namespace ibfast
