#include "linalg/eigen.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr std::size_t most_steps = 30; // for each eigenvalue; two are usual
// Rotations are gathered, so that a strip of the vectors stays in cache while it follows them all.
constexpr std::size_t gathered = 16384, strip = 4; // the latter in SIMD vectors
constexpr std::size_t together = 8;                // rows that share each load of a reflection
constexpr double negligible = 1e-200; // a square that is zero to any precision needed here

} // namespace

SymmetricEigen::SymmetricEigen(std::size_t most_rows)
    : pitch(odd_pitch(ceil_div(most_rows, strip * V::size) * strip * V::size)),
      matrix(most_rows * pitch), vectors(ceil_div(most_rows, together) * together * pitch),
      values(pitch), off_diagonal_(pitch), work_(2 * pitch) {}

void SymmetricEigen::solve(std::size_t size) {
    size_ = size;
    tridiagonalise();
    multiply_reflections();
    const double rounding = std::numeric_limits<double>::epsilon() / 4 * norm(values.data(), size);
    const auto coupled = [&](std::size_t i) { return std::abs(off_diagonal_[i - 1]) > rounding; };
    for (std::size_t last = size - 1, steps = 0; last > 0 && steps < most_steps * size;) {
        std::size_t first = last;
        while (first > 0 && coupled(first)) {
            --first;
        }
        first == last ? void(--last) : (qr_step(first, last), void(++steps));
        if (rotations_.size() >= gathered) {
            rotate_vectors();
        }
    }
    rotate_vectors();
}

// From the last row up. Each row is left holding its reflection I - v v^T, padded with zeros. That
// takes v w^T + w v^T from the rows above, which waits for the pass that finds the next w.
void SymmetricEigen::tridiagonalise() {
    double *w = work_.data(), *last_w = w + pitch;
    std::fill_n(last_w, pitch, 0);
    const double* last_v = last_w;
    // Brings a row up to date, and returns its product with v.
    const auto update = [&](std::size_t i, std::size_t size, const double* v) {
        const double *old_v = last_v, *old_w = last_w;
        const V own_v(old_v[i]), own_w(old_w[i]);
        double* row = &matrix[i * pitch];
        V sums[2] = {0, 0};
        for (std::size_t j = 0; j < size; j += V::size, std::swap(sums[0], sums[1])) {
            const V entries =
                fnma(own_v, load(old_w + j), fnma(own_w, load(old_v + j), load(row + j)));
            store(row + j, entries);
            sums[0] = fma(entries, load(v + j), sums[0]);
        }
        return reduce_add(sums[0] + sums[1]);
    };
    for (std::size_t k = size_; k-- > 0;) {
        double* v = &matrix[k * pitch];
        update(k, k + 1, last_v);
        values[k] = v[k];
        if (k == 0) {
            break;
        }
        const std::size_t padded = whole_vectors<double>(k);
        std::fill(v + k, v + padded, 0);
        std::fill(w + k, w + padded, 0);
        const double square = dot(v, v, padded),
                     length = std::copysign(std::sqrt(square), v[k - 1]);
        const double factor = square > negligible ? 1 / std::sqrt(square + length * v[k - 1]) : 0;
        off_diagonal_[k - 1] = -length;
        v[k - 1] += length;
        scale(factor, v, v, padded);
        for (std::size_t n = 0; n < k; ++n) {
            const std::size_t i = k % 2 == 0 ? n : k - 1 - n; // to start on what is still in cache
            w[i] = update(i, k, v);
        }
        add_scaled(w, -dot(v, w, padded) / 2, v, w, padded);
        last_v = v;
        std::swap(w, last_w);
    }
}

// A few rows of the identity at a time go through all the reflections that reach them. The others
// leave a row alone, since they are zero where it is not.
void SymmetricEigen::multiply_reflections() {
    std::fill_n(vectors.data(), ceil_div(size_, together) * together * pitch, 0);
    for (std::size_t first = 0; first < size_; first += together) {
        double* rows = &vectors[first * pitch];
        const std::size_t step = pitch;
        unroll<together>(IBFAST_UNROLLED(i) { rows[i * step + first + i] = 1; });
        for (std::size_t k = first + 1; k < size_; ++k) {
            const double* v = &matrix[k * step];
            V sums[together];
            unroll<together>(IBFAST_UNROLLED(i) { sums[i] = V(0); });
            for (std::size_t j = 0; j < k; j += V::size) {
                unroll<together>(IBFAST_UNROLLED(i) {
                    sums[i] = fma(load(rows + i * step + j), load(v + j), sums[i]);
                });
            }
            unroll<together>(IBFAST_UNROLLED(i) { sums[i] = V(reduce_add(sums[i])); });
            for (std::size_t j = 0; j < k; j += V::size) {
                const V part = load(v + j);
                unroll<together>(IBFAST_UNROLLED(i) {
                    store(rows + i * step + j, fnma(sums[i], part, load(rows + i * step + j)));
                });
            }
        }
    }
}

// With Wilkinson's shift. Each rotation clears the bulge that the one before has made.
void SymmetricEigen::qr_step(std::size_t first, std::size_t last) {
    double *d = values.data(), *e = off_diagonal_.data();
    const double half = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
    const double shift =
        d[last] - square / (half + std::copysign(std::sqrt(half * half + square), half));
    double x = d[first] - shift, bulge = e[first];
    for (std::size_t k = first; k < last; ++k) {
        // The root and the division do not wait for each other.
        const double sum = x * x + bulge * bulge, length = std::sqrt(sum), inverse = 1 / sum;
        const bool turns = sum > negligible;
        const double cosine = turns ? x * inverse * length : 1;
        const double sine = turns ? bulge * inverse * length : 0;
        const double change = sine * (d[k + 1] - d[k]) + 2 * cosine * e[k];
        if (k > first) {
            e[k - 1] = length;
        }
        d[k] += sine * change;
        d[k + 1] -= sine * change;
        x = e[k] = cosine * change - e[k];
        if (k + 1 < last) {
            bulge = sine * e[k + 1];
            e[k + 1] *= cosine;
        }
        rotations_.push_back({k, cosine, sine});
    }
}

// Within a QR step, a rotation's lower row is the next one's upper, and stays in registers.
void SymmetricEigen::rotate_vectors() {
    for (std::size_t first = 0, step = pitch; first < size_; first += strip * V::size) {
        double *columns = &vectors[first], *at = columns;
        V upper[strip];
        unroll<strip>(IBFAST_UNROLLED(v) { upper[v] = load(at + v * V::size); });
        for (const Rotation rotation : rotations_) {
            if (double* wanted = columns + rotation.row * step; wanted != at) {
                unroll<strip>(IBFAST_UNROLLED(v) {
                    store(at + v * V::size, upper[v]);
                    upper[v] = load(wanted + v * V::size);
                });
                at = wanted;
            }
            const V cosine(rotation.cosine), sine(rotation.sine);
            unroll<strip>(IBFAST_UNROLLED(v) {
                const V lower = load(at + step + v * V::size);
                store(at + v * V::size, fma(cosine, upper[v], sine * lower));
                upper[v] = fnma(sine, upper[v], cosine * lower);
            });
            at += step;
        }
        unroll<strip>(IBFAST_UNROLLED(v) { store(at + v * V::size, upper[v]); });
    }
    rotations_.clear();
}

} // namespace ibfast
