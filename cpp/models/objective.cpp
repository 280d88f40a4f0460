#include "models/objective.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "models/dense.hpp"
#include "runtime/parallel.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t most_tile_rows = 64, most_stripes = 32;
// In values: a tile fits the L1 cache, and a stripe is worth a thread of its own.
constexpr std::size_t tile_values = 3200, stripe_values = 25000;

} // namespace

// Rows that count, waiting to be weighed and added up together.
struct Objective::Tile {
    std::size_t size = 0;
    std::size_t rows[most_tile_rows];
    alignas(cache_line) double margins[most_tile_rows];
};

Objective::Objective(Map& map, const Rows& rows, const Loss& loss, std::size_t threads)
    : map_(map), rows_(rows), loss_(loss), screen_(rows),
      cutoff_(38 + std::log(static_cast<double>(rows.count) * screen_.spread())), threads_(threads),
      tile_rows_(std::clamp<std::size_t>(tile_values / rows.pitch / 4 * 4, 4, most_tile_rows)),
      last_read_(rows.count) {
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

Point Objective::new_point() const {
    return {Buffer<double>(map_.weight_count), Buffer<double>(map_.weight_count),
            Buffer<double>(rows_.pitch), Buffer<double>(rows_.pitch)};
}

void Objective::evaluate(Point& point) {
    double* predictor = point.predictor.data();
    map_.predict(point.weights.data(), predictor);
    screen_.move_to(predictor);

    const std::size_t pivots[4] = {point.pivot, point.pivot, point.pivot, point.pivot};
    double margins[4];
    rows_.four_margins(pivots, predictor, margins);
    const double threshold = loss_.shift(margins[0]) + cutoff_;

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

void Objective::scan(Stripe& stripe, const double* predictor, double threshold) {
    std::size_t* doubtful = stripe.doubtful.data();
    const std::size_t count = screen_.doubtful(stripe.first, stripe.end, threshold, doubtful);
    std::fill_n(doubtful + count, 3, count > 0 ? doubtful[count - 1] : 0);
    stripe.read = count;
    stripe.counts = false;
    stripe.margin = infinity;
    Tile tile;
    for (std::size_t i = 0; i < count; i += 4) {
        double margins[4];
        rows_.four_margins(doubtful + i, predictor, margins);
        for (std::size_t j = 0; j < std::min<std::size_t>(4, count - i); ++j) {
            screen_.observe(doubtful[i + j], margins[j]);
            tile.rows[tile.size] = doubtful[i + j];
            tile.margins[tile.size] = margins[j];
            tile.size += margins[j] > threshold ? 0 : 1; // NaN counts, and so reaches the loss
            if (tile.size == tile_rows_) {
                add(stripe, tile);
            }
        }
    }
    if (tile.size > 0) {
        add(stripe, tile);
    }
}

void Objective::add(Stripe& stripe, Tile& tile) const {
    const std::size_t size = std::exchange(tile.size, 0);
    const double* least = std::min_element(tile.margins, tile.margins + size);
    if (*least < stripe.margin) {
        stripe.margin = *least;
        stripe.tightest = tile.rows[least - tile.margins];
    }
    const double shift = loss_.shift(stripe.margin);
    const double keep = !stripe.counts          ? 0
                        : shift == stripe.shift ? 1
                                                : std::exp(shift - stripe.shift);
    std::fill(tile.margins + size, tile.margins + ceil_div(size, 8) * 8, infinity);
    stripe.loss = (stripe.counts ? keep * stripe.loss : 0) + loss_.weigh(tile.margins, size, shift);
    rows_.combine(tile.rows, tile.margins, size, keep, stripe.pull.data());
    stripe.shift = shift;
    stripe.counts = true;
}

void Objective::merge(Point& point) {
    const Stripe& tightest = *std::ranges::min_element(stripes_, {}, &Stripe::margin);
    point.margin = tightest.margin;
    point.tightest = tightest.tightest;

    const double shift = loss_.shift(point.margin);
    double factors[most_stripes], loss = 0;
    last_read_ = 0;
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
        const Stripe& stripe = stripes_[i];
        last_read_ += stripe.read;
        if (stripe.counts) {
            factors[i] = stripe.shift == shift ? 1 : std::exp(shift - stripe.shift);
            loss += factors[i] * stripe.loss;
        }
    }
    rows_read_ += last_read_;
    point.log_loss = std::log(loss) - shift;

    double* gradient = point.predictor_gradient.data();
    bool started = false;
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
        if (!stripes_[i].counts) {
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
