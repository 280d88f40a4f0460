// Vectorised operations on arrays of doubles, of any length and alignment.
#pragma once

#include <cstddef>

namespace ibfast {

double dot(const double* a, const double* b, std::size_t size);

// The Euclidean norm, also where its square would overflow or underflow.
double norm(const double* a, std::size_t size);

// The same for each lane of an array of `size` vectors.
void norms_abreast(const double* a, std::size_t size, double* norms);

// out = a + factor * b. `out` may be `a` or `b`.
void add_scaled(const double* a, double factor, const double* b, double* out, std::size_t size);

// out = factor * a. `out` may be `a`.
void scale(double factor, const double* a, double* out, std::size_t size);

// From (rows, columns) to (columns, rows). The two do not overlap.
void transpose(const double* from, std::size_t rows, std::size_t columns, double* to);

} // namespace ibfast
