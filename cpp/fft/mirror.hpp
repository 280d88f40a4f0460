// Between the FFT Z of z[r] = x[2r] + i x[2r+1], of length H, and the spectrum X of the real x.
//
// With E = Z[k] + conj Z[H-k], O = Z[k] - conj Z[H-k] and t = -i exp(-2 pi i k / 2H),
//     2 X[k] = E + t O    and    2 X[H-k] = conj(E - t O).
// The way back is the same map with conj t. In a volume, whose planes are transformed before this
// step, frequency m of the planes pairs with -m.
#pragma once

#include "fft/radices.hpp"
#include "fft/signal_fft.hpp"

namespace ibfast::fft {

template <class T> struct Mirror {
    std::size_t low, high; // positions of Z[k] and Z[H-k]
    T turn[2];             // t

    template <bool Real, bool Inverse>
    IBFAST_INLINE void apply(Complex<T>& a, Complex<T>& b) const {
        if constexpr (!Real) {
            return;
        }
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

// The pairs of rows in a spectrum. Those of a real signal have k from 0 to H / 2. The first gives
// X[0] and X[H]; for even H the last gives X[H/2] twice.
inline std::size_t mirror_count(const Layout& layout) {
    const std::size_t height = layout.height(), rows = layout.planes * height;
    const std::size_t alone = (2 - height % 2) * (2 - layout.planes % 2); // their own mirror images
    return (rows + (layout.complex ? 1 : alone)) / 2;
}

// A complex signal needs no such map, and its rows just go two at a time.
template <class T>
std::vector<Mirror<T>> mirrors(const Layout& layout, const ComplexFft<T>& deep,
                               const ComplexFft<T>& down) {
    const std::size_t height = layout.height(), planes = layout.planes, rows = planes * height;
    // Frequency k of the columns and m of the planes has the index k * planes + m.
    const auto position = [&](std::size_t index) {
        return deep.position(index % planes) * height + down.position(index / planes);
    };
    std::vector<Mirror<T>> result;
    for (std::size_t index = 0; index < rows; index += layout.complex ? 2 : 1) {
        const std::size_t k = index / planes, m = index % planes;
        const std::size_t other = layout.complex
                                      ? std::min(index + 1, rows - 1)
                                      : (height - k) % height * planes + (planes - m) % planes;
        if (index <= other) {
            const auto root = unit_root(k, 2 * height);
            result.push_back({position(index), position(other), {T(root.imag()), T(-root.real())}});
        }
    }
    return result;
}

} // namespace ibfast::fft
