// How a matrix product's sums leave the registers.
#pragma once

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

} // namespace ibfast
