#include "runtime/scratch.hpp"

#include <utility>

namespace ibfast {
namespace {

constexpr std::size_t most_kept = std::size_t{32} << 20;

struct Kept {
    Buffer<std::byte> block;
    std::size_t wanted = 0;
};
thread_local Kept kept;

} // namespace

Scratch::Scratch() : block_(std::exchange(kept.block, {})) {
    if (block_.size() < kept.wanted) {
        block_ = Buffer<std::byte>(kept.wanted);
    }
}

Scratch::~Scratch() {
    kept.block = std::move(block_);
    if (used_ > kept.wanted && used_ <= most_kept) {
        kept.wanted = used_;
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
