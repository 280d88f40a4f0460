// Matrix products on one thread.
//
// These are not BLAS's, since the loops multiply by scattered rows of the data without gathering
// them, and since holding BLAS at one thread would also hold back a user's callbacks.
#pragma once

#include <cstddef>

namespace ibfast {

// Entry (i, j) is at values[i * row_step + j * column_step].
template <class T> struct Strided {
    T* values;
    std::size_t row_step, column_step = 1;
    const std::size_t* rows = nullptr; // if given, row i is stored as row rows[i]

    T& operator()(std::size_t i, std::size_t j) const {
        return values[(rows ? rows[i] : i) * row_step + j * column_step];
    }
    // Only without `rows`.
    [[nodiscard]] Strided transposed() const { return {values, column_step, row_step}; }
};
using Factor = Strided<const double>;

struct ProductShape {
    std::size_t rows, inner, columns; // none is zero
};

// c = keep * c + a b. If `keep` is 0, c is not read. It overlaps neither factor. A product of
// floats may go to doubles.
template <class T, class Out>
void multiply(ProductShape shape, Strided<const T> a, Strided<const T> b, double keep,
              Strided<Out> c);

// For arguments in braces, from which no type can be deduced.
inline void multiply(ProductShape shape, Factor a, Factor b, double keep, Strided<double> c) {
    multiply<double, double>(shape, a, b, keep, c);
}

} // namespace ibfast
