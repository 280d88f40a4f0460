#include "fft/radices.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "simd/vec.hpp"

namespace ibfast::fft {
namespace {

constexpr std::array<std::size_t, 5> odd_primes{3, 5, 7, 11, 13};

} // namespace

bool is_smooth(std::size_t n) {
    n >>= std::countr_zero(n);
    for (const std::size_t prime : odd_primes) {
        while (n % prime == 0) {
            n /= prime;
        }
    }
    return n == 1;
}

std::size_t next_smooth(std::size_t n) {
    while (!is_smooth(n)) {
        ++n;
    }
    return n;
}

// A pass is bound by its loads and stores, so twos join a 3 or a 5 where that saves one. The
// largest radices come last, where there are no twiddles to compete for registers.
std::vector<std::size_t> radices(std::size_t n) {
    std::vector<std::size_t> result;
    int twos = std::countr_zero(n), room = 0;
    for (const std::size_t prime : odd_primes) {
        for (; n % prime == 0; n /= prime) {
            result.push_back(prime);
            room += prime == 3 ? 2 : prime == 5 ? 1 : 0;
        }
    }
    const int passes = (std::max(twos - (many_registers ? room : 0), 0) + 2) / 3;
    for (const std::size_t joins : {3, 5, 6}) {
        for (std::size_t& radix : result) {
            if (radix == joins && twos > 3 * passes) {
                radix *= 2;
                --twos;
            }
        }
    }
    for (int left = passes; left > 0; --left) {
        result.push_back(std::size_t{1} << (twos / left));
        twos -= twos / left;
    }
    std::ranges::sort(result);
    return result;
}

double passes_cost(std::size_t n) {
    // The planner asks for the same short lengths thousands of times.
    thread_local std::array<double, 1025> known{};
    if (n == 1 || (n < known.size() && known[n] > 0)) {
        return known[n];
    }
    double cost = 0;
    for (const std::size_t radix : radices(n)) {
        const std::size_t odd = radix >> std::countr_zero(radix), even = radix / odd;
        cost += 1.9 + (even > 1 ? 0.2 * double(even) : 0) + (odd > 1 ? 0.36 * double(odd) : 0);
    }
    if (n < known.size()) {
        known[n] = cost;
    }
    return cost;
}

std::complex<double> unit_root(std::size_t k, std::size_t n) {
    // Whole quarter turns are exact, and leave an angle of at most pi / 4.
    k %= n;
    const std::size_t quarters = (4 * k + n / 2) / n;
    const double rest = static_cast<double>(4 * k) - static_cast<double>(quarters * n);
    std::complex<double> root =
        std::polar(1.0, -std::numbers::pi / 2 * rest / static_cast<double>(n));
    for (std::size_t i = 0; i < quarters; ++i) {
        root = {root.imag(), -root.real()};
    }
    return root;
}

} // namespace ibfast::fft
