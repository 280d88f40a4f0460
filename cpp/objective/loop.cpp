#include "objective/loop.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "linalg/dense.hpp"
#include "runtime/parallel.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr std::size_t most_stripes = 32;
constexpr std::size_t stripe_work = 25000; // multiplications that are worth a thread

// How far below zero rounding may take a user's loss, for each example.
constexpr double rounding_below_zero = 1e-12;

std::size_t tile_size(const Model& model, const Loss& loss, std::size_t capacity) {
    const bool whole = model.sizes.tile == Model::Sizes::whole_batch || loss.whole_batch();
    return whole ? ceil_div(capacity, Tile::padding) * Tile::padding : model.sizes.tile;
}

// `values` is padded with infinity. NaN is passed over.
double smallest(const double* values, std::size_t size) {
    V least(HUGE_VAL);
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

// What takes sums from one shift to another.
double rescaling(double from, double to) { return from == to ? 1 : std::exp(to - from); }

} // namespace

Loop::Loop(Model& model, const Loss& loss, std::size_t capacity, std::size_t threads)
    : model_(model), loss_(loss), threads_(threads), tile_(tile_size(model, loss, capacity)),
      total_(model.sizes.sum), last_read_(capacity), last_counted_(capacity) {
    const Model::Sizes& sizes = model.sizes;
    // Each stripe has a sum of its own to merge, so it gets at least a tile's worth of examples.
    const std::size_t count = std::clamp<std::size_t>(
        std::min(capacity * sizes.work / stripe_work, ceil_div(capacity, tile_)), 1, most_stripes);
    const std::size_t groups = ceil_div(capacity, Tile::padding);
    stripes_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
        Stripe& stripe = stripes_[i];
        stripe.first = groups * i / count * Tile::padding;
        stripe.end = groups * (i + 1) / count * Tile::padding;
        stripe.sum = Buffer<double>(sizes.sum);
        stripe.room = Buffer<double>(tile_ * (loss.targets.room() + sizes.outputs + sizes.scratch));
    }
}

// On small data a whole step takes under a microsecond, so these parts are inlined.

// Adds a tile, whose outputs are known, to the stripe's sums.
IBFAST_INLINE void Loop::add(Stripe& stripe, const Tile& tile, const Pass& pass) const {
    const Answers answers =
        loss_.targets.read(tile, pass.choice.step, pass.shifted, stripe.room.data());
    double shift = 0;
    if (pass.shifted) {
        if (const double least = smallest(answers.margins, tile.size); least < stripe.margin) {
            stripe.margin = least;
            stripe.tightest = tile.examples[position(answers.margins, least)];
        }
        shift = loss_.shift(stripe.margin);
    }
    const bool first = stripe.counted == 0;
    const double keep = first ? 0 : rescaling(stripe.shift, shift);
    stripe.loss = (first ? 0 : keep * stripe.loss) + loss_.weigh(tile, answers, shift, pass.valued);
    if (pass.differentiated) {
        model_.accumulate(tile, keep, stripe.sum.data());
    }
    stripe.shift = shift;
    stripe.counted += tile.size;
}

IBFAST_INLINE void Loop::scan(Stripe& stripe, const Pass& pass) const {
    const std::size_t end = std::min(stripe.end, pass.choice.batch.size());
    double* values = stripe.room.data() + loss_.targets.room() * tile_;
    Tile tile{nullptr, 0, values, tile_, values + model_.sizes.outputs * tile_};
    stripe.counted = 0;
    stripe.margin = HUGE_VAL;
    if (pass.choice.screen) {
        Screen::Reader reader(*pass.choice.screen, pass.choice.batch.data(), stripe.first, end);
        while (reader.next(tile)) {
            add(stripe, tile, pass);
        }
        stripe.read = reader.rows_read();
        return;
    }
    for (std::size_t first = stripe.first; first < end; first += tile_) {
        tile.examples = pass.choice.batch.data() + first;
        tile.size = std::min(tile_, end - first);
        model_.forward(tile);
        add(stripe, tile, pass);
    }
    stripe.read = stripe.counted;
}

void Loop::scan_stripes(const Pass& pass) {
    // Turning round each time starts on the examples that are still in cache.
    backward_ = !backward_;
    const auto work = [&](Tasks& tasks) {
        while (const auto task = tasks.next(backward_)) {
            scan(used_[*task], pass);
        }
    };
    const std::size_t useful = last_read_ * model_.sizes.work / stripe_work;
    run_tasks(used_.size(), std::min(threads_, useful), std::cref(work));
}

IBFAST_INLINE Tally Loop::run(const Pass& pass) {
    std::size_t count = 1;
    while (count < stripes_.size() && stripes_[count].first < pass.choice.batch.size()) {
        ++count;
    }
    used_ = {stripes_.data(), count};
    count == 1 ? scan(stripes_.front(), pass) : scan_stripes(pass);

    const Stripe& least = *std::ranges::min_element(used_, {}, &Stripe::margin);
    double loss = 0;
    last_read_ = last_counted_ = 0;
    for (const Stripe& stripe : used_) {
        last_read_ += stripe.read;
        last_counted_ += stripe.counted;
        loss += stripe.counted > 0 ? rescaling(stripe.shift, least.shift) * stripe.loss : 0;
    }
    return {loss, least.shift, least.margin, least.tightest};
}

IBFAST_INLINE void Loop::finish(const double* weights, const Tally& tally, double divisor,
                                double* gradient) {
    if (!gradient) {
        return;
    }
    double* total = total_.data();
    bool started = false;
    for (const Stripe& stripe : used_) {
        if (stripe.counted == 0) {
            continue;
        }
        const double factor = rescaling(stripe.shift, tally.shift) / divisor;
        if (std::exchange(started, true)) {
            add_scaled(total, factor, stripe.sum.data(), total, total_.size());
        } else {
            scale(factor, stripe.sum.data(), total, total_.size());
        }
    }
    model_.finish(weights, total, gradient);
}

double Loop::sum(const double* weights, Batch batch, bool valued, double* gradient) {
    model_.prepare(weights);
    const Choice choice{batch};
    const Tally tally = run({choice, valued, false, gradient != nullptr});
    finish(weights, tally, 1, gradient);
    return tally.loss;
}

Tally Loop::log_sum(const double* weights, const Choice& choice, double* gradient) {
    model_.prepare(weights);
    if (choice.screen) {
        choice.screen->aim(choice.pivot, last_counted_);
    }
    Tally tally = run({choice, true, true, gradient != nullptr});
    if (tally.loss < -rounding_below_zero * double(choice.batch.size())) {
        throw std::domain_error("the summed loss is negative; training follows its logarithm, so "
                                "add a constant that keeps it at zero or above");
    }
    tally.loss = std::max(tally.loss, least_loss);
    finish(weights, tally, tally.loss, gradient);
    return tally;
}

} // namespace ibfast
