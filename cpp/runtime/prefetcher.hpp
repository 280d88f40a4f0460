// Memory that is needed soon. A kernel fetches it in steps, while it is busy with arithmetic.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/buffer.hpp"

namespace ibfast {

class Prefetcher {
  public:
    // Ignores what does not fit.
    template <class T> void add(const T* values, std::size_t count) {
        const auto start = reinterpret_cast<std::uintptr_t>(values);
        if (count_ < stretches_.size() && bytes_ + count * sizeof(T) <= most_bytes) {
            stretches_[count_++] = {start, start + count * sizeof(T)};
            bytes_ += count * sizeof(T);
        }
    }

    void spread_over(std::size_t steps) {
        lines_ = count_ > 0 ? (bytes_ / cache_line + count_) / steps + 1 : 0;
    }

    void step() {
        for (std::size_t left = lines_; left > 0 && at_ < count_;) {
            auto [next, end] = stretches_[at_];
            for (; left > 0 && next < end; --left, next += cache_line) {
                // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never read
                __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
            }
            stretches_[at_].next = next;
            at_ += next >= end ? 1 : 0;
        }
    }

  private:
    // More would push the kernel's own work out of the L2 cache.
    static constexpr std::size_t most_bytes = std::size_t{1} << 18;

    struct Stretch {
        std::uintptr_t next, end;
    };
    std::array<Stretch, 48> stretches_;
    std::size_t count_ = 0, at_ = 0, bytes_ = 0, lines_ = 0;
};

} // namespace ibfast
