#include "objective/screen.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "linalg/dense.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;
using Limits = std::numeric_limits<double>;

// 2 exp(-38) is below a rounding error.
constexpr double negligible_lead = 38;

bool none_above(const double* group, double threshold) {
    auto above = load(group) > threshold;
    for (std::size_t i = V::size; i < Rows::group; i += V::size) {
        above = above || load(group + i) > threshold;
    }
    return none(above);
}

} // namespace

Screen::Screen(const LinearModel& model, const Loss& loss)
    : model_(model), loss_(loss), norms_(whole_vectors<double>(model.rows.count)),
      credit_(norms_.size()), direction_(model.rows.pitch),
      doubtful_(model.rows.count + Rows::padding) {
    const Rows& rows = model.rows;
    std::fill_n(credit_.data(), credit_.size(), -Limits::infinity());
    double least = Limits::infinity(), most = 0;
    for (std::size_t row = 0; row < rows.count; ++row) {
        norms_[row] = rows.norm(row);
        least = norms_[row] > 0 ? std::min(least, norms_[row]) : least;
        most = std::max(most, norms_[row]);
    }
    double spread = std::max(most / least, 1.0); // of the rows' gradients at equal margins
    if (const double* weights = loss.targets.weights) {
        const auto [lightest, heaviest] = std::ranges::minmax(std::span(weights, rows.count));
        spread *= heaviest / lightest;
    }
    cutoff_ = negligible_lead + std::log(double(rows.count) * spread);
}

void Screen::aim(std::size_t pivot, std::size_t last_counted) {
    const Rows& rows = model_.rows;
    const double* predictor = model_.predictor();
    inverse_norm_ = 0;
    if (4 * last_counted < 3 * rows.count) { // else the bound costs more than it saves
        follow(predictor);
    }
    const double margin = rows.margin(pivot, predictor);
    loss_.shift(&margin, 1, &threshold_);
    threshold_ += cutoff_;
}

void Screen::follow(const double* predictor) {
    const std::size_t size = direction_.size();
    const double square = dot(predictor, predictor, size);
    if (!(square > 1e-200 && square < 1e200)) {
        return;
    }
    inverse_norm_ = 1 / std::sqrt(square);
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

// Lists the rows whose margins may be within the threshold, and returns how many.
std::size_t Screen::list_doubtful(std::size_t first, std::size_t end) {
    const V level(threshold_ * inverse_norm_), travelled(travelled_);
    const double *norms = norms_.data(), *credit = credit_.data();
    std::size_t *rows = doubtful_.data() + first, count = 0;
    for (std::size_t i = first; i < end; i += V::size) {
        const V bound = fnma(load(norms + i), travelled, load(credit + i));
        for (auto mask = (~(bound > level)).mask(); mask != 0; mask &= mask - 1) {
            const std::size_t row = i + static_cast<std::size_t>(std::countr_zero(mask));
            rows[count] = row;
            count += row < end ? 1 : 0;
        }
    }
    for (std::size_t i = count; i % Rows::group != 0; ++i) {
        rows[i] = rows[count - 1];
    }
    return count;
}

Screen::Reader::Reader(Screen& screen, const std::size_t* all, std::size_t first, std::size_t end)
    : screen_(screen), rows_(all + first), count_(end - first) {
    if (screen.inverse_norm_ > 0) {
        rows_ = screen.doubtful_.data() + first;
        count_ = screen.list_doubtful(first, end);
    }
}

bool Screen::Reader::fill(Tile& tile) {
    const Rows& data = screen_.model_.rows;
    const double* predictor = screen_.model_.predictor();
    const double threshold = screen_.threshold_, inverse_norm = screen_.inverse_norm_;
    const std::size_t full = screen_.model_.sizes.tile, count = count_;
    std::size_t held = held_ - given_, done = done_;
    for (std::size_t i = 0; i < held; ++i) {
        counted_[i] = counted_[given_ + i];
        margins_[i] = margins_[given_ + i];
    }
    for (; done < count && held < full; done += Rows::group) {
        const std::size_t *rows = rows_ + done, size = std::min(Rows::group, count - done);
        double* margins = margins_ + held;
        data.margins(rows, predictor, margins);
        for (std::size_t i = 0; i < size && inverse_norm > 0; ++i) {
            screen_.credit_[rows[i]] =
                margins[i] * inverse_norm + screen_.norms_[rows[i]] * screen_.travelled_;
        }
        if (size == Rows::group && none_above(margins, threshold)) {
            std::memcpy(counted_ + held, rows, Rows::group * sizeof(std::size_t));
            held += Rows::group;
            continue;
        }
        for (std::size_t i = 0; i < size; ++i) {
            const double margin = margins[i];
            counted_[held] = rows[i];
            margins_[held] = margin;
            held += margin > threshold ? 0 : 1; // NaN counts, and so reaches the loss
        }
    }
    done_ = done;
    held_ = held;
    tile.examples = counted_;
    tile.values = margins_;
    tile.size = given_ = std::min(held, full);
    return held > 0;
}

} // namespace ibfast
