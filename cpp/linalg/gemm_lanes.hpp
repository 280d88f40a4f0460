// Matrix products with one run in each lane. No sum crosses lanes.
#pragma once

#include <cstdint>

#include "linalg/gemm.hpp"

namespace ibfast {

// What becomes of an entry of c. The last two are a ReLU and its derivative.
enum class Epilogue : std::uint8_t {
    overwrite,
    add,
    rectify, // the product, or 0 if that is negative
    gate,    // the product where c was positive, and 0 elsewhere
};

// As `multiply`, where every entry is a vector of T and each lane has a product of its own. Steps
// still count numbers, and the entries of a row of c are adjacent.
template <class T, class Out>
void multiply_lanes(ProductShape shape, Strided<const T> a, Strided<const T> b, Epilogue epilogue,
                    Strided<Out> c);

} // namespace ibfast
