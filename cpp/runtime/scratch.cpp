#include "runtime/scratch.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace ibfast {
namespace {

constexpr std::size_t most_kept = std::size_t{32} << 20;

struct Kept {
    Buffer<std::byte> block;
    std::size_t wanted = 0;
};
// A call may hold one scratch while its tasks, on the same thread, hold another.
thread_local std::array<Kept, 2> kept;
thread_local std::size_t depth = 0;

} // namespace

Scratch::Scratch() {
    if (depth < kept.size()) {
        Kept& own = kept[depth];
        block_ = own.block.size() < own.wanted ? Buffer<std::byte>(own.wanted)
                                               : std::exchange(own.block, {});
    }
    ++depth;
}

Scratch::~Scratch() {
    if (--depth < kept.size()) {
        Kept& own = kept[depth];
        own.block = std::move(block_);
        own.wanted = used_ <= most_kept ? std::max(own.wanted, used_) : own.wanted;
    }
}

void* Scratch::take_bytes(std::size_t bytes) {
    const std::size_t start = used_;
    // The gap keeps arrays whose sizes are powers of two out of each other's cache sets.
    used_ += (bytes / cache_line + 5) * cache_line;
    if (used_ <= block_.size()) {
        return block_.data() + start;
    }
    return overflow_.emplace_back(bytes).data();
}

} // namespace ibfast
