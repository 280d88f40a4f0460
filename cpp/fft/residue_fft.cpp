// The passes of a `ResidueFft`, and the products between them.
#include "fft/residue_fft.hpp"

#include "fft/residue_butterflies.hpp"

namespace ibfast::fft {

using namespace residue;

template <class T> Complex<T>* ResidueFft<T>::allocate(std::size_t count, Scratch& scratch) const {
    Complex<T>* spectra = scratch.take<Complex<T>>(count * pitch());
    for (std::size_t i = 0; i < count; ++i) { // idle leaves then stay zero
        std::fill_n(spectra + i * pitch(), front_, Complex<T>{Vec<T>(0), Vec<T>(0)});
    }
    return spectra;
}

// Between signals and the work, with the zeros or the cropping at their ends.
template <class T>
template <bool Inverse, class Value>
void ResidueFft<T>::transfer(std::span<const Row<Value>> signals, Complex<T>* work) const {
    const std::size_t size = root_.end - front_;
    const auto each = [&](auto body) IBFAST_FORCED {
        Complex<T>* data = work + front_;
        for (const auto [values, count] : signals) {
            const std::size_t whole = count / lanes<T> * lanes<T>;
            T tail[lanes<T>] = {};
            if (!Inverse && whole < count) {
                std::copy(values + whole, values + count, tail);
            }
            body(data, [&tail, values = values, whole](std::size_t at,
                                                       Vec<T>& vector) IBFAST_FORCED {
                if constexpr (!Inverse) {
                    vector = at < whole ? load(values + at) : at == whole ? load(tail) : Vec<T>(0);
                } else if (at < whole) {
                    store(values + at, vector);
                } else if (at == whole) {
                    store(tail, vector);
                }
            });
            if constexpr (Inverse) {
                std::copy(tail, tail + count - whole, values + whole);
            }
            data += pitch();
        }
    };
    if (complex_) {
        each([&](Complex<T>* data, auto move) IBFAST_FORCED {
            for (std::size_t i = 0; i < size; ++i) {
                Complex<T> pairs = Inverse ? interleaved(data[i]) : Complex<T>{};
                move(2 * i * lanes<T>, pairs.re);
                move((2 * i + 1) * lanes<T>, pairs.im);
                if constexpr (!Inverse) {
                    data[i] = deinterleaved(pairs);
                }
            }
        });
        return;
    }
    with_radix<8, 4, 2>(
        first_radix_, IBFAST_UNROLLED(radix) {
            constexpr std::size_t P = radix;
            each([&, span = size / P](Complex<T>* data, auto move) IBFAST_FORCED {
                for (std::size_t i = 0; i < span; ++i) {
                    Complex<T> a[P];
                    if constexpr (Inverse) {
                        gather<P>(data + i, span, a);
                        real_butterfly<P, true>(a);
                    }
                    std::size_t at = i * lanes<T>;
                    unroll<2 * P>(IBFAST_UNROLLED(q) {
                        move(advance(at, span * lanes<T>), q < P ? a[q % P].re : a[q % P].im);
                    });
                    if constexpr (!Inverse) {
                        real_butterfly<P, false>(a);
                        scatter<P>(a, data + i, span);
                    }
                }
            });
        });
}

template <class T>
template <bool Inverse>
void ResidueFft<T>::run(const Pass& pass, Rows rows) const {
    const std::size_t span = pass.span, count = pass.count, pitch = this->pitch();
    const auto each = [&](auto body) IBFAST_FORCED {
        for (Complex<T>* data = rows.first + pass.start; rows.count > 0;
             --rows.count, data += pitch) {
            body(data);
        }
    };
    if (pass.kind == Pass::widen) {
        each([&](Complex<T>* data) IBFAST_FORCED {
            for (std::size_t i = 0; i < span; ++i) {
                Complex<T>&a = data[i], &b = data[i + span];
                if constexpr (Inverse) { // unlike the others, these stand for no conjugate residue
                    b = Complex<T>{a.re + b.re, a.re - b.re} * Vec<T>(0.5);
                } else {
                    a = {b.re + b.im, Vec<T>(0)};
                    b = {b.re - b.im, Vec<T>(0)};
                }
            }
        });
    } else if (pass.kind == Pass::real) {
        with_radix<8, 4, 2>(
            pass.radix, IBFAST_UNROLLED(radix) {
                constexpr std::size_t P = radix;
                each([&](Complex<T>* data) IBFAST_FORCED {
                    for (std::size_t i = 0; i < span; ++i) {
                        Complex<T> a[P];
                        gather<P>(data + i, span, a);
                        real_butterfly<P, Inverse>(a);
                        scatter<P>(a, data + i, span);
                    }
                });
            });
    } else {
        with_radix<8, 4, 2, 3, 5, 7>(
            pass.radix, IBFAST_UNROLLED(radix) {
                constexpr std::size_t P = radix;
                each([&](Complex<T>* data) IBFAST_FORCED {
                    const T* twiddles = pass.twiddles.data();
                    for (std::size_t left = count * span, i = 0; left > 0; --left, ++data) {
                        Complex<T> a[P];
                        gather<P>(data, span, a);
                        uniform_butterfly<P, Inverse>(a, twiddles);
                        scatter<P>(a, data, span);
                        if (++i == span) {
                            i = 0;
                            data += (P - 1) * span;
                            twiddles += 2 * (P - 1);
                        }
                    }
                });
            });
    }
}

// Takes the rows `down` to the groups, calls groups(begin, end) for stretches of those that are
// alike, and brings the rows `up` back.
template <class T>
template <class Body>
void ResidueFft<T>::visit(const Node& node, Rows down, const Body& groups, Rows up) const {
    for (const Pass& pass : node.passes) {
        run<false>(pass, down);
    }
    for (const Node& part : node.parts) {
        visit(part, down, groups, up);
    }
    for (std::size_t begin = node.begin; node.parts.empty() && begin < node.end;) {
        const std::size_t end = begin < head_ ? head_ : node.end;
        groups(std::exchange(begin, end), end);
    }
    for (std::size_t i = node.passes.size(); i-- > 0;) {
        run<true>(node.passes[i], up);
    }
}

// Calls body(K loaded groups, their places in a spectrum) for a stretch of all rows. It repeats the
// last group if there are too few.
template <class T>
template <std::size_t K, class Body>
IBFAST_INLINE void ResidueFft<T>::for_each_group(Rows rows, std::size_t begin, std::size_t end,
                                                 Body body) const {
    const Complex<T>* twiddles = leaf_twiddles_.data();
    const T* first_pass = begin < head_ ? nullptr : group_twiddles_.data();
    const std::size_t pitch = this->pitch();
    std::size_t row = 0;
    while (begin < end) {
        Groups<T, K> groups;
        std::array<std::size_t, K> at;
        unroll<K>(IBFAST_UNROLLED(k) {
            at[k] = begin < end ? begin : at[0];
            groups.places[k] = begin < end ? rows.first + row * pitch + begin : groups.places[0];
            groups.twiddles[k] = twiddles + at[k] / group * Lanes<T>::twiddle_count;
            groups.first_pass[k] =
                first_pass ? first_pass + at[k] / group * 2 * (group - 1) : nullptr;
            if (++row == rows.count) {
                row = 0;
                begin += group;
            }
        });
        groups.load();
        body(groups, at);
    }
}

template <class T>
template <bool Inverse>
void ResidueFft<T>::transform(Complex<T>* spectrum) const {
    const auto groups = [&](std::size_t begin, std::size_t end) {
        for_each_group<together>({spectrum, 1}, begin, end, [](auto& a, auto /*at*/) IBFAST_FORCED {
            a.template transform<Inverse>();
            a.store();
        });
    };
    visit(root_, {spectrum, Inverse ? 0 : 1}, groups, {spectrum, Inverse ? 1 : 0});
}

template <class T> void ResidueFft<T>::analyse(Row<const T> signal, Complex<T>* spectrum) const {
    transfer<false>(Inputs(&signal, 1), spectrum);
    transform<false>(spectrum);
}

template <class T> void ResidueFft<T>::synthesise(Complex<T>* spectrum, Row<T> signal) const {
    transform<true>(spectrum);
    transfer<true>(Outputs(&signal, 1), spectrum);
}

template <class T>
void ResidueFft<T>::correlate(Inputs x, const Complex<T>* filter, Outputs y, Complex<T>* work,
                              Prefetcher& soon) const {
    const Rows rows{work, x.size()};
    const auto groups = [&](std::size_t begin, std::size_t end) {
        for_each_group<together>(rows, begin, end, [filter, &soon](auto& a, auto at) IBFAST_FORCED {
            soon.step();
            a.template transform<false>();
            unroll<together * group>(IBFAST_UNROLLED(i) {
                a.values[i] = times_conj(a.values[i], filter[at[i / group] + i % group]);
            });
            a.template transform<true>();
            a.store();
        });
    };
    soon.spread_over(ceil_div(rows.count * size(), together * group));
    transfer<false>(x, work);
    visit(root_, rows, groups, rows);
    transfer<true>(y, work);
}

template <class T>
void ResidueFft<T>::backward(Inputs x, Inputs grad, const Complex<T>* filter, Outputs grad_x,
                             Complex<T>* grad_filter, Complex<T>* work, Prefetcher& soon) const {
    const std::size_t count = x.size(), apart = count * pitch();
    const auto groups = [&](std::size_t begin, std::size_t end) {
        for_each_group<1>(
            {work, count}, begin, end, [=, &soon](auto& upstream, auto at) IBFAST_FORCED {
                soon.step();
                const auto twice = [](auto one) { return std::array{one[0], one[0]}; };
                Groups<T, 2> both{{upstream.places[0], upstream.places[0] + apart},
                                  twice(upstream.twiddles),
                                  twice(upstream.first_pass),
                                  {}};
                both.load();
                both.template transform<false>();
                unroll<group>(IBFAST_UNROLLED(i) {
                    Complex<T>& sum = grad_filter[at[0] + i];
                    sum = sum + times_conj(both.values[group + i], both.values[i]);
                    upstream.values[i] = both.values[i] * filter[at[0] + i];
                });
                upstream.template transform<true>();
                upstream.store();
            });
    };
    soon.spread_over(count * size() / group);
    transfer<false>(x, work + apart);
    transfer<false>(grad, work);
    visit(root_, {work, 2 * count}, groups, {work, grad_x.size()});
    transfer<true>(grad_x, work);
}

template class ResidueFft<float>;
template class ResidueFft<double>;

} // namespace ibfast::fft
