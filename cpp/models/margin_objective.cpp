#include "models/margin_objective.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "models/dense.hpp"
#include "runtime/parallel.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t most_tile_rows = 64, most_stripes = 32;
// In values: a tile fits the L2 cache, and a stripe is worth a thread of its own.
constexpr std::size_t tile_values = 32000, stripe_values = 25000;

using V = Vec<double>;

bool none_above(const double* group, double threshold) {
    auto above = load(group) > threshold;
    for (std::size_t i = V::size; i < Rows::group; i += V::size) {
        above = above || load(group + i) > threshold;
    }
    return none(above);
}

// `values` is padded with infinity. NaN is passed over.
double smallest(const double* values, std::size_t size) {
    V least(infinity);
    for (std::size_t i = 0; i < size; i += V::size) {
        least = select(load(values + i) < least, load(values + i), least);
    }
    return reduce_min(least);
}

// `value` must be there.
std::size_t position(const double* values, double value) {
    for (std::size_t i = 0;; i += V::size) {
        if (const auto mask = (load(values + i) == value).mask()) {
            return i + static_cast<std::size_t>(std::countr_zero(mask));
        }
    }
}

} // namespace

// Rows that count, waiting to be weighed and added up together.
struct MarginObjective::Tile {
    std::size_t size = 0;
    std::size_t rows[most_tile_rows + Rows::group];
    alignas(cache_line) double margins[most_tile_rows + Rows::group];
};

MarginObjective::MarginObjective(Map& map, const Rows& rows, const Loss& loss, std::size_t threads)
    : map_(map), rows_(rows), loss_(loss), screen_(rows),
      cutoff_(38 + std::log(static_cast<double>(rows.count) * screen_.spread())), threads_(threads),
      tile_rows_(std::clamp<std::size_t>(tile_values / rows.pitch / 8 * 8, 8, most_tile_rows)),
      all_rows_(rows.count + Rows::group), last_read_(rows.count), last_counted_(rows.count) {
    for (std::size_t i = 0; i < all_rows_.size(); ++i) {
        all_rows_[i] = std::min(i, rows.count - 1);
    }
    const std::size_t groups = ceil_div(rows.count, Rows::padding);
    const std::size_t count = std::clamp<std::size_t>(rows.count * rows.pitch / stripe_values, 1,
                                                      std::min(groups, most_stripes));
    stripes_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
        Stripe& stripe = stripes_[i];
        stripe.first = groups * i / count * Rows::padding;
        stripe.end = std::min(groups * (i + 1) / count * Rows::padding, rows.count);
        stripe.doubtful.resize(stripe.end - stripe.first + Rows::padding);
        stripe.pull = Buffer<double>(rows.pitch);
    }
}

void MarginObjective::evaluate(Point& point) {
    double* predictor = point.predictor.data();
    map_.predict(point.weights.data(), predictor);
    // The screen costs more than it saves while most rows count.
    screening_ = 4 * last_counted_ < 3 * rows_.count;
    if (screening_) {
        screen_.move_to(predictor);
    }
    const double threshold = loss_.shift(dot(rows_[point.pivot], predictor, rows_.pitch)) + cutoff_;

    if (stripes_.size() == 1) {
        scan(stripes_.front(), predictor, threshold);
    } else {
        // Turning round each time starts on the rows that are still in cache.
        backward_ = !backward_;
        const auto work = [&](Tasks& tasks) {
            while (const auto task = tasks.next(backward_)) {
                scan(stripes_[*task], predictor, threshold);
            }
        };
        const std::size_t useful = last_read_ * rows_.pitch / stripe_values;
        run_tasks(stripes_.size(), std::min(threads_, useful), std::cref(work));
    }
    merge(point);
    map_.pull_back(point.weights.data(), point.predictor_gradient.data(), point.gradient.data());
}

