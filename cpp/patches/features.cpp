#include "patches/features.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"
#include "simd/series.hpp"

namespace ibfast {
namespace {

using V = Vec<float>;
// The register tile: `tall` patches by a panel of `wide` vectors of projections.
constexpr std::size_t tall = 6, wide = sizeof(V) == 64 ? 4 : 2, panel = wide * V::size;
constexpr std::size_t tile_bytes = 400'000; // of patches and one panel's features, for the L2 cache

// sin(2 pi t) for |t| <= 1/4.
struct Sine {
    constexpr double operator()(std::size_t k) const {
        double value = Trigonometric<1>()(k);
        for (std::size_t i = 0; i <= 2 * k; ++i) {
            value *= 2 * std::numbers::pi;
        }
        return value;
    }
};

IBFAST_INLINE void store_waves(V turns, float* cosines, float* sines) {
    const V t = turns - nearbyint(turns), a = 0.25F - abs(t), b = copysign(0.25F - abs(a), t);
    store(cosines, a * series<6>(a * a, Sine()));
    store(sines, b * series<6>(b * b, Sine()));
}

// `tall` patches times one panel. A row of `out` holds the panel's features, half after half.
template <Activation Kind>
void project(const float* patches, std::size_t size, const float* weights, float* out) {
    V sums[tall][wide];
    unroll<tall * wide>(IBFAST_UNROLLED(n) {
        sums[n / wide][n % wide] = load(weights + size * panel + n % wide * V::size);
    });
    for (std::size_t k = 0; k < size; ++k) {
        V column[wide];
        unroll<wide>(IBFAST_UNROLLED(v) { column[v] = load(weights + k * panel + v * V::size); });
        unroll<tall>(IBFAST_UNROLLED(p) {
            const V value(patches[p * size + k]);
            unroll<wide>(IBFAST_UNROLLED(v) { sums[p][v] = fma(value, column[v], sums[p][v]); });
        });
    }
    unroll<tall * wide>(IBFAST_UNROLLED(n) {
        float* at = out + n / wide * 2 * panel + n % wide * V::size;
        const V t = sums[n / wide][n % wide];
        if constexpr (Kind == Activation::ramps) {
            store(at, max(t - 1.0F, V(0)));
            store(at + panel, max(-1.0F - t, V(0)));
        } else {
            store(at, t);
        }
    });
    for (std::size_t p = 0; Kind == Activation::waves && p < tall; ++p) {
        unroll<wide>(IBFAST_UNROLLED(v) {
            float* at = out + p * 2 * panel + v * V::size;
            store_waves(load(at), at, at + panel);
        });
    }
}

constexpr std::array projectors{project<Activation::linear>, project<Activation::waves>,
                                project<Activation::ramps>};

using Panel = std::array<V, 2 * wide>; // both halves of one position's features

// The sum over a window, in a grid of panels that has so many columns.
IBFAST_INLINE Panel window_sum(const float* corner, std::size_t columns, Extent window) {
    Panel result;
    result.fill(V(0));
    for (std::size_t a = 0; a < window.rows; ++a) {
        for (std::size_t b = 0; b < window.columns; ++b) {
            const float* at = corner + (a * columns + b) * 2 * panel;
            unroll<2 * wide>(IBFAST_UNROLLED(v) { result[v] += load(at + v * V::size); });
        }
    }
    return result;
}

// The part of a region that lies in a tile, along one axis and counted from the tile's start.
struct Overlap {
    std::size_t first, count;

