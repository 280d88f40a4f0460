// Pooled kernel features of image patches. Patches, their normalisation, the projection, the
// activation and the pooling are fused per tile, so that unpooled features stay in cache.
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

// What becomes of the projections t. All but `linear` give two features for each, in two halves.
enum class Activation : std::uint8_t {
    linear,
    waves, // cos(2 pi t) and sin(2 pi t)
    ramps, // (t - 1)+ and (-t - 1)+. Each region then keeps the square root of its mean.
};

// Features are averaged in windows, and the results again over regions of their grid.
struct Pooling {
    Sliding window, regions;
    std::size_t views; // consecutive images whose features are averaged, as one example's
};

class Features {
  public:
    static constexpr std::size_t padding = 32; // the number of features is a multiple of this

    // `weights` is (patch size + 1, count), with the offsets last.
    Features(const Patches& patches, const Pooling& pooling, const float* weights,
             std::size_t count, Activation activation);

    [[nodiscard]] std::size_t per_image() const { return regions_.size() * width_; }

    // out is (examples, regions, features). As int16, an example's values are to be multiplied by
    // its entry of `units`; as float that is 1. `squares` gets their summed squares.
    template <class Stored>
    void compute(const float* pixels, std::size_t examples, Stored* out, double* units,
                 double* squares, std::size_t threads) const;

    const Patches patches;
    const Pooling pooling;

  private:
    struct Work;
    void view(const float* pixels, Work& work, float* out) const;
    void tile(const float* pixels, Extent first, Extent count, Work& work, float* out) const;
    [[nodiscard]] std::size_t place(std::size_t start, std::size_t v) const;
    void add_to_regions(const float* pooled, Extent first, Extent count, std::size_t start,
                        float* out) const;

    Activation activation_;
    std::size_t projections_, width_;
    Extent pooled_, regions_, tile_; // the last is in pooled positions
    bool has_regions_;               // of more than one pooled position
    Buffer<float> panels_;
};

} // namespace ibfast
