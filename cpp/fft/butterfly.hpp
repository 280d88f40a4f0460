// Forward DFTs of a few points held in registers: out[k] = sum over j of a[j] exp(-2 pi i jk / P).
#pragma once

#include <numbers>

#include "simd/complex.hpp"

namespace ibfast::fft {

// cos and sin of 2 pi k / p by Taylor series, since std::cos is not constexpr. Whole quarter turns
// are taken out exactly, because on Apple's arm64 a long double has no digits to spare.
constexpr long double circle(std::size_t k, std::size_t p, bool sine) {
    const std::size_t quarters = (4 * k + p / 2) / p, phase = quarters + (sine ? 0 : 1);
    const long double rest =
        static_cast<long double>(4 * k) - static_cast<long double>(quarters * p);
    const long double x = std::numbers::pi_v<long double> / 2 * rest / static_cast<long double>(p);
    const bool odd = phase % 2 == 0; // the result is sin(x + phase * pi / 2)
    long double sum = 1;
    for (int n = odd ? 25 : 24; n > 1; n -= 2) {
        sum = 1 - sum * x * x / (n * (n - 1));
    }
    return (phase % 4 < 2 ? sum : -sum) * (odd ? x : 1);
}

template <class T>
IBFAST_INLINE void dft4(Complex<T>& a, Complex<T>& b, Complex<T>& c, Complex<T>& d) {
    const Complex<T> sum_even = a + c, difference_even = a - c;
    const Complex<T> sum_odd = b + d, difference_odd = b - d;
    a = sum_even + sum_odd;
    b = minus_i(difference_even, difference_odd);
    c = sum_even - sum_odd;
    d = plus_i(difference_even, difference_odd);
}

template <class T> IBFAST_INLINE void dft8(Complex<T>* a, Complex<T>* out) {
    dft4(a[0], a[2], a[4], a[6]);
    dft4(a[1], a[3], a[5], a[7]);
    out[0] = a[0] + a[1];
    out[4] = a[0] - a[1];
    out[2] = minus_i(a[4], a[5]);
    out[6] = plus_i(a[4], a[5]);
    // The eighth roots are (1 - i) / sqrt 2 and -(1 + i) / sqrt 2; the scale joins the additions.
    const Vec<T> root(std::numbers::sqrt2_v<T> / 2);
    const Complex<T> first = minus_i(a[3], a[3]), third = plus_i(a[7], a[7]);
    out[1] = multiply_add(first, root, a[2]);
    out[5] = Complex<T>{fnma(first.re, root, a[2].re), fnma(first.im, root, a[2].im)};
    out[3] = Complex<T>{fnma(third.re, root, a[6].re), fnma(third.im, root, a[6].im)};
    out[7] = multiply_add(third, root, a[6]);
}

// Outputs k and P - k share their cosine sum and have opposite sine sums.
template <std::size_t P, class T> IBFAST_INLINE void dft_odd(Complex<T>* a, Complex<T>* out) {
    constexpr std::size_t half = P / 2;
    Complex<T> sums[half], differences[half], total = a[0];
    unroll<half>(IBFAST_UNROLLED(j) {
        sums[j] = a[j + 1] + a[P - 1 - j];
        differences[j] = a[j + 1] - a[P - 1 - j];
        total = total + sums[j];
    });
    out[0] = total;
    unroll<half>(IBFAST_UNROLLED(k) {
        Complex<T> even = a[0], odd;
        unroll<half>(IBFAST_UNROLLED(j) {
            constexpr std::size_t angle = (decltype(j)::value + 1) * (decltype(k)::value + 1);
            constexpr T cosine = T(circle(angle, P, false)), sine = T(circle(angle, P, true));
            even = multiply_add(sums[j], Vec<T>(cosine), even);
            odd = j == 0 ? differences[j] * Vec<T>(sine)
                         : multiply_add(differences[j], Vec<T>(sine), odd);
        });
        out[k + 1] = minus_i(even, odd);
        out[P - 1 - k] = plus_i(even, odd);
    });
}

template <std::size_t P, class T> IBFAST_INLINE void dft(Complex<T>* a, Complex<T>* out);

// Good and Thomas: with coprime factors, a reordering takes the place of twiddles between them.
template <std::size_t A, std::size_t B, class T>
IBFAST_INLINE void dft_coprime(Complex<T>* a, Complex<T>* out) {
    Complex<T> halfway[B][A];
    unroll<B>(IBFAST_UNROLLED(j) {
        Complex<T> column[A];
        unroll<A>(IBFAST_UNROLLED(i) { column[i] = a[(B * i + A * j) % (A * B)]; });
        dft<A>(column, halfway[j]);
    });
    // Each is 1 modulo its own factor, and 0 modulo the other.
    constexpr std::size_t of_a = B * (B % A), of_b = A * B + 1 - of_a;
    static_assert(of_a % A == 1 && of_b % B == 1);
    unroll<A>(IBFAST_UNROLLED(i) {
        Complex<T> row[B], result[B];
        unroll<B>(IBFAST_UNROLLED(j) { row[j] = halfway[j][i]; });
        dft<B>(row, result);
        unroll<B>(IBFAST_UNROLLED(k) { out[(of_a * i + of_b * k) % (A * B)] = result[k]; });
    });
}

// Overwrites `a`. It takes no callback, so that all passes share the work of compiling it.
template <std::size_t P, class T> IBFAST_INLINE void dft(Complex<T>* a, Complex<T>* out) {
    if constexpr (P == 1) {
        out[0] = a[0];
    } else if constexpr (P == 2) {
        out[0] = a[0] + a[1];
        out[1] = a[0] - a[1];
    } else if constexpr (P == 4) {
        dft4(a[0], a[1], a[2], a[3]);
        unroll<4>(IBFAST_UNROLLED(k) { out[k] = a[k]; });
    } else if constexpr (P == 8) {
        dft8(a, out);
    } else if constexpr (P % 2 == 0) {
        constexpr std::size_t even = P % 4 == 0 ? 4 : 2;
        dft_coprime<even, P / even>(a, out);
    } else {
        dft_odd<P>(a, out);
    }
}

} // namespace ibfast::fft
