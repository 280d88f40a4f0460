#include "conv/method.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "fft/radices.hpp"
#include "runtime/recent.hpp"

namespace ibfast {
namespace {

struct Candidates {
    Method direct, within, across;
};

// Lengths worth trying for one axis, whose transform must be a multiple of `step`.
std::vector<std::size_t> axis_lengths(std::size_t size, std::size_t reach, std::size_t step) {
    std::vector<std::size_t> lengths;
    if (size % step == 0 && fft::is_smooth(size)) {
        lengths.push_back(size);
    }
    for (std::size_t n = ceil_div(reach, step), tried = 0; tried < 12; ++tried, ++n) {
        n = fft::next_smooth(n);
        lengths.push_back(n * step);
    }
    return lengths;
}

template <class T> Candidates find_candidates(Extent signal, Extent taps) {
    const Extent reach{signal.rows + taps.rows - 1, signal.columns + taps.columns - 1};
    const auto copy_cost = [](Extent grid) {
        const std::size_t per_row = 12 + ceil_div(grid.columns, lanes<T>) * 3 / 2;
        return static_cast<double>(grid.rows * per_row);
    };
    const auto vectors = static_cast<double>(ceil_div(signal.rows * reach.columns, lanes<T>));
    const Method unusable{{}, {}, std::numeric_limits<double>::infinity()};
    Candidates best{
        {reach, {}, 20 + copy_cost(reach) + 0.35 * vectors * static_cast<double>(taps.size())},
        unusable,
        unusable};

    const bool flat = signal.rows == 1;
    const auto consider = [&](std::size_t rows, std::size_t columns, bool across) {
        if (!across && columns < lanes<T>) {
            return;
        }
        const fft::Layout layout{rows, columns, flat, across};
        const Extent grid = flat ? Extent{1, rows * columns} : Extent{rows, columns};
        const double copies = grid == signal ? 0 : across ? lanes<T> : 1;
        const double cost = fft::cost<T>(layout) + copies * copy_cost(grid);
        Method& rival = across ? best.across : best.within;
        if (cost < rival.cost) {
            rival = {grid, layout, cost};
        }
    };
    if (flat) {
        for (const std::size_t length : axis_lengths(signal.columns, reach.columns, 2)) {
            consider(length, 1, true);
        }
        const auto widest = static_cast<std::size_t>(2 * std::sqrt(reach.columns)) + lanes<T>;
        for (std::size_t columns = lanes<T>; columns <= widest;
             columns = fft::next_smooth(columns + 1)) {
            for (const auto length : axis_lengths(signal.columns, reach.columns, 2 * columns)) {
                consider(length / columns, columns, false);
            }
        }
        return best;
    }
    const auto widths = axis_lengths(signal.columns, reach.columns, 1);
    for (const std::size_t rows : axis_lengths(signal.rows, reach.rows, 2)) {
        for (const std::size_t columns : widths) {
            consider(rows, columns, true);
            consider(rows, columns, false);
        }
    }
    return best;
}

template <class T> Candidates candidates(Extent signal, Extent taps) {
    thread_local Recent<std::array<Extent, 2>, Candidates> cache(64, 0);
    return cache.get({signal, taps}, 0, [&] { return find_candidates<T>(signal, taps); });
}

} // namespace

template <class T>
Method choose_method(Extent signal, Extent taps, std::size_t filters, std::size_t members) {
    Candidates best = candidates<T>(signal, taps);

    // Each tile of signals goes there and back, and each tile of filters one way.
    const auto transforms = [](std::size_t filter_tiles, std::size_t member_tiles) {
        return static_cast<double>(filter_tiles * (2 * member_tiles + 1));
    };
    const double by_member = transforms(filters, ceil_div(members, lanes<T>));
    const double by_filter = transforms(ceil_div(filters, lanes<T>), members);
    best.across.lanes_across_filters = by_filter < by_member;

    const double direct = best.direct.cost * static_cast<double>(2 * filters * members);
    const double within = best.within.cost * transforms(filters, members);
    const double across = best.across.cost * std::min(by_member, by_filter);
    if (direct <= std::min(within, across)) {
        return best.direct;
    }
    return within <= across ? best.within : best.across;
}

template <class T> Method choose_transform(Extent signal, Extent taps, std::size_t count) {
    const Candidates best = candidates<T>(signal, taps);
    // Spectra that come across the lanes have to be transposed, which adds about a quarter.
    const double across = 1.25 * best.across.cost * static_cast<double>(ceil_div(count, lanes<T>));
    return best.within.cost * static_cast<double>(count) <= across ? best.within : best.across;
}

template Method choose_transform<float>(Extent, Extent, std::size_t);
template Method choose_transform<double>(Extent, Extent, std::size_t);
template Method choose_method<float>(Extent, Extent, std::size_t, std::size_t);
template Method choose_method<double>(Extent, Extent, std::size_t, std::size_t);

} // namespace ibfast
