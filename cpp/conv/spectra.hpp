// Whole spectra of many arrays, stored so that one vector of frequencies of all arrays is
// contiguous, whichever way the plan uses its lanes.
#pragma once

#include <functional>

#include "conv/staging.hpp"
#include "runtime/parallel.hpp"
#include "simd/transpose.hpp"

namespace ibfast::conv {

template <class T> struct Spectra {
    Complex<T>* values;
    std::size_t pitch;

    // The arrays' values at one vector of frequencies.
    Complex<T>* operator[](std::size_t band) const { return values + band * pitch; }
};

// One block of one example.
struct Item {
    std::size_t example;
    Block block;
};

// Array i is channel i % channels of item i / channels. Examples are `pitch` arrays apart.
template <class T> struct Arrays {
    T* values;
    std::size_t channels, pitch = 0;
    std::span<const Item> items = {&first, 1};

    static constexpr Item first{};
};

template <class T> class Transformer {
  public:
    Transformer(const Plan& plan, std::size_t threads)
        : plan_(plan), layout_(plan.method.layout.value_or(fft::Layout{})),
          fft_(fft::plan<T>(layout_)), tile_(fft_->signals_per_tile()), threads_(threads),
          cost_(fft::cost<T>(layout_)) {
        for (std::size_t p = 0; p < fft_->pieces(); ++p) {
            length_ += fft_->piece_size(p);
        }
    }

    [[nodiscard]] std::size_t bands() const { return ceil_div(length_, tile_); }

    // An odd pitch spreads the bands over the cache's sets.
    Spectra<T> allocate(std::size_t count, Scratch& scratch) const {
        return {scratch.take<Complex<T>>(bands() * (count | 1)), count | 1};
    }
    Spectra<T> allocate(std::size_t count, std::vector<Buffer<Complex<T>>>& owner) const {
        return {owner.emplace_back(bands() * (count | 1)).data(), count | 1};
    }

    void forward(const Placement& placement, Arrays<const T> arrays, Spectra<T> spectra) const {
        for_each_tile(placement, arrays, [&](const Tile<const T>& tile, Work& work) {
            work.stage.begin(tile, work.plan);
            for (std::size_t p = 0, at = 0; p < fft_->pieces(); at += fft_->piece_size(p++)) {
                fft_->analyse(work.plan, p, work.spectrum + at);
            }
            conjugate_if_reversed(placement, work.spectrum);
            for (std::size_t band = 0; band < bands(); ++band) {
                move(work.spectrum + band * tile_, tile_, spectra[band] + work.first, tile.count);
            }
        });
    }

    // With `add`, the results are added to the arrays.
    void inverse(const Placement& placement, Spectra<T> spectra, Arrays<T> arrays,
                 bool add = false) const {
        for_each_tile(placement, arrays, [&](const Tile<T>& tile, Work& work) {
            for (std::size_t band = 0; band < bands(); ++band) {
                move(spectra[band] + work.first, tile.count, work.spectrum + band * tile_, tile_);
            }
            conjugate_if_reversed(placement, work.spectrum);
            for (std::size_t p = 0, at = 0; p < fft_->pieces(); at += fft_->piece_size(p++)) {
                fft_->synthesise(work.spectrum + at, p, work.plan);
            }
            work.stage.finish(work.plan, tile, add);
        });
    }

  private:
    struct Work {
        Stage<T> stage;
        Complex<T>*plan, *spectrum;
        std::size_t first = 0; // of the tile's arrays
    };

    // Products see every filter as if it lay at its lags.
    void conjugate_if_reversed(const Placement& placement, Complex<T>* spectrum) const {
        for (std::size_t i = 0; plan_.reversed && &placement == &plan_.filter && i < length_; ++i) {
            spectrum[i].im = -spectrum[i].im;
        }
    }

    // Copies a band, between one array in each lane and one frequency in each lane.
    void move(const Complex<T>* from, std::size_t read, Complex<T>* to, std::size_t written) const {
        if (tile_ == 1) {
            *to = *from;
            return;
        }
        for (const auto part : {&Complex<T>::re, &Complex<T>::im}) {
            Vec<T> tile[lanes<T>];
            unroll<lanes<T>>(
                IBFAST_UNROLLED(i) { tile[i] = i < read ? from[i].*part : Vec<T>(0); });
            transpose(tile);
            unroll<lanes<T>>(IBFAST_UNROLLED(i) {
                if (i < written) {
                    to[i].*part = tile[i];
                }
            });
        }
    }

    template <class Value, class Body>
    void for_each_tile(const Placement& placement, Arrays<Value> arrays, Body body) const {
        const std::size_t count = arrays.items.size() * arrays.channels,
                          tiles = ceil_div(count, tile_);
        const auto each = [&](Tasks& tasks) {
            Scratch scratch;
            Work work{Stage<T>(*fft_, placement, scratch),
                      scratch.take<Complex<T>>(fft_->work_size()),
                      scratch.take<Complex<T>>(bands() * tile_)};
            std::fill(work.spectrum + length_, work.spectrum + bands() * tile_,
                      Complex<T>{Vec<T>(0), Vec<T>(0)});
            while (const auto task = tasks.next()) {
                work.first = *task * tile_;
                const Item* item = &arrays.items[work.first / arrays.channels];
                Tile<Value> tile;
                for (std::size_t channel = work.first % arrays.channels;
                     tile.count < std::min(tile_, count - work.first);) {
                    tile.add(arrays.values +
                                 (item->example * arrays.pitch + channel) * placement.size,
                             item->block);
                    if (++channel == arrays.channels) {
                        channel = 0;
                        ++item;
                    }
                }
                body(tile, work);
            }
        };
        run_tasks(tiles, useful_threads(cost_ * double(tiles), threads_), std::cref(each));
    }

    const Plan& plan_;
    fft::Layout layout_;
    std::shared_ptr<const fft::SignalFft<T>> fft_;
    std::size_t tile_, threads_, length_ = 0;
    double cost_;
};

} // namespace ibfast::conv
