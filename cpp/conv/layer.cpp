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
                const Complex<T>&x = left[n % I * a.outer], &y = right[n / I * b.outer];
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

// The three products of a layer, on spectra of `size` examples.
template <class T> struct Products {
    Transformer<T> fft;
    std::size_t inputs, outputs, threads;

    Products(const Layer& layer, std::size_t threads)
        : fft(layer.each, layer.batch * std::max(layer.inputs, layer.outputs), threads),
          inputs(layer.inputs), outputs(layer.outputs), threads(threads) {}

    // A chunk also has to be large enough to repay a pass over the filters, and to fill tiles.
    [[nodiscard]] std::size_t chunk(std::size_t batch) const {
        const std::size_t example = (inputs + outputs) * fft.bands() * sizeof(Complex<T>);
        return std::min(batch, whole_vectors<T>(chunk_bytes / example + 1));
    }

    void output(std::size_t size, Spectra<T> x, Spectra<T> w, Spectra<T> y) const {
        Product<T, true>{
            {x, size, inputs, 1}, {w, outputs, inputs, 1}, {y, size, outputs, 1}, inputs, fft.scale}
            .run(fft.bands(), threads);
    }

    void input_gradient(std::size_t size, Spectra<T> grad, Spectra<T> w, Spectra<T> out,
                        bool add) const {
        Product<T, false>{{grad, size, outputs, 1},
                          {w, inputs, 1, inputs},
                          {out, size, inputs, 1},
                          outputs,
                          fft.scale,
                          add}
            .run(fft.bands(), threads);
    }

    void filter_gradient(std::size_t size, Spectra<T> x, Spectra<T> grad, Spectra<T> out,
                         bool add) const {
        Product<T, true>{{x, inputs, 1, inputs},
                         {grad, outputs, 1, outputs},
                         {out, inputs, 1, inputs},
                         size,
                         fft.scale,
                         add}
            .run(fft.bands(), threads);
    }
};

class Held final : public HeldLayer, Products<double> {
  public:
    explicit Held(const Layer& layer)
        : Products(layer, 1), w_(fft.allocate(outputs * inputs, memory_)),
          grad_(fft.allocate(outputs, memory_)), filters_(fft.allocate(outputs * inputs, memory_)),
          before_(fft.allocate(inputs, memory_)), after_(fft.allocate(outputs, memory_)) {}

    void hold(const double* w, const double* grad, double* grad_x) override {
        fft.forward(fft.placements.filter, w, outputs * inputs, w_);
        fft.forward(fft.placements.output, grad, outputs, grad_);
        input_gradient(1, grad_, w_, before_, false);
        fft.inverse(fft.placements.signal, before_, inputs, grad_x);
    }

    void apply(const double* x, double* y, double* grad_w) override {
        fft.forward(fft.placements.signal, x, inputs, before_);
        output(1, before_, w_, after_);
        fft.inverse(fft.placements.output, after_, outputs, y);
        filter_gradient(1, before_, grad_, filters_, false);
        fft.inverse(fft.placements.filter, filters_, outputs * inputs, grad_w);
    }

    void vary(const double* w_move, const double* grad_move, double* change) override {
        fft.forward(fft.placements.filter, w_move, outputs * inputs, filters_);
        fft.forward(fft.placements.output, grad_move, outputs, after_);
        input_gradient(1, grad_, filters_, before_, false);
        input_gradient(1, after_, w_, before_, true);
        fft.inverse(fft.placements.signal, before_, inputs, change);
    }

  private:
    std::vector<Buffer<Complex<double>>> memory_;
    Spectra<double> w_, grad_, filters_, before_, after_;
};

} // namespace

template <class T>
void apply_layer(const Layer& layer, const T* x, const T* w, T* y, std::size_t threads) {
    const Products<T> products(layer, threads);
    const auto& fft = products.fft;
    const std::size_t inputs = layer.inputs, outputs = layer.outputs,
                      chunk = products.chunk(layer.batch);
    Scratch scratch;
    const auto filters = fft.allocate(outputs * inputs, scratch),
               signals = fft.allocate(chunk * inputs, scratch),
               results = fft.allocate(chunk * outputs, scratch);
    fft.forward(fft.placements.filter, w, outputs * inputs, filters);
    for (std::size_t first = 0; first < layer.batch; first += chunk) {
        const std::size_t size = std::min(chunk, layer.batch - first),
                          at = first * layer.each.signal.size();
        fft.forward(fft.placements.signal, x + at * inputs, size * inputs, signals);
        products.output(size, signals, filters, results);
        fft.inverse(fft.placements.output, results, size * outputs, y + at * outputs);
    }
}

template <class T>
void apply_layer_backward(const Layer& layer, const T* x, const T* w, const T* grad, T* grad_x,
                          T* grad_w, std::size_t threads) {
    const Products<T> products(layer, threads);
    const auto& fft = products.fft;
    const std::size_t inputs = layer.inputs, outputs = layer.outputs,
                      chunk = products.chunk(layer.batch);
    Scratch scratch;
    const auto filters = fft.allocate(outputs * inputs, scratch),
               sums = fft.allocate(outputs * inputs, scratch),
               signals = fft.allocate(chunk * inputs, scratch),
               upstream = fft.allocate(chunk * outputs, scratch);
    if (grad_x) {
        fft.forward(fft.placements.filter, w, outputs * inputs, filters);
    }
    for (std::size_t first = 0; first < layer.batch; first += chunk) {
        const std::size_t size = std::min(chunk, layer.batch - first),
                          at = first * layer.each.signal.size();
        fft.forward(fft.placements.output, grad + at * outputs, size * outputs, upstream);
        fft.forward(fft.placements.signal, x + at * inputs, size * inputs, signals);
        products.filter_gradient(size, signals, upstream, sums, first > 0);
        if (grad_x) {
            products.input_gradient(size, upstream, filters, signals, false);
            fft.inverse(fft.placements.signal, signals, size * inputs, grad_x + at * inputs);
        }
    }
    fft.inverse(fft.placements.filter, sums, outputs * inputs, grad_w);
}

std::unique_ptr<HeldLayer> held_layer(const Layer& layer) { return std::make_unique<Held>(layer); }

template void apply_layer(const Layer&, const float*, const float*, float*, std::size_t);
template void apply_layer(const Layer&, const double*, const double*, double*, std::size_t);
template void apply_layer_backward(const Layer&, const float*, const float*, const float*, float*,
                                   float*, std::size_t);
template void apply_layer_backward(const Layer&, const double*, const double*, const double*,
                                   double*, double*, std::size_t);

} // namespace ibfast
