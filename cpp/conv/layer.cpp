#include "conv/layer.hpp"

#include "conv/spectra.hpp"

namespace ibfast {
namespace {

// Examples go through in chunks whose spectra take about this much memory.
constexpr std::size_t chunk_bytes = std::size_t{1} << 19;

// Spectra seen as a matrix: entry (i, k) is array i * outer + k * inner.
template <class T> struct Matrix {
    Spectra<T> spectra;
    std::size_t count, outer, inner;
};

// out[i, j] = scale * sum over k of a[i, k] b[j, k] at every frequency, with b conjugated if asked.
template <class T, bool Conjugate> struct Product {
    Matrix<T> a, b, out;
    std::size_t depth;
    T scale;
    bool add = false;

    void run(std::size_t bands, std::size_t threads) const {
        constexpr std::size_t wide = sizeof(Vec<T>) == 64 ? 4 : 2; // as the registers allow
        const auto each = [&](Tasks& tasks) {
            while (const auto band = tasks.next()) {
                std::size_t j = 0;
                for (; j + wide <= b.count; j += wide) {
                    columns<wide>(*band, j);
                }
                for (; j < b.count; ++j) {
                    columns<1>(*band, j);
                }
            }
        };
        const double cycles = 2.0 * double(bands * a.count) * double(b.count * depth);
        run_tasks(bands, useful_threads(cycles, threads), std::cref(each));
    }

    template <std::size_t J> void columns(std::size_t band, std::size_t j) const {
        std::size_t i = 0;
        for (; i + 2 <= a.count; i += 2) {
            block<2, J>(band, i, j);
        }
        if (i < a.count) {
            block<1, J>(band, i, j);
        }
    }

    template <std::size_t I, std::size_t J>
    IBFAST_INLINE void block(std::size_t band, std::size_t i, std::size_t j) const {
        const Complex<T>*left = a.spectra[band] + i * a.outer,
              *right = b.spectra[band] + j * b.outer;
        Complex<T> sums[I * J];
        unroll<I * J>(IBFAST_UNROLLED(n) { sums[n] = {Vec<T>(0), Vec<T>(0)}; });
        for (std::size_t k = 0; k < depth; ++k, left += a.inner, right += b.inner) {
            unroll<I * J>(IBFAST_UNROLLED(n) {
                const Complex<T> x = left[n % I * a.outer], y = right[n / I * b.outer];
                Complex<T>& sum = sums[n];
                sum = {fma(x.re, y.re, sum.re), fma(x.im, y.re, sum.im)};
                sum = Conjugate ? Complex<T>{fma(x.im, y.im, sum.re), fnma(x.re, y.im, sum.im)}
                                : Complex<T>{fnma(x.im, y.im, sum.re), fma(x.re, y.im, sum.im)};
            });
        }
        unroll<I * J>(IBFAST_UNROLLED(n) {
            Complex<T>& result =
                out.spectra[band][(i + n % I) * out.outer + (j + n / I) * out.inner];
            result = add ? multiply_add(sums[n], Vec<T>(scale), result) : sums[n] * Vec<T>(scale);
        });
    }
};

template <class T> struct Chunks {
    Transformer<T> transformer;
    std::size_t bands, size, signal; // `size` counts examples, and `signal` one array's values

    Chunks(const Layer& layer, std::size_t threads)
        : transformer(layer.each, layer.batch * std::max(layer.inputs, layer.outputs), threads),
          bands(transformer.bands()), signal(layer.each.signal.size()) {
        // A chunk also has to be large enough to repay a pass over the filters, and to fill tiles.
        const std::size_t example = (layer.inputs + layer.outputs) * bands * sizeof(Complex<T>);
        size = std::min(layer.batch, whole_vectors<T>(chunk_bytes / example + 1));
    }
};

} // namespace

template <class T>
void apply_layer(const Layer& layer, const T* x, const T* w, T* y, std::size_t threads) {
    const Chunks<T> chunks(layer, threads);
    const auto& fft = chunks.transformer;
    const std::size_t inputs = layer.inputs, outputs = layer.outputs;
    Scratch scratch;
    const auto filters = fft.allocate(outputs * inputs, scratch),
               signals = fft.allocate(chunks.size * inputs, scratch),
               results = fft.allocate(chunks.size * outputs, scratch);
    fft.forward(fft.placements.filter, w, outputs * inputs, filters);
    for (std::size_t first = 0; first < layer.batch; first += chunks.size) {
        const std::size_t size = std::min(chunks.size, layer.batch - first),
                          at = first * chunks.signal;
        fft.forward(fft.placements.signal, x + at * inputs, size * inputs, signals);
        Product<T, true>{{signals, size, inputs, 1},
                         {filters, outputs, inputs, 1},
                         {results, size, outputs, 1},
                         inputs,
                         fft.scale}
            .run(chunks.bands, threads);
        fft.inverse(fft.placements.output, results, size * outputs, y + at * outputs);
    }
}

template <class T>
void apply_layer_backward(const Layer& layer, const T* x, const T* w, const T* grad, T* grad_x,
                          T* grad_w, std::size_t threads) {
    const Chunks<T> chunks(layer, threads);
    const auto& fft = chunks.transformer;
    const std::size_t inputs = layer.inputs, outputs = layer.outputs;
    Scratch scratch;
    const auto filters = fft.allocate(grad_x ? outputs * inputs : 0, scratch),
               sums = fft.allocate(grad_w ? outputs * inputs : 0, scratch),
               signals = fft.allocate(chunks.size * inputs, scratch),
               upstream = fft.allocate(chunks.size * outputs, scratch);
    if (grad_x) {
        fft.forward(fft.placements.filter, w, outputs * inputs, filters);
    }
    for (std::size_t first = 0; first < layer.batch; first += chunks.size) {
        const std::size_t size = std::min(chunks.size, layer.batch - first),
                          at = first * chunks.signal;
        fft.forward(fft.placements.output, grad + at * outputs, size * outputs, upstream);
        if (grad_w) {
            fft.forward(fft.placements.signal, x + at * inputs, size * inputs, signals);
            Product<T, true>{{signals, inputs, 1, inputs},
                             {upstream, outputs, 1, outputs},
                             {sums, inputs, 1, inputs},
                             size,
                             fft.scale,
                             first > 0}
                .run(chunks.bands, threads);
        }
        if (grad_x) {
            Product<T, false>{{upstream, size, outputs, 1},
                              {filters, inputs, 1, inputs},
                              {signals, size, inputs, 1},
                              outputs,
                              fft.scale}
                .run(chunks.bands, threads);
            fft.inverse(fft.placements.signal, signals, size * inputs, grad_x + at * inputs);
        }
    }
    if (grad_w) {
        fft.inverse(fft.placements.filter, sums, outputs * inputs, grad_w);
    }
}

template void apply_layer(const Layer&, const float*, const float*, float*, std::size_t);
template void apply_layer(const Layer&, const double*, const double*, double*, std::size_t);
template void apply_layer_backward(const Layer&, const float*, const float*, const float*, float*,
                                   float*, std::size_t);
template void apply_layer_backward(const Layer&, const double*, const double*, const double*,
                                   double*, double*, std::size_t);

} // namespace ibfast
