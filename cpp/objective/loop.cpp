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
// A sum of more numbers than this leaves the cache. Merging it then takes as long as a few
// examples, so a stripe needs this many times its size in work, and all get at most a gigabyte.
constexpr std::size_t cached_sum = 16384, work_for_each_sum = 512, most_summed = 1 << 27;
constexpr std::size_t work_for_two_sums = 16; // below this, not even a second thread repays its own

// How far below zero rounding may take a user's loss, for each example.
constexpr double rounding_below_zero = 1e-12;
// A stripe keeps its shift until a margin falls this far below it, since a change costs a pass over
// its sum. Terms stay below exp(8).
constexpr double shift_lag = 8;
// Slopes are divided by a loss within this factor of 1, which keeps them in range as floats.
constexpr double moderate_loss = 1e8;

std::size_t tile_size(const Model& model, const Loss& loss, std::size_t capacity) {
    const std::size_t all = ceil_div(capacity, Tile::padding) * Tile::padding;
    const bool whole = model.sizes.tile == Model::Sizes::whole_batch || loss.whole_batch();
    return whole ? all : std::min(all, model.sizes.tile);
}

// It does not depend on the threads, since it decides the order of the additions.
std::size_t stripe_count(const Model::Sizes& sizes, std::size_t capacity, std::size_t tile) {
    const std::size_t work = capacity * sizes.work;
    std::size_t most = sizes.runs > 1 ? 1 : most_stripes;
    if (most > 1 && sizes.sum > cached_sum) {
        most = std::clamp<std::size_t>(
            ceil_div(std::min(work / work_for_each_sum, most_summed), sizes.sum),
            work < work_for_two_sums * sizes.sum ? 1 : 2, most);
    }
    return std::clamp<std::size_t>(std::min(work / stripe_work, ceil_div(capacity, tile)), 1, most);
}

// Lane by lane, of every `step`-th value. They are padded with infinity. NaN is passed over.
V smallest(const double* values, std::size_t size, std::size_t step) {
    V least(HUGE_VAL);
    for (std::size_t i = 0; i < size; i += step) {
        least = select(load(values + i) < least, load(values + i), least);
    }
    return least;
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

// Multiplies each run's part of the values by its factor.
IBFAST_INLINE void scale_runs(const Each<double>& factors, std::size_t runs, double* values,
                              std::size_t size) {
    if (runs == 1 && factors[0] != 1) {
        scale(factors[0], values, values, size);
    }
    for (std::size_t first = 0; runs > 1 && first < runs; first += V::size) {
        const V factor = load(&factors[first]);
        for (std::size_t i = all(factor == 1.0) ? size : first; i < size; i += runs) {
            store(values + i, factor * load(values + i));
        }
    }
}

} // namespace

Loop::Loop(Model& model, const Loss& loss, std::size_t capacity, std::size_t threads)
    : model_(model), loss_(loss), runs_(model.sizes.runs), tile_(tile_size(model, loss, capacity)),
      room_(tile_ * (loss.targets.room() + model.sizes.outputs + model.sizes.scratch)),
      stripes_(stripe_count(model.sizes, capacity, tile_)), last_read_(capacity),
      last_counted_(capacity) {
    const std::size_t count = stripes_.size(), groups = ceil_div(capacity, Tile::padding);
    for (std::size_t i = 0; i < count; ++i) {
        stripes_[i].first = groups * i / count * Tile::padding;
        stripes_[i].end = groups * (i + 1) / count * Tile::padding;
    }
    rooms_.resize(std::clamp<std::size_t>(threads, 1, count));
}

double Loop::footprint() const {
    return double(stripes_.size()) * double(model_.sizes.sum) +
           double(rooms_.size()) * double(room_);
}

// On small data a whole step takes under a microsecond, so these parts are inlined.

