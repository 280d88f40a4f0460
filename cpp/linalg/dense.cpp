#include "linalg/dense.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/accumulate.hpp"
#include "simd/transpose.hpp"

namespace ibfast {

namespace {

constexpr std::size_t width = lanes<double>;

// From its square, unless that has left the range in which it is accurate.
double norm_from(double square, const double* a, std::size_t size, std::size_t step) {
    if (std::isnan(square) || (square > 1e-280 && square < 1e280)) {
        return std::sqrt(square);
    }
    double result = 0;
    for (std::size_t i = 0; i < size; ++i) {
        result = a[i * step] == 0 ? result : std::hypot(result, a[i * step]);
    }
    return result;
}

} // namespace

template <class T> T dot(const T* a, const T* b, std::size_t size) {
    Vec<T> sums[4] = {T(0), T(0), T(0), T(0)};
    std::size_t i = 0;
    for (; i + 4 * lanes<T> <= size; i += 4 * lanes<T>) {
        unroll<4>(IBFAST_UNROLLED(v) {
            sums[v] = fma(load(a + i + v * lanes<T>), load(b + i + v * lanes<T>), sums[v]);
        });
    }
    for (; i + lanes<T> <= size; i += lanes<T>) {
        sums[0] = fma(load(a + i), load(b + i), sums[0]);
    }
    T sum = reduce_add((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < size; ++i) {
        sum += a[i] * b[i];
    }
    return sum;
}
template float dot(const float*, const float*, std::size_t);
template double dot(const double*, const double*, std::size_t);

double norm(const double* a, std::size_t size) { return norm_from(dot(a, a, size), a, size, 1); }

void norms_in_lanes(const double* a, std::size_t size, std::size_t stride, double* norms) {
    Vec<double> squares(0);
    for (std::size_t i = 0; i < size * stride; i += stride) {
        squares = fma(load(a + i), load(a + i), squares);
    }
    store(norms, squares);
    for (std::size_t lane = 0; lane < width; ++lane) {
        norms[lane] = norm_from(norms[lane], a + lane, size, stride);
    }
}

void add_scaled(const double* a, double factor, const double* b, double* out, std::size_t size) {
    std::size_t i = 0;
    for (; i + width <= size; i += width) {
        store(out + i, fma(Vec<double>(factor), load(b + i), load(a + i)));
    }
    for (; i < size; ++i) {
        out[i] = a[i] + factor * b[i];
    }
}

void scale(double factor, const double* a, double* out, std::size_t size) {
    std::transform(a, a + size, out, [=](double value) { return factor * value; });
}

void round_to_single(double* values, std::size_t size, float* singles) {
    for_each_vector(size, [=](auto at) { store_rounded(at, at.load(values), values, singles); });
}

template <class From, class To>
void transpose(std::size_t rows, std::size_t columns, const From* from, std::size_t from_pitch,
               To* to, std::size_t to_pitch) {
    const std::size_t high = rows - rows % width, wide = columns - columns % width;
    for (std::size_t column = 0; column < wide; column += width) {
        for (std::size_t row = 0; row < high; row += width) {
            Vec<double> square[width];
            unroll<width>(IBFAST_UNROLLED(i) {
                square[i] = widened(from + (row + i) * from_pitch + column);
            });
            transpose(square);
            unroll<width>(
                IBFAST_UNROLLED(i) { store(to + (column + i) * to_pitch + row, square[i]); });
        }
    }
    if (rows == 1 && to_pitch == 1) {
        std::copy_n(from, columns, to);
        return;
    }
    for (std::size_t column = 0; column < columns; ++column) {
        for (std::size_t row = column < wide ? high : 0; row < rows; ++row) {
            to[column * to_pitch + row] = To(from[row * from_pitch + column]);
        }
    }
}
template void transpose(std::size_t, std::size_t, const double*, std::size_t, double*, std::size_t);
template void transpose(std::size_t, std::size_t, const float*, std::size_t, double*, std::size_t);
template void transpose(std::size_t, std::size_t, const double*, std::size_t, float*, std::size_t);

} // namespace ibfast
