#include "fft/radices.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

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

// The largest radices come last, where there are no twiddles to compete for registers.
std::vector<std::size_t> radices(std::size_t n) {
    std::vector<std::size_t> result;
    int twos = std::countr_zero(n);
    if (twos == 1) {
        result.push_back(2);
        twos = 0;
    }
    for (; twos % 3 != 0; twos -= 2) {
        result.push_back(4);
    }
    for (const std::size_t prime : odd_primes) {
        for (; n % prime == 0; n /= prime) {
            result.push_back(prime);
        }
    }
    result.insert(result.end(), static_cast<std::size_t>(twos / 3), 8);
    return result;
}

double passes_cost(std::size_t n) {
    double cost = 0;
    for (const std::size_t radix : radices(n)) {
        cost += 1.9 + static_cast<double>(radix) * (radix % 2 == 0 ? 0.2 : 0.36);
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