// Lowers the stripe's smallest margins to the tile's, and its shifts where they have to follow.
IBFAST_INLINE void Loop::follow_margins(Stripe& stripe, const Tile& tile, const double* margins,
                                        const Pass& pass) const {
    if (runs_ == 1) {
        if (const double least = reduce_min(smallest(margins, tile.size, V::size));
            least < stripe.margin[0]) {
            stripe.margin[0] = least;
            stripe.tightest = tile.examples[position(margins, least)];
        }
    }
    for (std::size_t i = 0; runs_ > 1 && i < runs_; i += V::size) {
        const V least = smallest(margins + i, tile.size - i, runs_);
        store(&stripe.margin[i], min(least, load(&stripe.margin[i])));
    }
    if (stripe.counted == 0) {
        loss_.shift(stripe.margin.data(), runs_, stripe.shift.data());
        return;
    }
    Each<double> wanted, keep;
    loss_.shift(stripe.margin.data(), runs_, wanted.data());
    for (std::size_t r = 0; r < runs_; ++r) {
        const double held = stripe.shift[r];
        const bool stays = wanted[r] > held - shift_lag && (wanted[r] > 0) == (held > 0);
        stripe.shift[r] = stays ? held : wanted[r];
        keep[r] = rescaling(held, stripe.shift[r]);
        stripe.loss[r] *= keep[r];
    }
    if (pass.total) {
        scale_runs(keep, runs_, stripe.sum, model_.sizes.sum);
    }
}

// For a batch that is one tile, this spares dividing the whole gradient by the loss.
IBFAST_INLINE void Loop::divide_slopes(Stripe& stripe, const Tile& tile) const {
    Each<double> factors;
    for (std::size_t r = 0; r < runs_; ++r) {
        const double loss = stripe.loss[r];
        stripe.divided[r] = loss < moderate_loss && loss > 1 / moderate_loss ? loss : 1;
        factors[r] = 1 / stripe.divided[r];
    }
    for (std::size_t k = 0; k < model_.sizes.outputs; ++k) {
        scale_runs(factors, runs_, tile.values + k * tile.pitch, tile.size);
    }
}

// Adds a tile, whose outputs are known, to the stripe's sums.
IBFAST_INLINE void Loop::add(Stripe& stripe, const Tile& tile, double* room,
                             const Pass& pass) const {
    const Answers answers = loss_.targets.read(tile, pass.choice.draws, pass.logarithmic, room);
    if (pass.logarithmic) {
        follow_margins(stripe, tile, answers.margins, pass);
    }
    loss_.weigh(tile, answers, stripe.shift.data(), pass.valued, stripe.loss.data());
    if (pass.total) {
        if (pass.logarithmic && tile.size == pass.choice.batch.size() &&
            model_.sizes.sum > tile.size * model_.sizes.outputs) {
            divide_slopes(stripe, tile);
        }
        model_.accumulate(tile, stripe.counted > 0, stripe.sum);
    }
    stripe.counted += tile.size;
}

IBFAST_INLINE void Loop::scan(Stripe& stripe, Buffer<double>& room, const Pass& pass) const {
    const bool leads = &stripe == stripes_.data();
    room.fit(room_);
    stripe.own_sum.fit(pass.total && !leads ? model_.sizes.sum : 0);
    stripe.sum = leads ? pass.total : stripe.own_sum.data();
    stripe.counted = 0;
    for (std::size_t r = 0; r < runs_; r += V::size) {
        store(&stripe.loss[r], V(0));
        store(&stripe.shift[r], V(0));
        store(&stripe.margin[r], V(HUGE_VAL));
        store(&stripe.divided[r], V(1));
    }
    const std::size_t end = std::min(stripe.end, pass.choice.batch.size());
    double* values = room.data() + loss_.targets.room() * tile_;
    Tile tile{nullptr, 0, values, tile_, values + model_.sizes.outputs * tile_, runs_};
    if (pass.choice.screen) {
        Screen::Reader reader(*pass.choice.screen, pass.choice.batch.data(), stripe.first, end);
        while (reader.next(tile)) {
            add(stripe, tile, room.data(), pass);
        }
        stripe.read = reader.rows_read();
        return;
    }
    for (tile.first = stripe.first; tile.first < end; tile.first += tile_) {
        tile.examples = pass.choice.batch.data() + tile.first;
        tile.size = std::min(tile_, end - tile.first);
        model_.forward(tile);
        add(stripe, tile, room.data(), pass);
    }
    stripe.read = stripe.counted;
}