    Overlap(std::size_t begin, std::size_t size, std::size_t tile, std::size_t length)
        : first(std::clamp(begin, tile, tile + length) - tile),
          count(std::clamp(begin + size, tile, tile + length) - tile - first) {}
};

float sum_of(const float* values, std::size_t size, auto term) {
    V sums(0);
    std::size_t i = 0;
    for (; i + V::size <= size; i += V::size) {
        sums += term(load(values + i));
    }
    float sum = reduce_add(sums);
    for (; i < size; ++i) {
        sum += term(values[i]);
    }
    return sum;
}

// Returns the unit of the rounded values.
double quantize(const float* values, std::size_t size, std::int16_t* out) {
    V largest(1e-30F);
    for (std::size_t i = 0; i < size; i += V::size) {
        largest = max(largest, abs(load(values + i)));
    }
    const float gain = 32767 / reduce_max(largest);
    // Adding 1.5 * 2**23 leaves the nearest integer in the low bits.
    std::transform(values, values + size, out, [=](float value) {
        return static_cast<std::int16_t>(__builtin_bit_cast(std::int32_t, value* gain + 0x1.8p23F));
    });
    return 1.0 / gain;
}

} // namespace

void Patches::extract(const float* pixels, std::size_t row, std::size_t column,
                      float* patch) const {
    // Positions count from the padding's corner.
    const Extent pad = window.padding, at{row * window.stride.rows, column * window.stride.columns};
    const std::size_t left = std::max(at.columns, pad.columns), length = size();
    const std::size_t right =
        std::min(at.columns + window.size.columns, pad.columns + image.columns);
    if (pad.rows + pad.columns > 0) {
        std::fill_n(patch, length, 0);
    }
    for (std::size_t i = 0; i < window.size.rows && left < right; ++i) {
        if (at.rows + i >= pad.rows && at.rows + i < pad.rows + image.rows) {
            const float* from =
                pixels + ((at.rows + i - pad.rows) * image.columns + left - pad.columns) * channels;
            std::copy_n(from, (right - left) * channels,
                        patch + (i * window.size.columns + left - at.columns) * channels);
        }
    }
    if (normalize) {
        const float mean = sum_of(patch, length, [](auto x) { return x; }) / float(length);
        const float square = sum_of(patch, length, [=](auto x) { return (x - mean) * (x - mean); });
        const float gain = 1 / (std::sqrt(square) + 0.1F);
        std::transform(patch, patch + length, patch, [=](float x) { return (x - mean) * gain; });
    }
}

struct Features::Work {
    float *patches, *unpooled;
};

Features::Features(const Patches& patches, const Pooling& pooling, const float* weights,
                   std::size_t count, Activation activation)
    : patches(patches), pooling(pooling), activation_(activation), projections_(count),
      width_(activation == Activation::linear ? count : 2 * count),
      pooled_(pooling.window.positions(patches.positions())),
      regions_(pooling.regions.positions(pooled_)), has_regions_(regions_.size() < pooled_.size()),
      panels_(ceil_div(count, panel) * panel * (patches.size() + 1)) {
    const std::size_t depth = patches.size() + 1;
    for (std::size_t i = 0; i < depth * count; ++i) {
        const std::size_t k = i / count, j = i % count;
        panels_[(j / panel * depth + k) * panel + j % panel] = weights[i];
    }
    const std::size_t room =
        tile_bytes / sizeof(float) / (depth + 2 * panel) / pooling.window.stride.size() + 1;
    tile_.columns = std::min(pooled_.columns, room);
    tile_.rows = ceil_div(pooled_.rows, ceil_div(pooled_.rows, room / tile_.columns));
}

void Features::tile(const float* pixels, Extent first, Extent count, Work& work, float* out) const {
    const Extent stride = pooling.window.stride, window = pooling.window.size;
    const Extent span{(count.rows - 1) * stride.rows + window.rows,
                      (count.columns - 1) * stride.columns + window.columns};
    const std::size_t size = patches.size();
    for (std::size_t i = 0; i < span.rows; ++i) {
        for (std::size_t j = 0; j < span.columns; ++j) {
            patches.extract(pixels, first.rows * stride.rows + i,
                            first.columns * stride.columns + j,
                            work.patches + (i * span.columns + j) * size);
        }
    }
    const V share(1 / float(window.size()));
    for (std::size_t start = 0; start < projections_; start += panel) {
        const float* weights = panels_.data() + start * (size + 1);
        for (std::size_t p = 0; p < span.size(); p += tall) {
            projectors[std::size_t(activation_)](work.patches + p * size, size, weights,
                                                 work.unpooled + p * 2 * panel);
        }
        for (std::size_t i = 0; i < count.rows; ++i) {
            for (std::size_t j = 0; j < count.columns; ++j) {
                const float* corner =
                    work.unpooled +
                    (i * stride.rows * span.columns + j * stride.columns) * 2 * panel;
                const Panel found = window_sum(corner, span.columns, window);
                // For the regions it is packed in place: no later window begins so early.
                float* packed = work.unpooled + (i * count.columns + j) * 2 * panel;
                float* to = out + ((first.rows + i) * pooled_.columns + first.columns + j) * width_;
                unroll<2 * wide>(IBFAST_UNROLLED(v) {
                    if (has_regions_) {
                        store(packed + v * V::size, found[v] * share);
                    } else if (const std::size_t at = place(start, v); at < width_) {
                        store(to + at, found[v] * share);
                    }
                });
            }
        }
        if (has_regions_) {
            add_to_regions(work.unpooled, first, count, start, out);
        }
    }
}

// Where vector v of the panel at `start` goes among a position's features: beyond them, if nowhere.
std::size_t Features::place(std::size_t start, std::size_t v) const {
    const std::size_t column = start + v % wide * V::size;
    return column < projections_ ? v / wide * projections_ + column : width_;
}

void Features::add_to_regions(const float* pooled, Extent first, Extent count, std::size_t start,
                              float* out) const {
    const Extent size = pooling.regions.size, stride = pooling.regions.stride;
    const V share(1 / float(size.size()));
    for (std::size_t i = 0; i < regions_.rows; ++i) {
        const Overlap rows(i * stride.rows, size.rows, first.rows, count.rows);
        for (std::size_t j = 0; rows.count > 0 && j < regions_.columns; ++j) {
            const Overlap columns(j * stride.columns, size.columns, first.columns, count.columns);
            const Panel sums =
                window_sum(pooled + (rows.first * count.columns + columns.first) * 2 * panel,
                           count.columns, {rows.count, columns.count});
            float* to = out + (i * regions_.columns + j) * width_;
            unroll<2 * wide>(IBFAST_UNROLLED(v) {
                if (const std::size_t at = place(start, v); at < width_) {
                    store(to + at, fma(sums[v], share, load(to + at)));
                }
            });
        }
    }
}

void Features::view(const float* pixels, Work& work, float* out) const {
    std::fill_n(out, has_regions_ ? per_image() : 0, 0);
    for (std::size_t i = 0; i < pooled_.rows; i += tile_.rows) {
        for (std::size_t j = 0; j < pooled_.columns; j += tile_.columns) {
            const Extent count{std::min(tile_.rows, pooled_.rows - i),
                               std::min(tile_.columns, pooled_.columns - j)};
            tile(pixels, {i, j}, count, work, out);
        }
    }
    for (std::size_t i = 0; activation_ == Activation::ramps && i < per_image(); i += V::size) {
        store(out + i, sqrt(load(out + i)));
    }
}

template <class Stored>
void Features::compute(const float* pixels, std::size_t examples, Stored* out, double* units,
                       double* squares, std::size_t threads) const {
    constexpr bool exact = std::is_same_v<Stored, float>;
    const Sliding& pool = pooling.window;
    const std::size_t most = (tile_.rows * pool.stride.rows + pool.size.rows) *
                                 (tile_.columns * pool.stride.columns + pool.size.columns) +
                             tall;
    run_tasks(examples, threads, [&](Tasks& tasks) {
        Scratch scratch;
        Work work{scratch.take_zeros<float>(most * patches.size()),
                  scratch.take_zeros<float>(most * 2 * panel)};
        float* values = scratch.take<float>(exact ? 0 : per_image());
        float* other = scratch.take<float>(pooling.views > 1 ? per_image() : 0);
        while (const auto n = tasks.next()) {
            if constexpr (exact) {
                values = out + *n * per_image();
            }
            const float* own = pixels + *n * pooling.views * patches.image_size();
            view(own, work, values);
            for (std::size_t seen = 1; seen < pooling.views; ++seen) {
                view(own + seen * patches.image_size(), work, other);
                const float weight = 1 / float(seen + 1);
                std::transform(
                    values, values + per_image(), other, values,
                    [=](float mean, float x) { return (1 - weight) * mean + weight * x; });
            }
            squares[*n] = 0;
            for (std::size_t i = 0; i < per_image(); i += width_) {
                squares[*n] += sum_of(values + i, width_, [](auto x) { return x * x; });
            }
            if constexpr (exact) {
                units[*n] = 1;
            } else {
                units[*n] = quantize(values, per_image(), out + *n * per_image());
            }
        }
    });
}

template void Features::compute(const float*, std::size_t, float*, double*, double*,
                                std::size_t) const;
template void Features::compute(const float*, std::size_t, std::int16_t*, double*, double*,
                                std::size_t) const;

} // namespace ibfast