void MarginObjective::scan(Stripe& stripe, const double* predictor, double threshold) {
    const std::size_t* rows = all_rows_.data() + stripe.first;
    std::size_t count = stripe.end - stripe.first;
    if (screening_) {
        std::size_t* doubtful = stripe.doubtful.data();
        count = screen_.doubtful(stripe.first, stripe.end, threshold, doubtful);
        std::fill_n(doubtful + count, Rows::group - 1, count > 0 ? doubtful[count - 1] : 0);
        rows = doubtful;
    }
    stripe.read = count;
    stripe.counted = 0;
    stripe.margin = infinity;
    Tile tile;
    for (std::size_t i = 0; i < count; i += Rows::group) {
        const std::size_t size = std::min(Rows::group, count - i);
        double* margins = tile.margins + tile.size;
        rows_.margins(rows + i, predictor, margins);
        if (screening_) {
            screen_.observe(rows + i, margins, size);
        }
        if (size == Rows::group && none_above(margins, threshold)) {
            std::memcpy(tile.rows + tile.size, rows + i, Rows::group * sizeof(std::size_t));
            tile.size += Rows::group;
        } else {
            for (std::size_t j = 0; j < size; ++j) {
                const double margin = margins[j];
                tile.rows[tile.size] = rows[i + j];
                tile.margins[tile.size] = margin;
                tile.size += margin > threshold ? 0 : 1; // NaN counts, and so reaches the loss
            }
        }
        if (tile.size >= tile_rows_) {
            add(stripe, tile, tile_rows_);
        }
    }
    if (tile.size > 0) {
        std::fill(tile.margins + tile.size, tile.margins + ceil_div(tile.size, 8) * 8, infinity);
        add(stripe, tile, tile.size);
    }
}

// Moves the first `size` rows from the tile to the stripe's sums.
void MarginObjective::add(Stripe& stripe, Tile& tile, std::size_t size) const {
    const double least = smallest(tile.margins, size);
    if (least < stripe.margin) {
        stripe.margin = least;
        stripe.tightest = tile.rows[position(tile.margins, least)];
    }
    const double shift = loss_.shift(stripe.margin);
    const bool first = stripe.counted == 0;
    const double keep = first ? 0 : shift == stripe.shift ? 1 : std::exp(shift - stripe.shift);
    stripe.loss = (first ? 0 : keep * stripe.loss) + loss_.weigh(tile.margins, size, shift);
    rows_.combine(tile.rows, tile.margins, size, keep, stripe.pull.data());
    stripe.shift = shift;
    stripe.counted += size;
    tile.size -= size;
    std::copy_n(tile.rows + size, tile.size, tile.rows);
    std::copy_n(tile.margins + size, tile.size, tile.margins);
}

void MarginObjective::merge(Point& point) {
    const Stripe& tightest = *std::ranges::min_element(stripes_, {}, &Stripe::margin);
    point.margin = tightest.margin;
    point.tightest = tightest.tightest;

    const double shift = loss_.shift(point.margin);
    double factors[most_stripes], loss = 0;
    last_read_ = last_counted_ = 0;
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
        const Stripe& stripe = stripes_[i];
        last_read_ += stripe.read;
        last_counted_ += stripe.counted;
        if (stripe.counted > 0) {
            factors[i] = stripe.shift == shift ? 1 : std::exp(shift - stripe.shift);
            loss += factors[i] * stripe.loss;
        }
    }
    point.log_loss = std::log(loss) - shift;

    double* gradient = point.predictor_gradient.data();
    bool started = false;
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
        if (stripes_[i].counted == 0) {
            continue;
        }
        if (std::exchange(started, true)) {
            add_scaled(gradient, -factors[i] / loss, stripes_[i].pull.data(), gradient,
                       rows_.pitch);
        } else {
            scale(-factors[i] / loss, stripes_[i].pull.data(), gradient, rows_.pitch);
        }
    }
}

} // namespace ibfast
