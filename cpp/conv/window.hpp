// Copies between a periodic array and a stretch of it laid out flat. Padding, cropping, periodic
// extension and the wrapping of long filters are all this one map or its adjoint.
#pragma once

#include <algorithm>

#include "conv/conv.hpp"

namespace ibfast {

// Element (i, j) of the flat array, within `count`, stands for element (i, j) - shift of the
// periodic one, modulo `period`. A pitch is the distance between rows.
struct Window {
    Extent count;
    std::size_t flat_pitch;
    Extent period;
    std::size_t periodic_pitch;
    Extent shift{0, 0};

    template <class T> void unroll(const T* periodic, T* flat) const {
        for_each_run([&](std::size_t from, std::size_t to, std::size_t length) {
            std::copy_n(periodic + from, length, flat + to);
        });
    }

    template <class T> void add_wrapped(const T* __restrict flat, T* __restrict periodic) const {
        for_each_run([&](std::size_t to, std::size_t from, std::size_t length) {
            for (std::size_t i = 0; i < length; ++i) {
                periodic[to + i] += flat[from + i];
            }
        });
    }

  private:
    template <class Body> void for_each_run(Body body) const {
        const auto start = [](std::size_t by, std::size_t size) {
            return by == 0 ? 0 : (size - by % size) % size;
        };
        const std::size_t first_column = start(shift.columns, period.columns);
        std::size_t row = start(shift.rows, period.rows);
        for (std::size_t i = 0; i < count.rows; ++i, row = row + 1 == period.rows ? 0 : row + 1) {
            for (std::size_t j = 0, column = first_column; j < count.columns; column = 0) {
                const std::size_t length = std::min(count.columns - j, period.columns - column);
                body(row * periodic_pitch + column, i * flat_pitch + j, length);
                j += length;
            }
        }
    }
};

} // namespace ibfast
