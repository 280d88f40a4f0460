#include "conv/plan.hpp"

#include <cstdlib>

#include "runtime/recent.hpp"

namespace ibfast::conv {
namespace {

// The blocks of x, if `of_signal`, or else of y. Each block of x comes once for each phase.
Track track_of(const Plan& plan, std::size_t a, bool of_signal) {
    const Geometry& geometry = plan.request.geometry;
    const Axis& axis = geometry.axes[a];
    const Cut& cut = plan.method.cuts[a];
    const Index phases = of_signal ? cut.phases : 1;
    Track track = of_signal ? Track{axis.signal, cut.grid, phases, 1}
                            : Track{axis.output, cut.grid, 1, axis.stride / cut.phases};
    if (cut.step == 0) {
        track.add_block(0, cut.grid, 0);
        return track;
    }
    const Lags lags = lags_of(axis, geometry.circular);
    const bool has_halo = of_signal != (plan.request.pass == Pass::backward);
    const Index lead = of_signal ? floor_div(lags.low, phases) : -floor_div(lags.high, cut.phases);
    const Index period = !geometry.circular ? 0 : axis.signal / (of_signal ? 1 : cut.phases);
    for (Index first = 0; first < cut.owned; first += cut.step) {
        const Index count = std::min(cut.step, cut.owned - first);
        for (Index phase = 0; phase < phases; ++phase) {
            if (has_halo) {
                track.add_block((first + lead) * phases + phase, count + cut.halo, period);
            } else {
                track.add_block(first * phases + phase, count, 0);
            }
        }
    }
    return track;
}

Track filter_track(const Plan& plan, std::size_t a) {
    const Geometry& geometry = plan.request.geometry;
    const Axis& axis = geometry.axes[a];
    const Cut& cut = plan.method.cuts[a];
    const Lags lags = lags_of(axis, geometry.circular);
    // A halo shifts x against y, and the filter makes up for that.
    const Index shift = cut.step == 0                         ? 0
                        : plan.request.pass == Pass::backward ? lags.high
                                                              : lags.low;
    const Index sign = plan.reversed ? -1 : 1,
                move = geometry.flipped ? -axis.dilation : axis.dilation;
    const auto steps_within = [](Index value, Index step, Index low, Index high) {
        return (step > 0 ? high - value : value - low) / std::abs(step) + 1;
    };
    Track track{axis.taps, cut.grid, 1, sign * move};
    for (Index tap = 0; tap < axis.taps;) {
        const Index lag = plan.lag(a, tap), cell = modulo(sign * (lag - shift), cut.grid);
        Index length = 1;
        if (lags.low <= lag && lag <= lags.high) {
            length = std::min({axis.taps - tap, steps_within(lag, move, lags.low, lags.high),
                               steps_within(cell, sign * move, 0, cut.grid - 1)});
            track.runs.push_back({tap, cell, length});
        }
        tap += length;
    }
    track.starts.push_back(track.runs.size());
    return track;
}

// Fills in the slots of an array that lies on the grid one to one.
void find_slots(Placement& placement, std::span<const std::uint32_t> of_grid) {
    constexpr std::uint32_t missing = UINT32_MAX;
    if (!of_grid.empty() && !placement.wraps && placement.count({}) == placement.size) {
        placement.slots.assign(placement.size, missing);
        placement.store({}, of_grid.data(), placement.slots.data());
        if (std::ranges::count(placement.slots, missing) > 0) {
            placement.slots.clear();
        }
    }
}

template <class T> std::shared_ptr<const Plan> make_plan(Request request) {
    Geometry& geometry = request.geometry;
    for (Axis& axis : geometry.axes) {
        // These steps are never taken, and would only cost phases or overflow.
        axis.stride = axis.output > 1 ? axis.stride : 1;
        axis.dilation = axis.taps > 1 ? axis.dilation : 1;
    }
    auto& axes = geometry.axes; // the trivial ones go first
    std::fill(std::remove(axes.rbegin(), axes.rend(), Axis{}), axes.rend(), Axis{});
    const auto plan = std::make_shared<Plan>();
    plan->request = request;
    plan->method = choose_method<T>(request);
    // A flipped filter then needs no reversal, and a complex one no conjugation.
    plan->reversed = geometry.flipped || geometry.complex;
    const Index parts = geometry.complex ? 2 : 1;
    const auto place = [&](auto track) { return Placement({track(0), track(1), track(2)}, parts); };
    plan->signal = place([&](std::size_t a) { return track_of(*plan, a, true); });
    plan->output = place([&](std::size_t a) { return track_of(*plan, a, false); });
    for (std::size_t a = 0; a < 3; ++a) {
        plan->counts[a] = plan->method.cuts[a].blocks();
        plan->blocks *= plan->counts[a];
    }
    Placement& filter = plan->filter;
    if (plan->method.layout || plan->method.by_residues) {
        filter = place([&](std::size_t a) { return filter_track(*plan, a); });
        filter.clipped = filter.count({}) < filter.size;
        filter.wraps = geometry.circular && std::ranges::any_of(geometry.axes, [](Axis axis) {
                           return (axis.taps - 1) * axis.dilation >= axis.signal;
                       });
    }
    if (const auto& layout = plan->method.layout) {
        const auto transform = fft::plan<T>(*layout);
        find_slots(filter, transform->slots());
        if (plan->blocks == 1) {
            find_slots(plan->signal, transform->slots());
            find_slots(plan->output, transform->slots());
        }
    }
    return plan;
}

} // namespace

Index Plan::lag(std::size_t axis, Index tap) const {
    const Geometry& geometry = request.geometry;
    const Axis& own = geometry.axes[axis];
    const Index ahead = (geometry.flipped ? own.taps - 1 - tap : tap) * own.dilation;
    return (geometry.circular ? ahead % own.signal : ahead) - own.origin;
}

template <class T> std::shared_ptr<const Plan> plan_for(const Request& request) {
    thread_local Recent<Request, std::shared_ptr<const Plan>> cache(64, std::size_t{64} << 20);
    // The lists of runs take well under a byte for each sample.
    const std::size_t bytes = request.geometry.size(&Axis::signal);
    return cache.get(request, bytes, [&] { return make_plan<T>(request); });
}
template std::shared_ptr<const Plan> plan_for<float>(const Request&);
template std::shared_ptr<const Plan> plan_for<double>(const Request&);

} // namespace ibfast::conv
