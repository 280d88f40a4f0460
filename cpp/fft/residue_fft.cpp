#include "fft/residue_fft.hpp"

#include <array>
#include <bit>

#include "fft/butterfly.hpp"
#include "fft/radices.hpp"
#include "runtime/recent.hpp"
#include "simd/transpose.hpp"

namespace ibfast::fft {
namespace {

constexpr std::size_t group = 4; // leaves that exchange lanes
constexpr std::size_t cached_bytes = std::size_t{16} << 10;

// The odd factor comes after the twos, but before a last pass of the groups' own radix.
std::size_t next_radix(std::size_t size, bool real) {
    const bool last = real ? std::countr_zero(size) == 2 : size == group;
    const std::size_t rest = size % group == 0 && !last ? size / group : size;
    const int twos = std::countr_zero(rest);
    return twos == 0 ? rest : twos == 4 ? 4 : std::size_t{1} << std::min(twos, 3);
}

// Returns a place, and moves it on. The compiler would otherwise keep a counter for each of a
// butterfly's places, and run out of registers.
template <class Place> IBFAST_INLINE Place advance(Place& place, std::size_t step) {
    asm("" : "+r"(place));
    return std::exchange(place, place + step);
}

template <std::size_t... P, class Body>
IBFAST_INLINE void with_radix(std::size_t radix, Body body) {
    (void)((radix == P && (body(std::integral_constant<std::size_t, P>{}), true)) || ...);
}

// The DFT of a[q] twiddle(q), or its adjoint. Swapping the parts conjugates every constant.
template <std::size_t P, bool Inverse, class T, class Twiddle>
IBFAST_INLINE void butterfly(Complex<T>* a, Twiddle twiddle) {
    Complex<T> b[P];
    unroll<P>(IBFAST_UNROLLED(q) {
        b[q] = Inverse ? swap_parts(a[q]) : q > 0 ? a[q] * twiddle(q) : a[q];
    });
    dft<P>(b, a);
    if constexpr (Inverse) {
        unroll<P>(IBFAST_UNROLLED(q) { a[q] = swap_parts(q > 0 ? a[q] * twiddle(q) : a[q]); });
    }
}

// The same with twiddles from q = 1 on, in (real, imaginary) pairs.
template <std::size_t P, bool Inverse, class T>
IBFAST_INLINE void uniform_butterfly(Complex<T>* a, const T* pairs) {
    butterfly<P, Inverse>(
        a, [=](std::size_t q) IBFAST_FORCED { return Complex<T>::broadcast(pairs + 2 * (q - 1)); });
}

template <std::size_t P, class T>
IBFAST_INLINE void gather(const Complex<T>* from, std::size_t stride, Complex<T>* a) {
    unroll<P>(IBFAST_UNROLLED(q) { a[q] = *advance(from, stride); });
}
template <std::size_t P, class T>
IBFAST_INLINE void scatter(const Complex<T>* a, Complex<T>* to, std::size_t stride) {
    unroll<P>(IBFAST_UNROLLED(q) { *advance(to, stride) = a[q]; });
}

// exp(-i pi q / P) for q below P / 2, in (real, imaginary) pairs.
template <class T, std::size_t P>
constexpr auto half_roots = [] {
    std::array<T, P> pairs{};
    for (std::size_t i = 0; i < P; ++i) {
        pairs[i] = T(i % 2 ? -circle(i / 2, 2 * P, true) : circle(i / 2, 2 * P, false));
    }
    return pairs;
}();

// From a real residue in 2P blocks to a real one in a[0] and complex ones in the rest, or the
// adjoint.
template <std::size_t P, bool Inverse, class T> IBFAST_INLINE void real_butterfly(Complex<T>* a) {
    if constexpr (P > 1) {
        constexpr std::size_t half = P / 2;
        const auto rest = [&]() IBFAST_FORCED {
            uniform_butterfly<half, Inverse>(a + half, half_roots<T, P>.data() + 2);
            real_butterfly<half, Inverse>(a);
        };
        if constexpr (Inverse) {
            rest();
        }
        unroll<half>(IBFAST_UNROLLED(q) {
            const Complex<T> b = a[q], c = a[q + half];
            if constexpr (Inverse) {
                a[q] = {b.re + c.re, b.re - c.re};
                a[q + half] = {b.im - c.im, b.im + c.im};
            } else {
                a[q] = {b.re + b.im, c.re + c.im};
                a[q + half] = {b.re - b.im, c.im - c.re};
            }
        });
        if constexpr (!Inverse) {
            rest();
        }
    }
}

// Between complex numbers and their (real, imaginary) pairs, in two vectors laid end to end.
template <std::size_t First> struct Alternate {
    static constexpr std::size_t pick(std::size_t i) { return 2 * i + First; }
};
template <class T> IBFAST_INLINE Complex<T> deinterleaved(Complex<T> pairs) {
    constexpr auto all = std::make_index_sequence<lanes<T>>{};
    return {detail::shuffle<Alternate<0>>(pairs.re, pairs.im, all),
            detail::shuffle<Alternate<1>>(pairs.re, pairs.im, all)};
}
template <class T> IBFAST_INLINE Complex<T> interleaved(Complex<T> value) {
    return {zip_lo(value.re, value.im), zip_hi(value.re, value.im)};
}

// Transforms within a group of leaves, from residues of `Length` lanes on, or the adjoint. Each
// stage swaps a digit of the lane with one of the vector, so that its butterflies are between
// vectors.
template <class T, std::size_t Length = lanes<T>> struct Lanes {
    static constexpr std::size_t radix = std::countr_zero(Length) % 2 ? 2 : 4, run = Length / radix;
    static constexpr std::size_t own = group / radix * (radix - 1);
    using Next = Lanes<T, run>;
    static constexpr std::size_t twiddle_count = own + Next::twiddle_count;

    // On K groups, whose twiddles for this stage start at `first`.
    template <bool Inverse, std::size_t K>
    static IBFAST_INLINE void transform(Complex<T>* a, std::array<const Complex<T>*, K> twiddles,
                                        std::size_t first = 0) {
        constexpr std::size_t count = group / radix;
        if constexpr (Inverse) {
            Next::template transform<true>(a, twiddles, first + own);
        } else {
            unroll<K * count>(IBFAST_UNROLLED(i) { swap_digits(a + i * radix); });
        }
        unroll<K * count>(IBFAST_UNROLLED(i) {
            const Complex<T>* roots = twiddles[i / count] + first + i % count * (radix - 1);
            butterfly<radix, Inverse>(a + i * radix, IBFAST_UNROLLED(q) { return roots[q - 1]; });
        });
        if constexpr (Inverse) {
            unroll<K * count>(IBFAST_UNROLLED(i) { swap_digits(a + i * radix); });
        } else {
            Next::template transform<false>(a, twiddles, first + own);
        }
    }

    static IBFAST_INLINE void swap_digits(Complex<T>* a) {
        Vec<T> re[radix], im[radix];
        unroll<radix>(IBFAST_UNROLLED(q) { re[q] = a[q].re, im[q] = a[q].im; });
        transpose_runs<radix, run>(re);
        transpose_runs<radix, run>(im);
        unroll<radix>(IBFAST_UNROLLED(q) { a[q] = {re[q], im[q]}; });
    }

    // The first frequency of the residue that each lane of each vector is part of.
    using Frequencies = std::array<std::array<std::size_t, lanes<T>>, group>;

    static void set_twiddles(const Frequencies& before, std::size_t length, Complex<T>* twiddles) {
        Frequencies after{};
        for (std::size_t vector = 0; vector < group; ++vector) {
            const std::size_t q = vector % radix;
            T re[lanes<T>], im[lanes<T>];
            for (std::size_t lane = 0; lane < lanes<T>; ++lane) {
                const std::size_t f = before[vector - q + lane / run % radix][lane];
                after[vector][lane] = f + q * (length / Length);
                const auto root = q > 0 ? unit_root(f * q * run, length) : 1;
                re[lane] = T(root.real()), im[lane] = T(root.imag());
            }
            if (q > 0) {
                *twiddles++ = {load(re), load(im)};
            }
        }
        Next::set_twiddles(after, length, twiddles);
    }
};

template <class T> struct Lanes<T, 1> {
    static constexpr std::size_t twiddle_count = 0;
    template <bool Inverse> static IBFAST_INLINE void transform(auto... /*unused*/) {}
    static void set_twiddles(const auto&... /*unused*/) {}
};

// K groups in registers. One alone is a long chain of dependent operations.
template <class T, std::size_t K> struct Groups {
    std::array<Complex<T>*, K> places;
    std::array<const Complex<T>*, K> twiddles;
    std::array<const T*, K> first_pass; // its twiddles, or null for groups that are leaves already
    Complex<T> values[K * group];

    IBFAST_INLINE void load() {
        unroll<K * group>(IBFAST_UNROLLED(i) { values[i] = places[i / group][i % group]; });
    }
    IBFAST_INLINE void store() const {
        unroll<K * group>(IBFAST_UNROLLED(i) { places[i / group][i % group] = values[i]; });
    }
    template <bool Inverse> IBFAST_INLINE void transform() {
        if constexpr (Inverse) {
            Lanes<T>::template transform<true>(values, twiddles);
        }
        if (first_pass[0]) {
            unroll<K>(IBFAST_UNROLLED(k) {
                uniform_butterfly<group, Inverse>(values + k * group, first_pass[k]);
            });
        }
        if constexpr (!Inverse) {
            Lanes<T>::template transform<false>(values, twiddles);
        }
    }
};
constexpr std::size_t together = many_registers ? 2 : 1;

} // namespace

template <class T> struct ResidueFft<T>::Builder {
    ResidueFft& fft;
    std::vector<std::size_t> leaves; // the first frequency of each

    static bool has_parts(const Node& node) {
        return (node.end - node.begin) * sizeof(Complex<T>) > cached_bytes;
    }
    // The step between the frequencies of a residue of so many vectors.
    [[nodiscard]] std::size_t step(std::size_t size) const { return fft.length_ / lanes<T> / size; }

    void add_real(Node& node, std::size_t size) {
        const std::size_t start = fft.front_, radix = next_radix(size, true), span = size / radix;
        if (size % 2 == 1) {
            node.passes.push_back({Pass::widen, 2, start - size, size});
            add_complex(node, start - size, size, {0, step(2 * size)});
            return;
        }
        node.passes.push_back({Pass::real, radix, start, span});
        std::vector<std::size_t> frequencies;
        for (std::size_t q = 1; q < radix; ++q) {
            const std::size_t level = std::bit_floor(q);
            frequencies.push_back(step(4 * level * span) * (1 + 4 * (q - level)));
        }
        add_real(has_parts(node) ? node.parts.emplace_back(Node{0, start + span}) : node, span);
        add_complex(node, start + span, span, frequencies);
    }

    // Residues of `size` vectors in a row, with these first frequencies.
    void add_complex(Node& node, std::size_t start, std::size_t size,
                     const std::vector<std::size_t>& frequencies) {
        if (size == 1) {
            std::ranges::copy(frequencies, &leaves[start]);
            return;
        }
        if (has_parts(node) && frequencies.size() > 1) {
            for (const std::size_t f : frequencies) {
                add_complex(node.parts.emplace_back(Node{start, start + size}), start, size, {f});
                start += size;
            }
            return;
        }
        const std::size_t radix = next_radix(size, false), span = size / radix;
        Pass pass{Pass::complex, radix, start, span, frequencies.size()};
        std::vector<std::size_t> later;
        for (const std::size_t f : frequencies) {
            for (std::size_t q = 0; q < radix; ++q) {
                later.push_back(f + q * step(size));
                if (const auto root = unit_root(f * q * span * lanes<T>, fft.length_); q > 0) {
                    pass.twiddles.insert(pass.twiddles.end(), {T(root.real()), T(root.imag())});
                }
            }
        }
        if (size == group) {
            std::ranges::copy(pass.twiddles, &fft.group_twiddles_[start / group * 2 * (group - 1)]);
        } else {
            node.passes.push_back(std::move(pass));
        }
        add_complex(node, start, span, later);
    }
};

template <class T>
ResidueFft<T>::ResidueFft(std::size_t length, bool complex) : length_(length), complex_(complex) {
    const std::size_t size = length / lanes<T> / (complex ? 1 : 2);
    const std::size_t odd = size >> std::countr_zero(size);
    root_.end = ceil_div(size + (complex ? 0 : odd), group) * group;
    front_ = root_.end - size;
    head_ = complex ? 0 : size % group == 0 ? front_ + group * odd : root_.end;
    group_twiddles_.resize(root_.end / group * 2 * (group - 1));
    Builder builder{*this, std::vector<std::size_t>(root_.end)};
    if (complex) {
        builder.add_complex(root_, 0, size, {0});
    } else {
        builder.add_real(root_, size);
        first_radix_ = root_.passes.front().radix;
        root_.passes.erase(root_.passes.begin());
    }
    leaf_twiddles_ = Buffer<Complex<T>>(root_.end / group * Lanes<T>::twiddle_count);
    for (std::size_t i = 0; i < root_.end / group; ++i) {
        typename Lanes<T>::Frequencies frequencies;
        for (std::size_t vector = 0; vector < group; ++vector) {
            frequencies[vector].fill(builder.leaves[i * group + vector]);
        }
        Lanes<T>::set_twiddles(frequencies, length,
                               leaf_twiddles_.data() + i * Lanes<T>::twiddle_count);
    }
}

template <class T>
std::shared_ptr<const ResidueFft<T>> ResidueFft<T>::plan(std::size_t length, bool complex) {
    using Key = std::pair<std::size_t, bool>;
    thread_local Recent<Key, std::shared_ptr<const ResidueFft>> cache(32, std::size_t{64} << 20);
    return cache.get({length, complex}, (complex ? 3 : 2) * length * sizeof(T),
                     [&] { return std::make_shared<const ResidueFft>(length, complex); });
}

template <class T> double ResidueFft<T>::cost(std::size_t length, bool complex) {
    const std::size_t size = length / lanes<T> / (complex ? 1 : 2);
    const auto bytes = static_cast<double>(size * sizeof(Complex<T>));
    const double cache = bytes <= 17e3 ? 1.0 : bytes <= 2e5 ? 1.15 : bytes <= 4e6 ? 1.5 : 2.5;
    const double leaves = 2.2 * std::countr_zero(lanes<T>);
    return 20 + cache * (double(size) * (passes_cost(size) + (complex ? 3 : 0)) +
                         double(size + (complex ? 0 : group)) * leaves);
}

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
