#include "conv/channels.hpp"

#include "conv/spectra.hpp"

namespace ibfast {
namespace conv {
namespace {

// Items and filters go through in chunks whose spectra take about this much memory.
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

// The three products of a layer, on the spectra of `items` items and `outputs` output channels.
template <class T> struct Products {
    const Plan& plan;
    Transformer<T> fft;
    std::size_t inputs, threads;
    T scale;

    Products(const Plan& plan, double scale, std::size_t threads)
        : plan(plan), fft(plan, threads), inputs(plan.request.geometry.inputs), threads(threads),
          scale(T(scale / plan.gain())) {}

    struct Counts {
        std::size_t items, outputs;
    };

    void output(Counts n, Spectra<T> x, Spectra<T> w, Spectra<T> y) const {
        Product<T, true>{{x, n.items, inputs, 1},
                         {w, n.outputs, inputs, 1},
                         {y, n.items, n.outputs, 1},
                         inputs,
                         scale}
            .run(fft.bands(), threads);
    }

    void input_gradient(Counts n, Spectra<T> grad, Spectra<T> w, Spectra<T> out, bool add) const {
        Product<T, false>{{grad, n.items, n.outputs, 1},
                          {w, inputs, 1, inputs},
                          {out, n.items, inputs, 1},
                          n.outputs,
                          scale,
                          add}
            .run(fft.bands(), threads);
    }

    void filter_gradient(Counts n, Spectra<T> x, Spectra<T> grad, Spectra<T> out, bool add) const {
        Product<T, true>{{x, inputs, 1, inputs},
                         {grad, n.outputs, 1, n.outputs},
                         {out, inputs, 1, inputs},
                         n.items,
                         scale,
                         add}
            .run(fft.bands(), threads);
    }
};

// Only the smaller of the items' spectra and the filters' is held whole, and the other goes by in
// chunks. So memory stays within a few times that of x.
template <class T> struct Chunks : Products<T> {
    using Counts = typename Products<T>::Counts;
    const Convolution& job;
    Counts all, most;

    Chunks(const Convolution& job, const Plan& plan, std::size_t threads)
        : Products<T>(plan, job.scale, threads), job(job),
          all{job.pairing.members.size() * plan.blocks, job.geometry.outputs}, most(all) {
        const std::size_t held = std::min(all.items, all.outputs);
        const std::size_t each = (this->inputs + held) * this->fft.bands() * sizeof(Complex<T>);
        // A chunk also has to be large enough to repay a pass over what is held, and to fill tiles.
        const std::size_t size = std::max(chunk_bytes / each, std::min(held, std::size_t{16}));
        std::size_t& cut = all.items < all.outputs ? most.outputs : most.items;
        cut = std::min(cut, size < 4 ? size : ceil_div(size, 4) * 4);
    }

    struct Chunk {
        Counts counts;
        std::size_t filter; // the first, among those of all banks
        std::size_t output; // the first channel
        std::span<const Item> signals, results;
        bool first_items, last_items, first_outputs, last_outputs;

        template <class Value> Arrays<Value> filters(Value* w, const Products<T>& of) const {
            return {w + filter * of.plan.filter.size, counts.outputs * of.inputs};
        }
    };

    template <class Value> Arrays<Value> like_y(Value* y, const Chunk& chunk) const {
        return {y + chunk.output * this->plan.output.size, chunk.counts.outputs, all.outputs,
                chunk.results};
    }

    template <class Body> void for_each(Body body) const {
        const Plan& plan = this->plan;
        std::vector<Item> signals(most.items), results(most.items);
        for (std::size_t bank = 0; bank < job.pairing.filters.size(); ++bank) {
            const Pairing::Offset own = job.pairing.filters[bank];
            for (std::size_t output = 0; output < all.outputs; output += most.outputs) {
                for (std::size_t item = 0; item < all.items; item += most.items) {
                    const Counts n{std::min(most.items, all.items - item),
                                   std::min(most.outputs, all.outputs - output)};
                    for (std::size_t i = 0; i < n.items; ++i) {
                        const Pairing::Offset member =
                            job.pairing.members[(item + i) / plan.blocks];
                        const Block block = plan.block((item + i) % plan.blocks);
                        signals[i] = {own.signal + member.signal, block};
                        results[i] = {own.output + member.output, block};
                    }
                    body(Chunk{n,
                               (bank * all.outputs + output) * this->inputs,
                               output,
                               {signals.data(), n.items},
                               {results.data(), n.items},
                               item == 0,
                               item + n.items == all.items,
                               output == 0,
                               output + n.outputs == all.outputs});
                }
            }
        }
    }
};

class Held final : public HeldLayer {
  public:
    Held(const Geometry& geometry, double scale)
        : plan_(plan_for<double>({geometry, 1, 1, Pass::held})), products_(*plan_, scale, 1),
          fft_(products_.fft), inputs_(geometry.inputs), outputs_(geometry.outputs),
          w_(fft_.allocate(outputs_ * inputs_, memory_)), grad_(fft_.allocate(outputs_, memory_)),
          filters_(fft_.allocate(outputs_ * inputs_, memory_)),
          before_(fft_.allocate(inputs_, memory_)), after_(fft_.allocate(outputs_, memory_)) {}

