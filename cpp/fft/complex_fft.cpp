#include "fft/complex_fft.hpp"

#include "fft/butterfly.hpp"
#include "fft/radices.hpp"

namespace ibfast::fft {
namespace {

// Transforms up to this size run pass by pass; larger ones recurse until they fit the L1 cache.
constexpr std::size_t cached_bytes = std::size_t{16} << 10;

// Forward: decimation in frequency, twiddles after the butterfly. Inverse: its mirror image.
// Swapping real and imaginary parts on the way in and out conjugates every constant.
template <std::size_t P, bool Inverse, bool Twiddled, class T, class Read, class Write>
IBFAST_INLINE void butterfly(const T* twiddles, Read read, Write write) {
    const auto twiddle = [&](std::size_t q, Complex<T> value) IBFAST_FORCED {
        return Twiddled && q > 0 ? value * Complex<T>::broadcast(twiddles + 2 * (q - 1)) : value;
    };
    Complex<T> a[P], b[P];
    unroll<P>(IBFAST_UNROLLED(q) { a[q] = Inverse ? twiddle(q, swap_parts(read(q))) : read(q); });
    dft<P>(a, b);
    unroll<P>(IBFAST_UNROLLED(q) { write(q, Inverse ? swap_parts(b[q]) : twiddle(q, b[q])); });
}

template <std::size_t P, bool Inverse, bool Twiddled, class T>
[[gnu::noinline]] void pass_in_place(Complex<T>* data, std::size_t count, std::size_t span,
                                     std::size_t width, const T* twiddles) {
    const std::size_t stride = span * width;
    for (std::size_t block = 0; block < count; ++block, data += (P - 1) * stride) {
        const T* twiddle = twiddles;
        // One flat loop: nested ones would spill the twiddles to the stack when width is 1.
        for (std::size_t i = 0, column = 0; i < stride; ++i, ++data) {
            butterfly<P, Inverse, Twiddled>(
                twiddle, IBFAST_UNROLLED(q) { return data[q * stride]; },
                [&](std::size_t q, Complex<T> value) { data[q * stride] = value; });
            if (Twiddled && ++column == width) {
                column = 0;
                twiddle += 2 * (P - 1);
            }
        }
    }
}

// The outermost pass, between a real matrix and `data`. It writes the matrix if that is not const.
template <std::size_t P, class Real, class T>
[[gnu::noinline]] void pass_with_matrix(Padded<Real> matrix, std::size_t columns, Complex<T>* data,
                                        std::size_t span, const T* twiddles) {
    const std::size_t width = ceil_div(columns, lanes<T>);
    const std::size_t stride = span * width, pitch = 2 * span * columns;
    matrix.span = lanes<T>; // as it was, but now known to the compiler
    for (std::size_t i = 0, row = 0, column = 0; i < stride; ++i, ++data) {
        const std::size_t first = row + vector_start<T>(column, columns);
        const auto rows = [&](std::size_t q) IBFAST_FORCED {
            const std::size_t at = first + q * pitch;
            if (at + columns + lanes<T> <= matrix.count) [[likely]] {
                return std::pair(matrix.values + at, matrix.values + at + columns);
            }
            return std::pair(matrix.at(at), matrix.at(at + columns));
        };
        if constexpr (std::is_const_v<Real>) {
            butterfly<P, false, true>(
                twiddles,
                IBFAST_UNROLLED(q) {
                    const auto [even, odd] = rows(q);
                    return Complex<T>{load(even), load(odd)};
                },
                [&](std::size_t q, Complex<T> value) { data[q * stride] = value; });
        } else {
            butterfly<P, true, true>(
                twiddles, IBFAST_UNROLLED(q) { return data[q * stride]; },
                [&](std::size_t q, Complex<T> value) IBFAST_FORCED {
                    const auto [even, odd] = rows(q);
                    store(even, value.re);
                    store(odd, value.im);
                });
        }
        if (++column == width) {
            column = 0;
            row += 2 * columns;
            twiddles += 2 * (P - 1);
        }
    }
}

// The last forward pass, the product and the first inverse pass, without leaving the registers.
template <std::size_t P, class T, class Filter>
[[gnu::noinline]] void pass_with_filter(Complex<T>* data, std::size_t size, Filter at) {
    for (std::size_t i = 0; i < size; i += P) {
        Complex<T> product[P];
        butterfly<P, false, false, T>(
            nullptr, IBFAST_UNROLLED(q) { return data[i + q]; },
            [&](std::size_t q, Complex<T> value) { product[q] = times_conj(value, at(i + q)); });
        butterfly<P, true, false, T>(
            nullptr, IBFAST_UNROLLED(q) { return product[q]; },
            [&](std::size_t q, Complex<T> value) { data[i + q] = value; });
    }
}

// Large radices take long to compile and are rare, so they lack some special passes.
constexpr bool is_common(std::size_t radix) { return radix != 11 && radix != 13; }
constexpr bool is_small(std::size_t radix) { return radix <= 8; }
constexpr bool is_any(std::size_t /*radix*/) { return true; }

template <bool (*Wanted)(std::size_t), class Body>
IBFAST_INLINE void with_radix(std::size_t radix, Body body) {
    const auto attempt = [&]<std::size_t P>() IBFAST_FORCED {
        if constexpr (Wanted(P) && (many_registers || (P != 6 && P != 10 && P != 12))) {
            if (radix == P) {
                body(std::integral_constant<std::size_t, P>{});
                return true;
            }
        }
        return false;
    };
    [&]<std::size_t... P>(std::index_sequence<P...>) IBFAST_FORCED {
        (void)(attempt.template operator()<P>() || ...);
    }(std::index_sequence<8, 4, 2, 7, 5, 3, 6, 10, 12, 11, 13, 1>{});
}

} // namespace

template <class T> ComplexFft<T>::ComplexFft(std::size_t length) {
    for (const std::size_t radix : length > 1 ? radices(length) : std::vector<std::size_t>{1}) {
        Pass pass{radix, length / radix, {}};
        pass.twiddles.reserve(2 * pass.span * (radix - 1));
        for (std::size_t j = 0; j < pass.span; ++j) {
            for (std::size_t q = 1; q < radix; ++q) {
                const auto root = unit_root(j * q, length);
                pass.twiddles.insert(pass.twiddles.end(), {T(root.real()), T(root.imag())});
            }
        }
        length = pass.span;
        passes_.push_back(std::move(pass));
    }
}

template <class T> std::size_t ComplexFft<T>::position(std::size_t k) const {
    std::size_t result = 0;
    for (const Pass& pass : passes_) {
        result += k % pass.radix * pass.span;
        k /= pass.radix;
    }
    return result;
}

template <class T>
template <bool Inverse>
void ComplexFft<T>::run(std::size_t first, std::size_t end, Complex<T>* data, std::size_t count,
                        std::size_t width) const {
    if (first == end || passes_[first].radix == 1) {
        return;
    }
    const Pass& pass = passes_[first];
    const std::size_t size = pass.radix * pass.span * width;
    const bool cached = pass.span == 1 || count * size * sizeof(Complex<T>) <= cached_bytes;
    const std::size_t together = cached ? count : 1;
    for (std::size_t done = 0; done < count; done += together, data += together * size) {
        if (Inverse) {
            run<Inverse>(first + 1, end, data, together * pass.radix, width);
        }
        with_radix<is_any>(
            pass.radix, IBFAST_UNROLLED(radix) {
                const auto kernel = pass.span > 1
                                        ? pass_in_place<radix, Inverse, true, T>
                                        : pass_in_place<radix, Inverse, !is_common(radix), T>;
                kernel(data, together, pass.span, width, pass.twiddles.data());
            });
        if (!Inverse) {
            run<Inverse>(first + 1, end, data, together * pass.radix, width);
        }
    }
}

template <class T>
void ComplexFft<T>::forward(Complex<T>* data, std::size_t count, std::size_t width) const {
    run<false>(0, passes_.size(), data, count, width);
}

template <class T>
void ComplexFft<T>::inverse(Complex<T>* data, std::size_t count, std::size_t width) const {
    run<true>(0, passes_.size(), data, count, width);
}

template <class T>
void ComplexFft<T>::correlate(Complex<T>* data, std::size_t count, FilterPiece<T> filter) const {
    const std::size_t size = count * passes_.front().radix * passes_.front().span;
    const bool fused = is_common(passes_.back().radix);
    const std::size_t end = passes_.size() - (fused ? 1 : 0);
    run<false>(0, end, data, count, 1);
    with_radix<is_common>(
        fused ? passes_.back().radix : 1, IBFAST_UNROLLED(radix) {
            filter.visit(
                [&](auto at) { pass_with_filter<decltype(radix)::value>(data, size, at); });
        });
    run<true>(0, end, data, count, 1);
}

template <class T>
template <class Real>
void ComplexFft<T>::with_matrix(Padded<Real> matrix, std::size_t columns, Complex<T>* data) const {
    const Pass& pass = passes_.front();
    const bool fused = is_small(pass.radix);
    const std::size_t first = fused ? 1 : 0, count = fused ? pass.radix : 1;
    if constexpr (!std::is_const_v<Real>) {
        run<true>(first, passes_.size(), data, count, ceil_div(columns, lanes<T>));
    }
    with_radix<is_small>(
        count, IBFAST_UNROLLED(radix) {
            pass_with_matrix<radix>(matrix, columns, data, pass.radix * pass.span / radix,
                                    pass.twiddles.data());
        });
    if constexpr (std::is_const_v<Real>) {
        run<false>(first, passes_.size(), data, count, ceil_div(columns, lanes<T>));
    }
}

template <class T>
void ComplexFft<T>::forward_from(Padded<const T> matrix, std::size_t columns,
                                 Complex<T>* data) const {
    with_matrix(matrix, columns, data);
}

template <class T>
void ComplexFft<T>::inverse_to(Complex<T>* data, std::size_t columns, Padded<T> matrix) const {
    with_matrix(matrix, columns, data);
}

template class ComplexFft<float>;
template class ComplexFft<double>;

} // namespace ibfast::fft
