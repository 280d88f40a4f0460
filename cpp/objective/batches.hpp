// Minibatches: consecutive stretches of one endless list, in which each epoch is a fresh shuffle of
// all rows. A batch depends on the seed and the step alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace ibfast {

class Batches {
  public:
    Batches(std::size_t rows, std::size_t size) : size_(size), order_(rows) {}

    // Writes the step's batch to every `stride`-th place, with its rows counted from `first`.
    void draw(std::uint64_t seed, std::uint64_t step, std::size_t first, std::size_t* batch,
              std::size_t stride);

  private:
    void shuffle(std::uint64_t seed, std::uint64_t epoch);

    std::size_t size_;
    std::optional<std::pair<std::uint64_t, std::uint64_t>> shuffled_; // its seed and epoch
    std::vector<std::size_t> order_;
};

} // namespace ibfast
