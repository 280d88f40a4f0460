// One complex number in each vector lane, with real and imaginary parts in separate registers.
#pragma once

#include "simd/vec.hpp"

namespace ibfast {

template <class T> struct Complex {
    Vec<T> re, im;

    // The same number in every lane, from a (real, imaginary) pair.
    static IBFAST_INLINE Complex broadcast(const T* pair) {
        return {Vec<T>(pair[0]), Vec<T>(pair[1])};
    }

    friend IBFAST_INLINE Complex operator+(Complex a, Complex b) {
        return {a.re + b.re, a.im + b.im};
    }
    friend IBFAST_INLINE Complex operator-(Complex a, Complex b) {
        return {a.re - b.re, a.im - b.im};
    }
    friend IBFAST_INLINE Complex operator*(Complex a, Vec<T> b) { return {a.re * b, a.im * b}; }
    friend IBFAST_INLINE Complex operator*(Complex a, Complex b) {
        return {fms(a.re, b.re, a.im * b.im), fma(a.re, b.im, a.im * b.re)};
    }
    // a * conj(b)
    friend IBFAST_INLINE Complex times_conj(Complex a, Complex b) {
        return {fma(a.re, b.re, a.im * b.im), fms(a.im, b.re, a.re * b.im)};
    }
    // a * b + c, for real b
    friend IBFAST_INLINE Complex multiply_add(Complex a, Vec<T> b, Complex c) {
        return {fma(a.re, b, c.re), fma(a.im, b, c.im)};
    }
    // a + i b and a - i b
    friend IBFAST_INLINE Complex plus_i(Complex a, Complex b) { return {a.re - b.im, a.im + b.re}; }
    friend IBFAST_INLINE Complex minus_i(Complex a, Complex b) {
        return {a.re + b.im, a.im - b.re};
    }
    friend IBFAST_INLINE Complex swap_parts(Complex a) { return {a.im, a.re}; }
};

} // namespace ibfast