    void hold(const double* w, const double* grad, double* grad_x) override {
        fft_.forward(plan_->filter, {w, outputs_ * inputs_}, w_);
        fft_.forward(plan_->output, {grad, outputs_}, grad_);
        products_.input_gradient({1, outputs_}, grad_, w_, before_, false);
        deliver(grad_x);
    }

    void apply(const double* x, double* y, double* grad_w) override {
        fft_.forward(plan_->signal, {x, inputs_}, before_);
        products_.output({1, outputs_}, before_, w_, after_);
        fft_.inverse(plan_->output, after_, {y, outputs_});
        products_.filter_gradient({1, outputs_}, before_, grad_, filters_, false);
        fft_.inverse(plan_->filter, filters_, {grad_w, outputs_ * inputs_});
    }

    void vary(const double* w_move, const double* grad_move, double* change) override {
        fft_.forward(plan_->filter, {w_move, outputs_ * inputs_}, filters_);
        fft_.forward(plan_->output, {grad_move, outputs_}, after_);
        products_.input_gradient({1, outputs_}, grad_, filters_, before_, false);
        products_.input_gradient({1, outputs_}, after_, w_, before_, true);
        deliver(change);
    }

  private:
    // The adjoint of loading x, which adds up any halo.
    void deliver(double* grad_x) const {
        const Placement& placement = plan_->signal;
        const bool halo = placement.count({}) != placement.size;
        std::fill_n(grad_x, halo ? inputs_ * placement.size : 0, 0);
        fft_.inverse(placement, before_, {grad_x, inputs_}, halo);
    }

    std::shared_ptr<const Plan> plan_;
    Products<double> products_;
    const Transformer<double>& fft_;
    std::size_t inputs_, outputs_;
    std::vector<Buffer<Complex<double>>> memory_;
    Spectra<double> w_, grad_, filters_, before_, after_;
};

} // namespace

template <class T>
void forward_over_channels(const Convolution& job, const Plan& plan, const T* x, const T* w, T* y,
                           std::size_t threads) {
    const Chunks<T> chunks(job, plan, threads);
    const auto& fft = chunks.fft;
    const std::size_t inputs = chunks.inputs;
    Scratch scratch;
    const auto filters = fft.allocate(chunks.most.outputs * inputs, scratch),
               signals = fft.allocate(chunks.most.items * inputs, scratch),
               results = fft.allocate(chunks.most.items * chunks.most.outputs, scratch);
    chunks.for_each([&](const auto& chunk) {
        if (chunk.first_items) {
            fft.forward(plan.filter, chunk.filters(w, chunks), filters);
        }
        if (chunk.first_outputs) {
            fft.forward(plan.signal, {x, inputs, inputs, chunk.signals}, signals);
        }
        chunks.output(chunk.counts, signals, filters, results);
        fft.inverse(plan.output, results, chunks.like_y(y, chunk));
    });
}

template <class T>
void backward_over_channels(const Convolution& job, const Plan& plan, const T* x, const T* w,
                            const T* grad, T* grad_x, T* grad_w, std::size_t threads) {
    const Chunks<T> chunks(job, plan, threads);
    const auto& fft = chunks.fft;
    const std::size_t inputs = chunks.inputs;
    Scratch scratch;
    const auto filters = fft.allocate(chunks.most.outputs * inputs, scratch),
               signals = fft.allocate(chunks.most.items * inputs, scratch),
               upstream = fft.allocate(chunks.most.items * chunks.most.outputs, scratch);
    // Spectra that are not kept for a later chunk share memory with their gradients.
    const auto filter_sums = chunks.most.items < chunks.all.items
                                 ? fft.allocate(chunks.most.outputs * inputs, scratch)
                                 : filters;
    const auto signal_sums = chunks.most.outputs < chunks.all.outputs
                                 ? fft.allocate(chunks.most.items * inputs, scratch)
                                 : signals;
    chunks.for_each([&](const auto& chunk) {
        fft.forward(plan.output, chunks.like_y(grad, chunk), upstream);
        if (grad_x) {
            if (chunk.first_items) {
                fft.forward(plan.filter, chunk.filters(w, chunks), filters);
            }
            chunks.input_gradient(chunk.counts, upstream, filters, signal_sums,
                                  !chunk.first_outputs);
            if (chunk.last_outputs) {
                fft.inverse(plan.signal, signal_sums, {grad_x, inputs, inputs, chunk.results});
            }
        }
        if (chunk.first_outputs) {
            fft.forward(plan.signal, {x, inputs, inputs, chunk.signals}, signals);
        }
        chunks.filter_gradient(chunk.counts, signals, upstream, filter_sums, !chunk.first_items);
        if (chunk.last_items) {
            fft.inverse(plan.filter, filter_sums, chunk.filters(grad_w, chunks));
        }
    });
}

template void forward_over_channels(const Convolution&, const Plan&, const float*, const float*,
                                    float*, std::size_t);
template void forward_over_channels(const Convolution&, const Plan&, const double*, const double*,
                                    double*, std::size_t);
template void backward_over_channels(const Convolution&, const Plan&, const float*, const float*,
                                     const float*, float*, float*, std::size_t);
template void backward_over_channels(const Convolution&, const Plan&, const double*, const double*,
                                     const double*, double*, double*, std::size_t);

} // namespace conv

std::unique_ptr<HeldLayer> held_layer(const Geometry& geometry, double scale) {
    return std::make_unique<conv::Held>(geometry, scale);
}

} // namespace ibfast
