// Minibatches: consecutive stretches of one endless list, in which each epoch is a fresh shuffle of
// all rows. A batch depends on the seed and the step alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "models/model.hpp"

namespace ibfast {

class Batches {
  public:
    // With a size of zero, or of all the rows, every batch is all the rows in order.
    Batches(std::size_t rows, std::size_t size, std::uint64_t seed);

    [[nodiscard]] std::size_t size() const { return size_; }

    // It lasts until the next call.
    Batch at(std::uint64_t step) {
        if (!order_.empty()) {
            draw(step);
        }
        return {batch_.data(), size_};
    }

  private:
    void draw(std::uint64_t step);
    void shuffle(std::uint64_t epoch);

    std::size_t size_;
    std::uint64_t seed_;
    std::optional<std::uint64_t> epoch_;
    std::vector<std::size_t> order_, batch_;
};

} // namespace ibfast
