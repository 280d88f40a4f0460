// Vectorised operations on arrays of any length and alignment.
#pragma once

#include <cstddef>

namespace ibfast {

template <class T> T dot(const T* a, const T* b, std::size_t size);

// The Euclidean norm, also where its square would overflow or underflow.
double norm(const double* a, std::size_t size);

// The same for each lane of `size` vectors, `stride` apart.
void norms_in_lanes(const double* a, std::size_t size, std::size_t stride, double* norms);

// out = a + factor * b. `out` may be `a` or `b`.
void add_scaled(const double* a, double factor, const double* b, double* out, std::size_t size);

// out = factor * a. `out` may be `a`.
void scale(double factor, const double* a, double* out, std::size_t size);

// Rounds the values as `store_rounded` does, and copies them to `singles`.
void round_to_single(double* values, std::size_t size, float* singles);

// From (rows, columns) to (columns, rows), each with its own pitch. The two do not overlap.
template <class From, class To>
void transpose(std::size_t rows, std::size_t columns, const From* from, std::size_t from_pitch,
               To* to, std::size_t to_pitch);

inline void transpose(const double* from, std::size_t rows, std::size_t columns, double* to) {
    transpose(rows, columns, from, columns, to, rows);
}

} // namespace ibfast
