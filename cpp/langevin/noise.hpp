// The random numbers of Langevin dynamics. Each is a function of the seed, the chain, the step and
// its own index, and of nothing else.
//
// The seed is Philox's key. Its counter is (index / 4, chain, step, step / 2**32 + stream * 2**24).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "langevin/block.hpp"

namespace ibfast {

enum class Stream : std::uint8_t { noise, minibatch, acceptance, trajectory };

struct Counter {
    std::uint64_t seed, chain, step;
};
inline constexpr std::uint64_t most_steps = std::uint64_t{1} << 56,
                               most_chains = std::uint64_t{1} << 32,
                               most_coordinates = std::uint64_t{1} << 34;

// x += spread * noise - rate * grad. `grad` may be `x`, and overlaps it in no other way.
template <class T>
void sgld_step(T* x, const T* grad, std::size_t size, T rate, T spread, Counter counter,
               std::size_t threads);

// The same noise for every coordinate of every chain of a block.
void fill_normals(const Block& block, double* values);

// One number per chain, uniform in (0, 1).
void fill_uniforms(const Block& block, Stream stream, double* values);

// `count` rows below `rows`, with replacement. Writes up to a multiple of 16.
void draw_rows(Counter counter, std::size_t rows, std::size_t count, std::size_t* chosen);

// For known-answer tests: a counter's words, and the normals that given words stand for.
std::array<std::uint32_t, 4> philox_words(std::array<std::uint32_t, 4> counter, std::uint64_t key);
template <class T> std::array<T, 4> normals_of(std::array<std::uint32_t, 4> words);

} // namespace ibfast
