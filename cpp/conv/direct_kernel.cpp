#include "conv/direct_kernel.hpp"

#include "conv/direct_sums.hpp"

namespace ibfast::conv {
namespace {

// Calls body(place) for each place in a box of these sizes, in the order of memory.
template <class Body> void for_each_place(std::array<Index, 3> sizes, Body body) {
    for (Index plane = 0; plane < sizes[0]; ++plane) {
        for (Index row = 0; row < sizes[1]; ++row) {
            for (Index column = 0; column < sizes[2]; ++column) {
                body(std::array{plane, row, column});
            }
        }
    }
}

constexpr Block no_phase{};

} // namespace

template <class T>
DirectKernel<T>::DirectKernel(const Plan& plan, double scale, Scratch& scratch)
    : plan_(plan), scale_(T(scale)),
      filter_size_(static_cast<Index>(plan.request.geometry.size(&Axis::taps))),
      // A vector may start at a grid's last cell. An odd pitch spreads grids over the cache's sets.
      pitch_(static_cast<Index>((ceil_div(plan.signal.grid_size, lanes<T>) + 1) * lanes<T>)),
      plane_(pitch_ * static_cast<Index>(plan.method.tile) | Index{lanes<T>}),
      x_{plan.signal, plan.request.geometry.inputs, {}},
      y_{plan.output, plan.request.geometry.outputs, {&no_phase, 1}} {
    const Geometry& geometry = plan.request.geometry;
    const auto &deep = plan.method.cuts[0], &down = plan.method.cuts[1],
               &along = plan.method.cuts[2];
    const bool backward = plan.request.pass == Pass::backward;

    // Each phase's taps are those whose lags leave that remainder.
    std::array<std::vector<std::vector<Tap>>, 3> by_phase;
    for (std::size_t a = 0; a < 3; ++a) {
        const Lags lags = lags_of(geometry.axes[a], geometry.circular);
        const Index phases = plan.method.cuts[a].phases;
        by_phase[a].resize(phases);
        for (Index tap = 0; tap < geometry.axes[a].taps; ++tap) {
            if (const Index lag = plan.lag(a, tap); lags.low <= lag && lag <= lags.high) {
                const Index ahead = floor_div(lag, phases);
                by_phase[a][modulo(lag, phases)].push_back(
                    {backward ? floor_div(lags.high, phases) - ahead
                              : ahead - floor_div(lags.low, phases),
                     tap});
            }
        }
    }
    for_each_place({deep.phases, down.phases, along.phases}, [&](std::array<Index, 3> phase) {
        const Index base = backward ? 0 : std::ssize(phases_) * plane_;
        phase_starts_.push_back(taps_.size());
        phases_.push_back(
            {std::uint32_t(phase[0]), std::uint32_t(phase[1]), std::uint32_t(phase[2])});
        for (const Tap& i : by_phase[0][phase[0]]) {
            for (const Tap& j : by_phase[1][phase[1]]) {
                for (const Tap& k : by_phase[2][phase[2]]) {
                    taps_.push_back(
                        {base + (i.offset * down.grid + j.offset) * along.grid + k.offset,
                         (i.weight * geometry.axes[1].taps + j.weight) * geometry.axes[2].taps +
                             k.weight});
                }
            }
        }
    });
    phase_starts_.push_back(taps_.size());
    x_.phases = phases_;

    // A vector runs on from one row into the next, or skips the halo between them.
    Index covered = 0;
    for_each_place({static_cast<Index>(plan.method.tile), deep.step, down.step}, [&](auto at) {
        const Index row = at[0] * pitch_ + (at[1] * down.grid + at[2]) * along.grid;
        for (covered = std::max(covered, row); covered < row + along.step; covered += lanes<T>) {
            starts_.push_back(covered);
        }
    });

    if (plan.method.stacked) {
        columns_ = std::ssize(by_phase[2][0]);
        stack_pitch_ = taps_[columns_].offset - taps_[0].offset;
        const Index top = stack_pitch_ < 0 ? stacked_rows - 1 : 0;
        for_each_place(
            {static_cast<Index>(plan.method.tile), deep.step, divide_up(down.step, stacked_rows)},
            [&](auto at) {
                const Index row = std::min(at[2] * stacked_rows, down.step - stacked_rows) + top;
                for (Index column = 0; column < along.step; column += lanes<T>) {
                    stack_starts_.push_back(at[0] * pitch_ +
                                            (at[1] * down.grid + row) * along.grid + column);
                }
            });
    }

    const std::size_t x_size = x_.channels * phases_.size() * plane_, y_size = y_.channels * plane_;
    x_.values = scratch.take_zeros<T>(x_size);
    y_.values = backward ? scratch.take_zeros<T>(y_size) : nullptr;
    results_ = scratch.take<T>(backward ? x_size : y_size);
    if (backward) {
        grad_filters_ = scratch.take_zeros<double>(x_.channels * y_.channels * filter_size_);
    }
}

template <class T>
Block DirectKernel<T>::block_of(const Grids& grids, Block block, std::size_t phase) const {
    for (std::size_t a = 0; a < 3 && grids.phases.size() > 1; ++a) {
        block[a] = block[a] * plan_.method.cuts[a].phases + grids.phases[phase][a];
    }
    return block;
}

template <class T> void DirectKernel<T>::load(const Tile<const T>& tile, Grids& grids) {
    const Placement& placement = grids.placement;
    const std::size_t phases = grids.phases.size();
    for (std::size_t item = 0; item < tile.count; ++item) {
        const bool moved =
            std::exchange(grids.loaded[item], tile.blocks[item]) != tile.blocks[item];
        for (std::size_t phase = 0; phase < phases; ++phase) {
            const Block block = block_of(grids, tile.blocks[item], phase);
            const bool stale = moved && placement.count(block) < placement.grid_size;
            const bool used = &grids == &y_ || phase_starts_[phase] < phase_starts_[phase + 1];
            for (std::size_t channel = 0; used && channel < grids.channels; ++channel) {
                T* grid = grids.values + (channel * phases + phase) * plane_ + item * pitch_;
                std::fill_n(grid, stale ? placement.grid_size : 0, T(0));
                placement.load(block, tile.arrays[item] + channel * placement.size, grid);
            }
        }
    }
}

template <class T>
void DirectKernel<T>::store(const T* values, const Grids& like, const Tile<T>& tile) const {
    const std::size_t phases = like.phases.size();
    for (std::size_t item = 0; item < tile.count; ++item) {
        for (std::size_t channel = 0; channel < like.channels; ++channel) {
            for (std::size_t phase = 0; phase < phases; ++phase) {
                like.placement.store(block_of(like, tile.blocks[item], phase),
                                     values + (channel * phases + phase) * plane_ + item * pitch_,
                                     tile.arrays[item] + channel * like.placement.size);
            }
        }
    }
}

template <class T>
void DirectKernel<T>::run_stacked(const T* in, std::size_t blocks, Prefetcher& soon) {
    StackedCorrelation<T>{taps_, columns_, stack_pitch_, in, filters_, results_, scale_}.run(
        {stack_starts_.data(), stack_starts_.size() / plan_.method.tile * blocks}, soon);
}

template <class T>
void DirectKernel<T>::forward(const Tile<const T>& x, const Tile<T>& y, Prefetcher& soon) {
    const auto inputs = static_cast<Index>(x_.channels), outputs = static_cast<Index>(y_.channels);
    load(x, x_);
    if (plan_.method.stacked) {
        run_stacked(x_.values, x.count, soon);
    } else {
        Correlation<T>{taps_,        x_.values,
                       inputs,       std::ssize(phases_) * plane_,
                       filters_,     inputs * filter_size_,
                       filter_size_, results_,
                       outputs,      plane_,
                       scale_}
            .run(starts(x.count), soon);
    }
    store(results_, y_, y);
}

template <class T>
void DirectKernel<T>::backward(const Tile<const T>& x, const Tile<const T>& grad,
                               const Tile<T>& grad_x, Prefetcher& soon) {
    const auto inputs = static_cast<Index>(x_.channels), outputs = static_cast<Index>(y_.channels);
    const Index x_pitch = std::ssize(phases_) * plane_;
    load(x, x_);
    load(grad, y_);
    for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
        const std::span<const Tap> taps(taps_.data() + phase_starts_[phase],
                                        taps_.data() + phase_starts_[phase + 1]);
        FilterGradient<T>{taps,        x_.values + phase * plane_,
                          inputs,      x_pitch,
                          y_.values,   outputs,
                          plane_,      grad_filters_,
                          filter_size_}
            .run(starts(x.count));
        if (plan_.method.stacked) {
            run_stacked(y_.values, grad_x.count, soon);
            continue;
        }
        Correlation<T>{taps,
                       y_.values,
                       outputs,
                       plane_,
                       filters_,
                       filter_size_,
                       inputs * filter_size_,
                       results_ + phase * plane_,
                       inputs,
                       x_pitch,
                       scale_}
            .run(starts(grad_x.count), soon);
    }
    store(results_, x_, grad_x);
}

template <class T> void DirectKernel<T>::take_filter_gradients(const Tile<T>& grad_w) {
    for (std::size_t i = 0; i < x_.channels * y_.channels * filter_size_; ++i) {
        grad_w.arrays[0][i] = T(std::exchange(grad_filters_[i], 0) * scale_);
    }
}

template class DirectKernel<float>;
template class DirectKernel<double>;

} // namespace ibfast::conv
