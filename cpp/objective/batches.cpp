#include "objective/batches.hpp"

#include <algorithm>
#include <numeric>

#include "simd/random.hpp"

namespace ibfast {

Batches::Batches(std::size_t rows, std::size_t size, std::uint64_t seed)
    : size_(size == 0 ? rows : std::min(size, rows)), seed_(seed), order_(size_ < rows ? rows : 0),
      batch_(size_ + Tile::padding) {
    std::iota(batch_.data(), batch_.data() + size_, 0);
}

void Batches::draw(std::uint64_t step) {
    const std::size_t rows = order_.size();
    for (std::size_t done = 0; done < size_;) {
        const std::uint64_t position = step * size_ + done;
        shuffle(position / rows);
        const std::size_t count = std::min<std::uint64_t>(size_ - done, rows - position % rows);
        std::copy_n(&order_[position % rows], count, &batch_[done]);
        done += count;
    }
}

// Fisher and Yates, inside out. Philox's counter is the position and the epoch.
void Batches::shuffle(std::uint64_t epoch) {
    if (std::exchange(epoch_, epoch) == epoch) {
        return;
    }
    for (std::size_t first = 0; first < order_.size(); first += Word::size) {
        std::uint64_t draws[Word::size];
        std::iota(draws, draws + Word::size, first);
        Words words{load(draws), load(draws) >> 32, Word(epoch), Word(epoch >> 32)};
        philox<1>(&words, seed_);
        store(draws, words[0] << 32 | low_half(words[1]));
        for (std::size_t i = first; i < std::min(first + Word::size, order_.size()); ++i) {
            const std::size_t other = draws[i - first] % (i + 1);
            order_[i] = order_[other];
            order_[other] = i;
        }
    }
}

} // namespace ibfast
