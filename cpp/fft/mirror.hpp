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
};

// k runs from 0 to H / 2. The first pair gives X[0] and X[H]; for even H the last gives X[H/2]
// twice.
constexpr std::size_t mirror_count(std::size_t half) { return half / 2 + 1; }

} // namespace ibfast::fft
