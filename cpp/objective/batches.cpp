#include "objective/batches.hpp"

#include <algorithm>
#include <numeric>

#include "simd/random.hpp"

namespace ibfast {

void Batches::draw(std::uint64_t seed, std::uint64_t step, std::size_t first, std::size_t* batch,
                   std::size_t stride) {
    const std::size_t rows = order_.size();
    for (std::size_t done = 0; done < size_;) {
        const std::uint64_t position = step * size_ + done;
        shuffle(seed, position / rows);
        for (std::size_t i = position % rows; i < rows && done < size_; ++i, ++done) {
            batch[done * stride] = first + order_[i];
        }
    }
}

// Fisher and Yates, inside out. Philox's counter is the position and the epoch.
void Batches::shuffle(std::uint64_t seed, std::uint64_t epoch) {
    if (std::exchange(shuffled_, std::pair(seed, epoch)) == std::pair(seed, epoch)) {
        return;
    }
    constexpr std::size_t together = 4, stretch = together * Word::size; // hides Philox's latency
    for (std::size_t first = 0; first < order_.size(); first += stretch) {
        std::uint64_t draws[stretch];
        std::iota(draws, draws + stretch, first);
        Words words[together];
        unroll<together>(IBFAST_UNROLLED(n) {
            const Word position = load(draws + n * Word::size);
            words[n] = {position, position >> 32, Word(epoch), Word(epoch >> 32)};
        });
        philox<together>(words, seed);
        unroll<together>(IBFAST_UNROLLED(n) {
            store(draws + n * Word::size, words[n][0] << 32 | low_half(words[n][1]));
        });
        for (std::size_t i = first; i < std::min(first + stretch, order_.size()); ++i) {
            const std::size_t other = draws[i - first] % (i + 1);
            order_[i] = order_[other];
            order_[other] = i;
        }
    }
}

} // namespace ibfast
