// Between the FFT Z of z[r] = x[2r] + i x[2r+1], of length H, and the spectrum X of the real x.
//
// With E = Z[k] + conj Z[H-k], O = Z[k] - conj Z[H-k] and t = -i exp(-2 pi i k / 2H),
//     2 X[k] = E + t O    and    2 X[H-k] = conj(E - t O).
// The way back is the same map with conj t.
#pragma once

#include "fft/complex_fft.hpp"
#include "fft/radices.hpp"

namespace ibfast::fft {

template <class T> struct Mirror {
    std::size_t low, high; // positions of Z[k] and Z[H-k]
    T turn[2];             // t

    Mirror(const ComplexFft<T>& fft, std::size_t half, std::size_t k)
        : low(fft.position(k)), high(fft.position((half - k) % half)) {
        const auto root = unit_root(k, 2 * half);
        turn[0] = T(root.imag());
        turn[1] = T(-root.real());
    }

    template <bool Inverse> IBFAST_INLINE void apply(Complex<T>& a, Complex<T>& b) const {
        const Complex<T> even{a.re + b.re, a.im - b.im}, odd{a.re - b.re, a.im + b.im};
        const auto t = Complex<T>::broadcast(turn);
        const Complex<T> turned = Inverse ? times_conj(odd, t) : odd * t;
        a = even + turned;
        b = {even.re - turned.re, turned.im - even.im};
    }

    // There, times the conjugates of a filter's f = W[k] and g = W[H-k], and back, is one matrix on
    // (Z[k], conj Z[H-k]). With s = conj f + g and d = conj f - g, it is [[p, q], [-q, r]], where
    //     p = 2 (s + d Re t),    q = -2 i d Im t,    r = 2 (s - d Re t).
    static constexpr std::size_t folded_size = 6;

    void fold(const T* fg, T* pqr) const {
        for (const std::size_t part : {0, 1}) {
            const T f = part == 0 ? fg[0] : -fg[1], s = f + fg[2 + part], d = f - fg[2 + part];
            pqr[part] = 2 * (s + d * turn[0]);
            pqr[3 - part] = (part == 0 ? -2 : 2) * d * turn[1];
            pqr[4 + part] = 2 * (s - d * turn[0]);
        }
    }

    static IBFAST_INLINE void apply_folded(const T* pqr, Complex<T>& a, Complex<T>& b) {
        const auto q = Complex<T>::broadcast(pqr + 2), low = a * Complex<T>::broadcast(pqr),
                   high = times_conj(b, Complex<T>::broadcast(pqr + 4));
        const Complex<T> first{fma(q.re, b.re, fma(q.im, b.im, low.re)),
                               fma(q.im, b.re, fnma(q.re, b.im, low.im))};
        b = {fnma(q.re, a.re, fma(q.im, a.im, high.re)), fma(q.im, a.re, fma(q.re, a.im, high.im))};
        a = first;
    }
};

// k runs from 0 to H / 2. The first pair gives X[0] and X[H]; for even H the last gives X[H/2]
// twice.
constexpr std::size_t mirror_count(std::size_t half) { return half / 2 + 1; }

} // namespace ibfast::fft
