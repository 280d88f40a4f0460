#include "models/screen.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "models/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {

using V = Vec<double>;
using Limits = std::numeric_limits<double>;

Screen::Screen(const Rows& rows)
    : norms_(whole_vectors<double>(rows.count)), credit_(norms_.size()), direction_(rows.pitch) {
    std::fill_n(credit_.data(), credit_.size(), -Limits::infinity());
    double least = Limits::infinity(), most = 0;
    for (std::size_t row = 0; row < rows.count; ++row) {
        norms_[row] = norm(rows[row], rows.pitch);
        least = norms_[row] > 0 ? std::min(least, norms_[row]) : least;
        most = std::max(most, norms_[row]);
    }
    spread_ = std::max(most / least, 1.0);
}

void Screen::move_to(const double* predictor) {
    const std::size_t size = direction_.size();
    const double square = dot(predictor, predictor, size);
    inverse_norm_ = square > 1e-200 && square < 1e200 ? 1 / std::sqrt(square) : 0;
    if (inverse_norm_ == 0) {
        return;
    }
    const V inverse(inverse_norm_);
    V moved(0);
    double* direction = direction_.data();
    for (std::size_t i = 0; i < size; i += V::size) {
        const V now = inverse * load(predictor + i), change = now - load(direction + i);
        moved = fma(change, change, moved);
        store(direction + i, now);
    }
    // The extra distance covers the worst rounding in a margin and in the bound itself.
    const double rounding = 4 * Limits::epsilon() * (static_cast<double>(size) + travelled_);
    travelled_ += std::sqrt(reduce_add(moved)) + rounding;
}

std::size_t Screen::doubtful(std::size_t first, std::size_t end, double threshold,
                             std::size_t* rows) const {
    const V level(inverse_norm_ > 0 ? threshold * inverse_norm_ : Limits::infinity());
    const V travelled(travelled_);
    const double *norms = norms_.data(), *credit = credit_.data();
    std::size_t count = 0;
    for (std::size_t i = first; i < end; i += V::size) {
        const V bound = fnma(load(norms + i), travelled, load(credit + i));
        for (auto mask = (~(bound > level)).mask(); mask != 0; mask &= mask - 1) {
            const std::size_t row = i + static_cast<std::size_t>(std::countr_zero(mask));
            rows[count] = row;
            count += row < end ? 1 : 0;
        }
    }
    return count;
}

} // namespace ibfast
