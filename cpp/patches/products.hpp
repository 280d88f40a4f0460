// Products of a large matrix of stored features with a few vectors. BLAS would need the features
// widened and repacked, which for ten classes costs more than the arithmetic.
// Any thread count gives the same bits, and a row's scores do not depend on the other rows.
#pragma once

#include <cstddef>

namespace ibfast {

template <class Stored> struct FeatureRows {
    const Stored* values;
    std::size_t count, size; // `size` is a multiple of 32
};

// scores (count, classes) = rows times the transpose of weights (classes, size).
template <class Stored, class T>
void score_rows(const FeatureRows<Stored>& rows, const T* weights, std::size_t classes,
                double* scores, std::size_t threads);

// sums (classes, size) += the transpose of factors (count, classes) times rows.
template <class Stored, class T>
void add_rows(const FeatureRows<Stored>& rows, const T* factors, std::size_t classes, T* sums,
              std::size_t threads);

} // namespace ibfast