void Loop::scan_stripes(const Pass& pass) {
    // Reversing the order each time starts with the examples that are still in cache.
    backward_ = !backward_;
    const auto work = [&](Tasks& tasks) {
        while (const auto task = tasks.next(backward_)) {
            scan(used_[*task], rooms_[tasks.seat], pass);
        }
    };
    const std::size_t useful = last_read_ * model_.sizes.work / stripe_work;
    run_tasks(used_.size(), std::min(rooms_.size(), useful), std::cref(work));
}

// Adds the other stripes to the first. There are several only for a single run.
void Loop::merge(double* total) {
    Stripe& all = used_.front();
    const Stripe& least =
        *std::ranges::min_element(used_, {}, [](const Stripe& one) { return one.margin[0]; });
    const double shift = least.shift[0], own = all.counted > 0 ? rescaling(all.shift[0], shift) : 0;
    const std::size_t size = total ? model_.sizes.sum : 0;
    if (own != 1) {
        own == 0 ? void(std::fill_n(total, size, 0)) : scale(own, total, total, size);
    }
    all.loss[0] *= own;
    for (const Stripe& stripe : used_.subspan(1)) {
        all.read += stripe.read;
        all.counted += stripe.counted;
        if (stripe.counted > 0) {
            const double factor = rescaling(stripe.shift[0], shift);
            all.loss[0] += factor * stripe.loss[0];
            add_scaled(total, factor, stripe.sum, total, size);
        }
    }
    all.shift[0] = shift;
    all.margin[0] = least.margin[0];
    all.tightest = least.tightest;
}

IBFAST_INLINE void Loop::run(const double* weights, const Choice& choice, bool valued,
                             bool logarithmic, double* gradient) {
    const Model::Sizes& sizes = model_.sizes;
    choice.singles ? model_.prepare_single(weights, choice.singles) : model_.prepare(weights);
    if (choice.screen) {
        choice.screen->aim(choice.pivot, last_counted_);
    }
    const bool direct = !gradient || sizes.sum_is_gradient;
    total_.fit(direct ? 0 : sizes.sum);
    const Pass pass{choice, valued, logarithmic, direct ? gradient : total_.data()};

    std::size_t count = 1;
    while (count < stripes_.size() && stripes_[count].first < choice.batch.size()) {
        ++count;
    }
    used_ = {stripes_.data(), count};
    Stripe& all = stripes_.front();
    if (count == 1) {
        scan(all, rooms_.front(), pass);
    } else {
        scan_stripes(pass);
        merge(pass.total);
    }
    last_read_ = all.read;
    last_counted_ = all.counted;

    for (std::size_t r = 0; logarithmic && r < runs_; ++r) {
        if (all.loss[r] < -rounding_below_zero * double(choice.batch.size())) {
            throw std::domain_error("the summed loss is negative; training follows its logarithm, "
                                    "so add a constant that keeps it at zero or above");
        }
        all.loss[r] = std::max(all.loss[r], least_loss);
        all.divided[r] /= all.loss[r];
    }
    if (gradient) {
        scale_runs(all.divided, runs_, pass.total, sizes.sum);
    }
    if (!direct) {
        model_.finish(weights, pass.total, gradient);
    }
}

const Tally& Loop::sum(const double* weights, Batch batch, bool valued, double* gradient) {
    run(weights, {batch}, valued, false, gradient);
    return stripes_.front();
}

const Tally& Loop::log_sum(const double* weights, const Choice& choice, double* gradient) {
    run(weights, choice, true, true, gradient);
    return stripes_.front();
}

} // namespace ibfast
