// Pooled kernel features of image patches. Patches, their normalisation, the projection, the waves
// and the pooling are fused per tile, so that unpooled features stay in cache.
// An image's features depend on that image alone, at any thread count.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "conv/conv.hpp"
#include "runtime/buffer.hpp"

namespace ibfast {

// A window that slides over a grid. Padding is zeros, on both sides.
struct Sliding {
    Extent size, stride, padding{0, 0};

    [[nodiscard]] Extent positions(Extent grid) const {
        return {(grid.rows + 2 * padding.rows - size.rows) / stride.rows + 1,
                (grid.columns + 2 * padding.columns - size.columns) / stride.columns + 1};
    }
};

// Images are (rows, columns, channels), and a patch lists its values in the same order.
struct Patches {
    Extent image;
    std::size_t channels;
    Sliding window;
    bool normalize; // remove each patch's mean, and divide by its norm + 0.1

    [[nodiscard]] std::size_t image_size() const { return image.size() * channels; }
    [[nodiscard]] std::size_t size() const { return window.size.size() * channels; }
    [[nodiscard]] Extent positions() const { return window.positions(image); }

    // Writes size() values.
    void extract(const float* pixels, std::size_t row, std::size_t column, float* patch) const;
};

class Features {
  public:
    static constexpr std::size_t padding = 32; // the number of features is a multiple of this

    // `weights` is (patch size + 1, count), with the offsets last. The features are the projections
    // themselves or, with `waves`, their cosines and then their sines, taking them as turns.
    Features(const Patches& patches, const Sliding& pool, const float* weights, std::size_t count,
             bool waves);

    [[nodiscard]] std::size_t per_image() const { return pooled_.size() * width_; }

    // out is (images, pooled rows, pooled columns, features). As int16, an image's values are to be
    // multiplied by its entry of `units`; as float that is 1. `squares` gets their summed squares.
    template <class Stored>
    void compute(const float* pixels, std::size_t images, Stored* out, double* units,
                 double* squares, std::size_t threads) const;

    const Patches patches;

  private:
    struct Work;
    void tile(const float* pixels, Extent first, Extent count, Work& work, float* out) const;

    Sliding pool_;
    bool waves_;
    std::size_t projections_, width_;
    Extent pooled_, tile_; // in pooled positions
    Buffer<float> panels_;
};

} // namespace ibfast
