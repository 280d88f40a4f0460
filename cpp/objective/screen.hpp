// Leaves out the examples that no longer count, mostly without reading them. It serves a linear
// model whose rows carry their signs, under a loss with an exponential tail.
//
// A row counts only if its margin is within a cutoff of the pivot's; all others together weigh less
// than a rounding error. A bound spares reading most of those, and decides nothing else.
//
// Let u be the predictor's unit direction, and s the distance that u has travelled so far. A row z
// that had <z, u> = m at distance s0 now has <z, u> >= m - |z| (s - s0). Training mostly lengthens
// the predictor, which does not count as travel.
#pragma once

#include <cstddef>
#include <vector>

#include "models/linear.hpp"
#include "objective/loss.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {

class Screen {
  public:
    // One thread's way through a range of rows.
    class Reader {
      public:
        // `all` lists every row in order, and `first` is a multiple of Rows::padding.
        Reader(Screen& screen, const std::size_t* all, std::size_t first, std::size_t end);

        // Points `tile` at the next rows that count, and their margins. Tiles are full but for the
        // last, so they do not depend on which rows had to be read.
        bool next(Tile& tile) { return (done_ < count_ || given_ < held_) && fill(tile); }

        [[nodiscard]] std::size_t rows_read() const { return count_; }

      private:
        bool fill(Tile& tile);

        static constexpr std::size_t room = LinearModel::largest_tile + Rows::group;

        alignas(cache_line) double margins_[room];
        std::size_t counted_[room];
        Screen& screen_;
        const std::size_t* rows_;
        std::size_t count_, done_ = 0, held_ = 0, given_ = 0;
    };

    Screen(const LinearModel& model, const Loss& loss);

    // For the model's prepared predictor. `pivot` is a row that is expected to have a small margin,
    // and `last_counted` is how many rows counted the time before.
    void aim(std::size_t pivot, std::size_t last_counted);

  private:
    void follow(const double* predictor);
    std::size_t list_doubtful(std::size_t first, std::size_t end);

    const LinearModel& model_;
    const Loss& loss_;
    Buffer<double> norms_, credit_; // credit is m + |z| s0
    Buffer<double> direction_;
    std::vector<std::size_t> doubtful_; // each range's list starts at its first row
    double cutoff_ = 0, threshold_ = 0, travelled_ = 0;
    double inverse_norm_ = 0; // 0 while the bound is not in use
};

} // namespace ibfast
