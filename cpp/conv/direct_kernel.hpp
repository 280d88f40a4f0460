// Convolution by direct sums, with any channels.
//
// Each channel of a tile lies on grids that have room for the filter's reach. They are treated as
// flat, so that a tap is just an offset and narrow images still fill the vectors.
#pragma once

#include "conv/staging.hpp"

namespace ibfast::conv {

struct Tap {
    Index offset; // on the grids of the array that has the halo
    Index weight; // within one filter
};

template <class T> class DirectKernel {
  public:
    DirectKernel(const Plan& plan, double scale, Scratch& scratch);

    void set_filters(const Tile<const T>& w) { filters_ = w.arrays[0]; }
    void forward(const Tile<const T>& x, const Tile<T>& y, Prefetcher& soon);
    // Also adds to the filters' gradient, until that is taken. grad_x may be empty.
    void backward(const Tile<const T>& x, const Tile<const T>& grad, const Tile<T>& grad_x,
                  Prefetcher& soon);
    void take_filter_gradients(const Tile<T>& grad_w);

  private:
    // Grids for x or for y: [channel][phase][block of the tile].
    struct Grids {
        const Placement& placement;
        std::size_t channels;
        std::span<const Block> phases;
        T* values = nullptr;
        std::array<Block, most_in_tile> loaded{};
    };

    [[nodiscard]] Block block_of(const Grids& grids, Block block, std::size_t phase) const;
    void load(const Tile<const T>& tile, Grids& grids);
    void store(const T* values, const Grids& like, const Tile<T>& tile) const;
    void run_stacked(const T* in, std::size_t blocks, Prefetcher& soon);
    [[nodiscard]] std::span<const Index> starts(std::size_t blocks) const {
        return {starts_.data(), starts_.size() / plan_.method.tile * blocks};
    }

    const Plan& plan_;
    T scale_;
    Index filter_size_, pitch_, plane_; // of one filter, one grid, and one phase of a whole tile
    std::vector<Block> phases_;
    std::vector<Tap> taps_;                 // sorted by phase
    std::vector<std::size_t> phase_starts_; // of the taps
    std::vector<Index> starts_;             // of vectors that cover the positions of each block
    std::vector<Index> stack_starts_;       // the same, of stacks of vectors
    Index columns_ = 0, stack_pitch_ = 0;
    Grids x_, y_;
    T* results_;
    const T* filters_ = nullptr;
    double* grad_filters_ = nullptr;
};

} // namespace ibfast::conv
