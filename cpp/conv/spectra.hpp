// Whole spectra of many arrays, stored so that one vector of frequencies of all arrays is
// contiguous, whichever way the plan uses its lanes.
#pragma once

#include <functional>

#include "conv/staging.hpp"
#include "runtime/parallel.hpp"
#include "simd/transpose.hpp"

namespace ibfast {

template <class T> struct Spectra {
    Complex<T>* values;
    std::size_t pitch;

    // The arrays' values at one vector of frequencies.
    Complex<T>* operator[](std::size_t band) const { return values + band * pitch; }
};

template <class T> class Transformer {
  public:
    // `count` is how many arrays usually come at once.
    Transformer(const Convolution& job, std::size_t count, std::size_t threads)
        : method_(choose_transform<T>(job.signal, wrapped_taps(job), count)),
          plan_(fft::plan<T>(method_.layout.value_or(fft::Layout{}))), placements(job, method_),
          tile_(plan_->signals_per_tile()), threads_(threads),
          scale(T(job.scale / (plan_->gain * plan_->gain * double(method_.grid.size())))) {
        for (std::size_t p = 0; p < plan_->pieces(); ++p) {
            length_ += plan_->piece_size(p);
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

    void forward(const Placement& placement, const T* arrays, std::size_t count,
                 const Spectra<T>& spectra) const {
        for_each_tile(placement, arrays, count, [&](Tile<const T> tile, Work& work) {
            plan_->begin(stage_inputs(tile, work.grids).data(), work.plan);
            for (std::size_t p = 0, at = 0; p < plan_->pieces(); at += plan_->piece_size(p++)) {
                plan_->analyse(work.plan, p, work.spectrum + at);
            }
            for (std::size_t band = 0; band < bands(); ++band) {
                Complex<T>* values = work.spectrum + band * tile_;
                flip(values);
                std::copy_n(values, work.size, spectra[band] + work.first);
            }
        });
    }

    void inverse(const Placement& placement, const Spectra<T>& spectra, std::size_t count,
                 T* arrays) const {
        for_each_tile(placement, arrays, count, [&](Tile<T> tile, Work& work) {
            for (std::size_t band = 0; band < bands(); ++band) {
                Complex<T>* values = work.spectrum + band * tile_;
                std::copy_n(spectra[band] + work.first, work.size, values);
                flip(values);
            }
            for (std::size_t p = 0, at = 0; p < plan_->pieces(); at += plan_->piece_size(p++)) {
                plan_->synthesise(work.spectrum + at, p, work.plan);
            }
            plan_->finish(work.plan, stage_outputs(tile, work.grids).data());
            deliver(tile, work.grids);
        });
    }

  private:
    struct Work {
        Grids<T> grids;
        Complex<T>*plan, *spectrum;
        std::size_t first = 0, size = 0; // of the tile's arrays
    };

    // Between one signal in each lane and one frequency in each lane.
    void flip(Complex<T>* values) const {
        if (tile_ == 1) {
            return;
        }
        for (const auto part : {&Complex<T>::re, &Complex<T>::im}) {
            Vec<T> tile[lanes<T>];
            unroll<lanes<T>>(IBFAST_UNROLLED(i) { tile[i] = values[i].*part; });
            transpose(tile);
            unroll<lanes<T>>(IBFAST_UNROLLED(i) { values[i].*part = tile[i]; });
        }
    }

    template <class Value, class Body>
    void for_each_tile(const Placement& placement, Value* arrays, std::size_t count,
                       Body body) const {
        const std::size_t tiles = ceil_div(count, tile_);
        const auto each = [&](Tasks& tasks) {
            Scratch scratch;
            Work work{Grids<T>(placement, tile_, scratch),
                      scratch.take<Complex<T>>(plan_->work_size()),
                      scratch.take_zeros<Complex<T>>(bands() * tile_)};
            while (const auto task = tasks.next()) {
                work.first = *task * tile_;
                work.size = std::min(tile_, count - work.first);
                Tile<Value> tile{};
                for (std::size_t lane = 0; lane < work.size; ++lane) {
                    tile[lane] = arrays + (work.first + lane) * placement.size;
                }
                body(tile, work);
            }
        };
        run_tasks(tiles, useful_threads(method_.cost * double(tiles), threads_), std::cref(each));
    }

    Method method_;
    std::shared_ptr<const fft::RealFft<T>> plan_;

  public:
    const Placements placements;

  private:
    std::size_t tile_, threads_, length_ = 0;

  public:
    const T scale; // for a product of two spectra
};

} // namespace ibfast
