#include "linalg/dense.hpp"

#include <algorithm>
#include <cmath>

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

double dot(const double* a, const double* b, std::size_t size) {
    Vec<double> sums[4] = {0.0, 0.0, 0.0, 0.0};
    std::size_t i = 0;
    for (; i + 4 * width <= size; i += 4 * width) {
        unroll<4>(IBFAST_UNROLLED(v) {
            sums[v] = fma(load(a + i + v * width), load(b + i + v * width), sums[v]);
        });
    }
    for (; i + width <= size; i += width) {
        sums[0] = fma(load(a + i), load(b + i), sums[0]);
    }
    double sum = reduce_add((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < size; ++i) {
        sum += a[i] * b[i];
    }
    return sum;
}

double norm(const double* a, std::size_t size) { return norm_from(dot(a, a, size), a, size, 1); }

void norms_abreast(const double* a, std::size_t size, double* norms) {
    Vec<double> squares(0);
    for (std::size_t i = 0; i < size * width; i += width) {
        squares = fma(load(a + i), load(a + i), squares);
    }
    store(norms, squares);
    for (std::size_t lane = 0; lane < width; ++lane) {
        norms[lane] = norm_from(norms[lane], a + lane, size, width);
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

void transpose(const double* from, std::size_t rows, std::size_t columns, double* to) {
    if (rows == 1 || columns == 1) {
        std::copy_n(from, rows * columns, to);
        return;
    }
    const std::size_t high = rows - rows % width, wide = columns - columns % width;
    for (std::size_t column = 0; column < wide; column += width) {
        for (std::size_t row = 0; row < high; row += width) {
            Vec<double> square[width];
            unroll<width>(
                IBFAST_UNROLLED(i) { square[i] = load(from + (row + i) * columns + column); });
            transpose(square);
            unroll<width>(IBFAST_UNROLLED(i) { store(to + (column + i) * rows + row, square[i]); });
        }
    }
    for (std::size_t column = 0; column < columns; ++column) {
        for (std::size_t row = column < wide ? high : 0; row < rows; ++row) {
            to[column * rows + row] = from[row * columns + column];
        }
    }
}

} // namespace ibfast
