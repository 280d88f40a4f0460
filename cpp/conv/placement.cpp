#include "conv/placement.hpp"

#include <algorithm>
#include <cstring>

namespace ibfast::conv {
namespace {

// Rows of evenly spaced elements, on one side of a copy.
template <class T> struct Rows {
    T* values;
    Index pitch, step;
};

// Rows are short and many, so each goes in pieces of a fixed size, of which the last overlaps.
template <Index Piece, class T>
void copy_rows(Rows<const T> from, Rows<T> to, Index rows, Index length) {
    if constexpr (Piece > 1) {
        if (length < Piece) {
            copy_rows<Piece / 2>(from, to, rows, length);
            return;
        }
    }
    const Index last = length - Piece;
    for (; rows > 0; --rows, from.values += from.pitch, to.values += to.pitch) {
        for (Index i = 0; i < last; i += Piece) {
            std::memcpy(to.values + i, from.values + i, Piece * sizeof(T));
        }
        std::memcpy(to.values + last, from.values + last, Piece * sizeof(T));
    }
}

template <class T>
void copy_spaced(Rows<const T> from, Rows<T> to, Index rows, Index length, bool add) {
    for (; rows > 0; --rows, from.values += from.pitch, to.values += to.pitch) {
        for (Index i = 0; i < length; ++i) {
            const T value = from.values[i * from.step];
            to.values[i * to.step] = add ? to.values[i * to.step] + value : value;
        }
    }
}

} // namespace

void Track::add_block(Index start, Index count, Index period) {
    const Index first = period > 0 ? floor_div(start, period) : 0;
    const Index last = period > 0 ? floor_div(start + (count - 1) * array_step, period) : 0;
    for (Index turn = first; turn <= last; ++turn) {
        const Index at = start - turn * period;
        const Index begin = std::max(divide_up(-at, array_step), modulo(-at, grid_step));
        const Index end = std::min(count, divide_up(array_size * grid_step - at, array_step));
        if (begin < end) {
            runs.push_back(
                {(at + begin * array_step) / grid_step, begin, divide_up(end - begin, grid_step)});
        }
    }
    starts.push_back(runs.size());
}

Placement::Placement(std::array<Track, 3> tracks, Index parts)
    : tracks_(std::move(tracks)), parts_(parts) {
    Index array_pitch = parts, grid_pitch = parts;
    for (std::size_t axis = 3; axis-- > 0;) {
        Track& track = tracks_[axis];
        for (Track::Run& run : track.runs) {
            run = {run.array * array_pitch, run.grid * grid_pitch, run.length};
        }
        track.array_step *= array_pitch;
        track.grid_step *= grid_pitch;
        array_pitch *= track.array_size;
        grid_pitch *= track.grid_size;
    }
    size = array_pitch;
    grid_size = grid_pitch;
}

std::size_t Placement::count(Block block) const {
    Index result = parts_;
    for (std::size_t axis = 0; axis < 3; ++axis) {
        Index length = 0;
        for (const Track::Run& run : tracks_[axis][block[axis]]) {
            length += run.length;
        }
        result *= length;
    }
    return result;
}

Index Placement::contiguous_from(Block block) const {
    Index start = 0, count = parts_;
    for (std::size_t axis = 3; axis-- > 0;) {
        const Track& track = tracks_[axis];
        const auto runs = track[block[axis]];
        if (runs.size() != 1 || runs[0].grid != 0 ||
            (runs[0].length > 1 && (track.array_step != count || track.grid_step != count))) {
            return -1;
        }
        start += runs[0].array;
        count *= runs[0].length;
    }
    return start;
}

template <bool Load, class T>
void Placement::copy(Block block, const T* from, T* to, bool add) const {
    constexpr auto source = Load ? &Track::Run::array : &Track::Run::grid,
                   target = Load ? &Track::Run::grid : &Track::Run::array;
    constexpr auto source_step = Load ? &Track::array_step : &Track::grid_step,
                   target_step = Load ? &Track::grid_step : &Track::array_step;
    const Track &planes = tracks_[0], &rows = tracks_[1], &columns = tracks_[2];
    const bool plain = !add && columns.array_step == parts_ && columns.grid_step == parts_;
    const auto copy_plane = [&](const T* in, T* out) {
        for (const Track::Run& row : rows[block[1]]) {
            for (const Track::Run& column : columns[block[2]]) {
                Rows<const T> a{in + row.*source + column.*source, rows.*source_step,
                                columns.*source_step};
                Rows<T> b{out + row.*target + column.*target, rows.*target_step,
                          columns.*target_step};
                if (plain) {
                    copy_rows<64 / sizeof(T)>(a, b, row.length, column.length * parts_);
                }
                for (Index part = 0; !plain && part < parts_; ++part, ++a.values, ++b.values) {
                    copy_spaced(a, b, row.length, column.length, add);
                }
            }
        }
    };
    for (const Track::Run& run : planes[block[0]]) {
        for (Index i = 0; i < run.length; ++i) {
            copy_plane(from + run.*source + i * planes.*source_step,
                       to + run.*target + i * planes.*target_step);
        }
    }
}

template <class T> void Placement::load(Block block, const T* array, T* grid) const {
    copy<true>(block, array, grid, wraps);
}

template <class T> void Placement::store(Block block, const T* grid, T* array, bool add) const {
    std::fill_n(array, clipped ? size : 0, T(0));
    copy<false>(block, grid, array, add);
}

template void Placement::load(Block, const float*, float*) const;
template void Placement::load(Block, const double*, double*) const;
template void Placement::store(Block, const float*, float*, bool) const;
template void Placement::store(Block, const double*, double*, bool) const;
template void Placement::store(Block, const std::uint32_t*, std::uint32_t*, bool) const;

} // namespace ibfast::conv
