// How results leave the registers, where their precision changes.
#pragma once

#include <limits>

#include "simd/vec.hpp"

namespace ibfast {

// to = keep * to + sum, where floats may go to doubles. If `keep` is 0, `to` is not read.
template <class T, class Out> IBFAST_INLINE void add_to(Out* to, Out keep, Vec<T> sum) {
    alignas(Vec<T>) T values[lanes<T>];
    store(values, sum);
    unroll<lanes<T> / lanes<Out>>(IBFAST_UNROLLED(part) {
        const Place<Out, true> at{part * lanes<Out>, lanes<Out>};
        at.store(to,
                 keep == 0 ? at.load(values) : fma(Vec<Out>(keep), at.load(to), at.load(values)));
    });
}

// Stores the nearest floats, in both precisions. What would be subnormal becomes zero, since such
// numbers are very slow.
IBFAST_INLINE void store_rounded(auto at, Vec<double> value, double* doubles, float* singles) {
    constexpr double least = std::numeric_limits<float>::min();
    at.store(singles, select(abs(value) < least, Vec<double>(0), value));
    at.store(doubles, at.load(singles));
}

} // namespace ibfast
