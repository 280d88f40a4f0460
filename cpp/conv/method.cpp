#include "conv/method.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "fft/mirror.hpp"
#include "fft/residue_fft.hpp"

namespace ibfast::conv {
namespace {

constexpr Index most_across = 1 << 15; // samples: beyond, one in each lane overflows any cache

// An axis in one block with its halo.
Cut single_block(const Request& request, std::size_t a, Index phases) {
    const Axis& axis = request.geometry.axes[a];
    const Lags lags = lags_of(axis, request.geometry.circular);
    const Index halo = floor_div(lags.high, phases) - floor_div(lags.low, phases);
    const Index owned = request.pass == Pass::backward
                            ? divide_up(axis.signal, phases)
                            : (axis.output - 1) * (axis.stride / phases) + 1;
    return {owned + halo, owned, phases, owned, halo};
}

// The ways to lay an axis on an FFT's grid, whose length is `unit` times a number that `fits`.
std::vector<Cut> fft_cuts(const Request& request, std::size_t a, Index unit,
                          bool (*fits)(std::size_t) = fft::is_smooth) {
    const Axis& axis = request.geometry.axes[a];
    const bool circular = request.geometry.circular;
    const Cut single = single_block(request, a, 1);
    const auto cut = [&](Index grid, Index step) {
        return Cut{grid, step, 1, single.owned, single.halo};
    };
    // A signal with zeros on both sides shares them round the grid's ends.
    const Lags lags = lags_of(axis, circular);
    const Index span = (axis.output - 1) * axis.stride + 1;
    const Index least = circular ? single.grid
                                 : std::max(axis.signal - std::min<Index>(lags.low, 0),
                                            span + std::max<Index>(lags.high, 0));
    std::vector<Cut> cuts;
    if (circular && axis.signal % unit == 0 && fits(axis.signal / unit)) {
        cuts.push_back(cut(axis.signal, 0));
    }
    for (Index n = divide_up(least, unit), tried = 0; tried < 12; ++tried, ++n) {
        while (!fits(n)) {
            ++n;
        }
        if (tried == 0 || 2 * n * unit <= 3 * least) {
            cuts.push_back(cut(n * unit, circular ? single.owned : 0));
        }
    }
    for (const Index odd : {1, 3, 5, 7, 9, 15}) {
        for (Index n = odd * unit; n < least && request.pass != Pass::held; n *= 2) {
            // A larger halo would take too much time and memory.
            if (2 * n > 3 * single.halo && n >= 4 && fits(odd)) {
                cuts.push_back(cut(n, n - single.halo));
            }
        }
    }
    return cuts;
}

template <class T> class Planner {
  public:
    explicit Planner(const Request& request)
        : request_(request), geometry_(request.geometry), parts_(geometry_.complex ? 2 : 1),
          filters_(double(request.filters)), members_(double(request.members)),
          inputs_(double(geometry_.inputs)), outputs_(double(geometry_.outputs)),
          backward_(request.pass == Pass::backward) {
        best_.cycles = std::numeric_limits<double>::infinity();
    }

    Method choose() {
        if (!geometry_.complex && request_.pass != Pass::held) {
            consider_direct();
        }
        const Index even = 2 / parts_;
        if (geometry_.axes[1] == Axis{}) {
            consider_vectors(even);
            if (!request_.has_channels()) {
                consider_residues();
            }
            return best_;
        }
        const auto rows = fft_cuts(request_, 1, even), columns = fft_cuts(request_, 2, 1);
        const auto planes =
            geometry_.axes[0] == Axis{} ? std::vector{Cut{}} : fft_cuts(request_, 0, 1);
        for (const Cut& plane : planes) {
            for (const Cut& row : rows) {
                for (const Cut& column : columns) {
                    for (const bool across : {true, false}) {
                        consider_fft({plane, row, column}, row.grid, column.grid, across);
                    }
                }
            }
        }
        return best_;
    }

  private:
    using Cuts = std::array<Cut, 3>;
    static constexpr auto width = static_cast<Index>(lanes<T>);

    // A vector is one column, or is cut into a matrix that is not much wider than tall.
    void consider_vectors(Index even) {
        const Index longest = single_block(request_, 2, 1).grid + geometry_.axes[2].signal;
        for (const Cut& cut : fft_cuts(request_, 2, even)) {
            consider_fft({Cut{}, Cut{}, cut}, cut.grid, 1, true);
        }
        const auto fits = [](Index columns, Index length) {
            return (columns - width) * (columns - width) <= 4 * length;
        };
        for (Index columns = width; fits(columns, longest);
             columns = static_cast<Index>(fft::next_smooth(columns + 1))) {
            for (const Cut& cut : fft_cuts(request_, 2, even * columns)) {
                if (fits(columns, cut.grid)) {
                    consider_fft({Cut{}, Cut{}, cut}, cut.grid / columns, columns, false);
                }
            }
        }
    }

    void consider_residues() {
        const auto fits = [](std::size_t n) { return n >> std::countr_zero(n) <= 7; };
        for (const Cut& cut : fft_cuts(request_, 2, 4 * width, fits)) {
            const Cuts cuts{Cut{}, Cut{}, cut};
            const double count = items(cuts), signals = backward_ ? 3 : 2;
            // An array is copied unless it lies in one piece, as most blocks of a long one do.
            const Axis& axis = geometry_.axes[2];
            const double copied = (cut.step > 0 ? members_ : 0) + (axis.stride > 1 ? 4 * count : 0);
            const double cycles =
                filters_ * (fft::ResidueFft<T>::cost(cut.grid, geometry_.complex) *
                                (signals * count + signals - 1) +
                            copied * copy_cost(cuts));
            if (cycles < best_.cycles) {
                // Short rows go through each pass together, as many as leave room in the L1 cache.
                const double bytes = double(cut.grid * parts_) * sizeof(T) * (signals - 1);
                const double tile =
                    std::clamp(16384 / bytes, 1.0, std::min(count, double(most_in_tile)));
                best_ = {cuts, {}, static_cast<std::size_t>(tile), false, cycles, true};
            }
        }
    }

    // The cycles to copy one array to a grid, or back.
    [[nodiscard]] double copy_cost(const Cuts& cuts) const {
        const auto vectors = static_cast<double>(divide_up(cuts[2].grid * parts_, width));
        return 40 + double(cuts[0].grid * cuts[1].grid) * (1.5 + 1.5 * vectors);
    }

    [[nodiscard]] double items(const Cuts& cuts) const {
        return members_ * double(cuts[0].blocks() * cuts[1].blocks() * cuts[2].blocks());
    }

    // Whether the filter is one plane of adjacent rows, none of which wraps or reads only zeros.
    [[nodiscard]] bool can_stack() const {
        const auto is_whole = [&](const Axis& axis) {
            const Lags lags = lags_of(axis, geometry_.circular);
            return lags.high - lags.low == (axis.taps - 1) * axis.dilation &&
                   lags.low == -axis.origin;
        };
        const Axis& down = geometry_.axes[1];
        return geometry_.axes[0].taps == 1 && down.taps > 1 && down.dilation == 1 &&
               std::ranges::all_of(geometry_.axes, is_whole);
    }

    void consider_direct() {
        // Without channels the grids should stay in the L1 cache. With them, a block needs just
        // enough positions to repay a pass over the filters.
        const Index budget = (request_.has_channels() ? 64 : 256) * width;
        Method method;
        Index positions = 1, cells = 1;
        double taps = 1, phases = 1;
        for (std::size_t a = 3; a-- > 0;) {
            const Axis& axis = geometry_.axes[a];
            const bool periodic = !geometry_.circular || axis.signal % axis.stride == 0;
            Cut& cut = method.cuts[a] = single_block(request_, a, periodic ? axis.stride : 1);
            const Index outer = a > 0 ? std::min<Index>(geometry_.axes[a - 1].output,
                                                        request_.has_channels() ? 4 : stacked_rows)
                                      : 1;
            const Index most = std::max({budget / positions / outer, cut.halo, Index{1}});
            cut.step = divide_up(cut.owned, divide_up(cut.owned, most));
            cut.grid = cut.step + cut.halo;
            positions *= cut.step;
            cells *= cut.grid;
            taps *= double(std::min(axis.taps, (cut.halo + 1) * cut.phases));
            phases *= double(cut.phases);
        }
        const Cut& row = method.cuts[2];
        const Index rows = positions / row.step;
        const auto vectors = static_cast<double>(
            std::min(rows * divide_up(row.step, width), divide_up(rows * row.grid, width)));
        const Cut& down = method.cuts[1];
        method.stacked =
            phases == 1 && !request_.has_channels() && down.step >= stacked_rows && can_stack();
        const double count = items(method.cuts);
        method.tile = static_cast<std::size_t>(
            std::min(double(std::clamp<Index>(budget / cells, 1, most_in_tile)), count));
        // Loads are the limit, unless each serves several channels or rows.
        const auto rate = [](double channels) { return channels >= 4 ? 0.5 : 1.1; };
        const Index stacks =
            rows / down.step * divide_up(down.step, stacked_rows) * divide_up(row.step, width);
        const double correlation = method.stacked ? 0.8 * double(stacks * stacked_rows) / vectors
                                                  : rate(backward_ ? inputs_ : outputs_);
        const double sums =
            taps * inputs_ * outputs_ * (correlation + (backward_ ? rate(inputs_) + 0.4 : 0));
        const double copies = inputs_ * phases * (row.phases > 1 ? 4 : 1) * (backward_ ? 2 : 1);
        method.cycles =
            filters_ * count *
            (vectors * (sums + outputs_) + (copies + outputs_) * copy_cost(method.cuts));
        best_ = method;
    }

    void consider_fft(const Cuts& cuts, Index rows, Index columns, bool across) {
        const Index size = cuts[0].grid * rows * columns;
        if (across ? size > most_across && geometry_.axes[2].signal >= width : columns < width) {
            return;
        }
        const fft::Layout layout{static_cast<std::size_t>(cuts[0].grid),
                                 static_cast<std::size_t>(rows),
                                 static_cast<std::size_t>(columns),
                                 geometry_.complex,
                                 geometry_.axes[1] == Axis{},
                                 across};
        const double transform = fft::cost<T>(layout), count = items(cuts);
        const auto tiles = [&](double arrays) {
            return across ? std::ceil(arrays / width) : arrays;
        };
        const double signals = inputs_ * (backward_ ? 2 : 1) + outputs_; // for each item
        const double filters = inputs_ * outputs_ * (backward_ ? 2 : 1); // in each bank

        // Transforms pad and crop as they load and store, if an array is whole or lies in one
        // piece.
        const bool whole = cuts[0].step + cuts[1].step + cuts[2].step == 0;
        const bool exact = whole && geometry_.circular;
        const double copied = exact || (whole && (across || layout.one_dimensional)) ? 0
                              : layout.one_dimensional && count > members_           ? 0.2
                                                                                     : 1;
        double cycles = filters_ * count * signals * copied * copy_cost(cuts);
        bool by_filter = false;
        if (request_.has_channels()) {
            // Whole spectra go through memory, and are transposed if they come across the lanes.
            const auto bands = static_cast<double>(
                across
                    ? divide_up(2 * columns * static_cast<Index>(fft::mirror_count(layout)), width)
                    : columns *
                          divide_up(2 * static_cast<Index>(fft::mirror_count(layout)), width));
            const double each = transform * (across ? 1.25 : 1) + 8 * bands * (across ? width : 1);
            const double products = 2.4 * count * filters * bands;
            cycles +=
                filters_ * (each * (tiles(count * signals) + tiles(filters)) + products + 500);
        } else {
            const double member_tiles = filters_ * (signals * tiles(count) + filters);
            const double filter_tiles = tiles(filters_) * (signals * count + filters);
            by_filter = filter_tiles < member_tiles;
            cycles += transform * std::min(member_tiles, filter_tiles);
        }
        if (cycles < best_.cycles) {
            best_ = {cuts, layout, across ? lanes<T> : 1, by_filter, cycles};
        }
    }

    const Request& request_;
    const Geometry& geometry_;
    Index parts_;
    double filters_, members_, inputs_, outputs_;
    bool backward_;
    Method best_;
};

} // namespace

Lags lags_of(const Axis& axis, bool circular) {
    const Index reach = (axis.taps - 1) * axis.dilation;
    if (circular) {
        return {-axis.origin, std::min(reach, axis.signal - 1) - axis.origin};
    }
    const Index low = std::max(-axis.origin, (1 - axis.output) * axis.stride);
    return {low, std::max(low, std::min(reach - axis.origin, axis.signal - 1))};
}

template <class T> Method choose_method(const Request& request) {
    return Planner<T>(request).choose();
}
template Method choose_method<float>(const Request&);
template Method choose_method<double>(const Request&);

} // namespace ibfast::conv
