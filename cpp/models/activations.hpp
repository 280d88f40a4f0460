// The activations' formulas, for doubles and for vectors.
#pragma once

#include "models/nonlinear.hpp"
#include "simd/vec.hpp"

namespace ibfast {

// `degree` is that of homogeneity, and `back` multiplies by the slope at z.
struct Leaky {
    static constexpr double degree = 1;
    double leak;

    template <class T> [[nodiscard]] IBFAST_INLINE T value(T z) const {
        return xsimd::max(z, leak * z);
    }
    template <class T> [[nodiscard]] IBFAST_INLINE T back(T z, T upstream) const {
        return xsimd::select(z > 0.0, upstream, leak * upstream);
    }
};

struct Square {
    static constexpr double degree = 2;

    template <class T> [[nodiscard]] IBFAST_INLINE T value(T z) const { return z * z; }
    template <class T> [[nodiscard]] IBFAST_INLINE T back(T z, T upstream) const {
        return 2.0 * z * upstream;
    }
};

template <class Body> IBFAST_INLINE void with_formula(Activation activation, Body body) {
    activation.square ? body(Square{}) : body(Leaky{activation.leak});
}

} // namespace ibfast
