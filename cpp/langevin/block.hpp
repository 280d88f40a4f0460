// Chains that take a step together. In low dimensions each coordinate's values are contiguous, so
// that the chains fill the vector lanes; otherwise each chain's are.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ibfast {

class Pacer;

// 1 or 0 for each chain. It is as wide as a double, so that loops over both vectorise well.
using Flag = std::int64_t;

// Arrays with one entry per chain have room for `padding` more.
struct Block {
    static constexpr std::size_t padding = 8;

    std::size_t size, dim;
    std::size_t chain_stride, coordinate_stride;
    const std::uint64_t* chains = nullptr; // their numbers
    std::uint64_t seed = 0, step = 0;
    Pacer* pacer = nullptr; // this thread's, which a loop that may be long tells of its progress

    static Block of(std::size_t size, std::size_t dim, bool interleaved) {
        return interleaved || dim == 1 ? Block{size, dim, 1, size} : Block{size, dim, dim, 1};
    }

    [[nodiscard]] std::size_t values() const { return size * dim; }
    [[nodiscard]] std::size_t at(std::size_t chain, std::size_t coordinate) const {
        return chain * chain_stride + coordinate * coordinate_stride;
    }

    // Calls body(chain, coordinate, position) in the order of memory. Each chain sees its
    // coordinates in turn either way, so its results do not depend on the others.
    template <class Body> __attribute__((always_inline)) void for_each(Body body) const {
        const std::size_t count = size, length = dim;
        if (chain_stride == 1) {
            for (std::size_t i = 0; i < length; ++i) {
                for (std::size_t c = 0; c < count; ++c) {
                    body(c, i, i * count + c);
                }
            }
            return;
        }
        for (std::size_t c = 0; c < count; ++c) {
            for (std::size_t i = 0; i < length; ++i) {
                body(c, i, c * length + i);
            }
        }
    }
};

} // namespace ibfast
