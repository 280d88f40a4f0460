// The activations' formulas, on vectors of floats or of doubles.
#pragma once

#include <numbers>
#include <stdexcept>
#include <string_view>

#include "simd/vec.hpp"

namespace ibfast::layers {

// A formula's `at` gives all three. Once it is inlined, those that are not used cost nothing.
template <class V> struct Taylor {
    V value, slope, curvature;
};

// max(z, leak * z). At 0 its slope is the leak, as in PyTorch.
struct Leaky {
    static constexpr int degree = 1; // of homogeneity, or 0 for none
    double leak;

    [[nodiscard]] bool smooth() const { return leak == 1; }
    template <class V> [[nodiscard]] IBFAST_INLINE Taylor<V> at(V z) const {
        const V low(static_cast<typename V::value_type>(leak));
        return {max(z, low * z), select(z > V(0), V(1), low), V(0)};
    }
};

struct Smooth {
    [[nodiscard]] static bool smooth() { return true; }
};

struct Square : Smooth {
    static constexpr int degree = 2;

    template <class V> [[nodiscard]] IBFAST_INLINE Taylor<V> at(V z) const {
        return {z * z, z + z, V(2)};
    }
};

struct Tanh : Smooth {
    static constexpr int degree = 0;

    template <class V> [[nodiscard]] IBFAST_INLINE Taylor<V> at(V z) const {
        const V value = tanh(z), slope = fnma(value, value, V(1));
        return {value, slope, V(-2) * value * slope};
    }
};

// z times the normal distribution function, without approximation.
struct Gelu : Smooth {
    static constexpr int degree = 0;

    template <class V> [[nodiscard]] IBFAST_INLINE Taylor<V> at(V z) const {
        using T = typename V::value_type;
        constexpr T root_half = 1 / std::numbers::sqrt2_v<T>;
        const V below = T(0.5) * erfc(z * -root_half);
        const V density = exp(T(-0.5) * z * z) * (root_half * std::numbers::inv_sqrtpi_v<T>);
        return {z * below, fma(z, density, below), fnma(z, z, V(2)) * density};
    }
};

// Returns body(the formula of that name).
template <class Body> auto with_formula(std::string_view name, Body body) {
    if (name == "relu" || name == "leaky_relu" || name == "identity") {
        return body(Leaky{name == "relu" ? 0 : name == "identity" ? 1 : 0.01});
    }
    if (name == "square") {
        return body(Square{});
    }
    if (name == "tanh") {
        return body(Tanh{});
    }
    if (name == "gelu") {
        return body(Gelu{});
    }
    throw std::invalid_argument("there is no such activation");
}

} // namespace ibfast::layers
