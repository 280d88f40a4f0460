// Working memory for one call on one thread.
#pragma once

#include <cstddef>
#include <vector>

#include "runtime/buffer.hpp"

namespace ibfast {

// Hands out uninitialised, aligned arrays that live as long as it does. Each thread keeps a bounded
// block between calls, so that repeated calls neither allocate nor fault pages in.
class Scratch {
  public:
    Scratch();
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    template <class T> T* take(std::size_t count) {
        return static_cast<T*>(take_bytes(count * sizeof(T)));
    }
    template <class T> T* take_zeros(std::size_t count) {
        return static_cast<T*>(std::memset(take_bytes(count * sizeof(T)), 0, count * sizeof(T)));
    }

  private:
    void* take_bytes(std::size_t bytes);

    Buffer<std::byte> block_;
    std::vector<Buffer<std::byte>> overflow_;
    std::size_t used_ = 0;
};

} // namespace ibfast
