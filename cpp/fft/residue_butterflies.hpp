// The steps of a `ResidueFft` that stay in registers: between whole vectors, and within leaves.
#pragma once

#include <array>
#include <bit>

#include "fft/butterfly.hpp"
#include "fft/radices.hpp"
#include "simd/transpose.hpp"

namespace ibfast::fft::residue {

inline constexpr std::size_t group = 4; // leaves that exchange lanes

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
inline constexpr std::size_t together = many_registers ? 2 : 1;

} // namespace ibfast::fft::residue
