// Which lengths the FFT takes, how it splits them, and what that costs.
#pragma once

#include <complex>
#include <cstddef>
#include <vector>

namespace ibfast::fft {

// Whether n has no prime factor above 13.
bool is_smooth(std::size_t n);
std::size_t next_smooth(std::size_t n);

// The radix of each pass over a smooth length, first pass first.
std::vector<std::size_t> radices(std::size_t n);

// Rough cycles per complex vector for all those passes.
double passes_cost(std::size_t n);

// exp(-2 pi i k / n), good to the last bit or two at any n.
std::complex<double> unit_root(std::size_t k, std::size_t n);

} // namespace ibfast::fft
