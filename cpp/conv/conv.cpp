#include "conv/conv.hpp"

#include <functional>

#include "conv/channels.hpp"
#include "conv/direct_kernel.hpp"
#include "conv/fft_kernel.hpp"
#include "conv/residue_kernel.hpp"
#include "runtime/parallel.hpp"

namespace ibfast {
namespace conv {
namespace {

// Cuts a job into tasks, each one tile of filters with one chunk of their items. An item is one
// block of one member. The cuts depend on the job alone.
template <class T> class Schedule {
  public:
    Schedule(const Convolution& job, const Plan& plan)
        : job_(job), plan_(plan), filters_(job.pairing.filters.size()),
          items_(job.pairing.members.size() * plan.blocks), bank_(job.geometry.bank_size()),
          filter_step_(plan.method.lanes_across_filters ? plan.method.tile : 1),
          item_step_(plan.method.tile / filter_step_),
          filter_tiles_(ceil_div(filters_, filter_step_)),
          item_tiles_(ceil_div(items_, item_step_)) {
        const double per_tile = plan.method.cycles / double(filter_tiles_ * item_tiles_);
        auto least = static_cast<std::size_t>(task_cycles / per_tile) + 1;
        std::size_t most = ceil_div(64, filter_tiles_);
        if (plan.request.pass == Pass::backward) {
            // Each chunk pays for one more gradient of the filters, in time and in memory.
            least = std::max(least, std::clamp<std::size_t>(item_tiles_ / 2, 1, 16));
            const std::size_t data =
                job.pairing.members.size() * job.geometry.inputs * plan.signal.size;
            most = std::min(most, data / bank_ + 1);
        }
        // Only `ResidueFft` prefetches in steps small enough to pay for data in the L3 cache.
        const std::size_t bytes = filters_ * job.pairing.members.size() * job.geometry.inputs *
                                  plan.signal.size * sizeof(T);
        prefetching_ = bytes >> (plan.method.by_residues ? 19 : 21) > 0;
        chunks_ = std::clamp<std::size_t>(item_tiles_ / least, 1, most);
    }

    void forward(const T* x, const T* w, T* y, std::size_t threads) const {
        const auto body = [&](auto& kernel, Start start, Start next) {
            const Tile<T> results = examples(y, false, start);
            Prefetcher soon;
            if (prefetching_) {
                expect(soon, plan_.output, results);
                expect(soon, plan_.signal, examples(x, true, next));
            }
            kernel.forward(examples(x, true, start), results, soon);
        };
        run(w, threads, body,
            [](auto& /*kernel*/, std::size_t /*filter*/, std::size_t /*chunk*/) {});
    }

    void backward(const T* x, const T* w, const T* grad, T* grad_x, T* grad_w,
                  std::size_t threads) const {
        const std::size_t size = filters_ * bank_;
        const auto later_chunks = std::make_unique_for_overwrite<T[]>((chunks_ - 1) * size);
        const auto body = [&](auto& kernel, Start start, Start next) {
            const Tile<T> results = grad_x ? examples(grad_x, true, start, true) : Tile<T>{};
            Prefetcher soon;
            if (prefetching_) {
                expect(soon, plan_.signal, results);
                expect(soon, plan_.signal, examples(x, true, next));
                expect(soon, plan_.output, examples(grad, false, next));
            }
            kernel.backward(examples(x, true, start), examples(grad, false, start), results, soon);
        };
        run(w, threads, body, [&](auto& kernel, std::size_t filter, std::size_t chunk) {
            T* sums = chunk == 0 ? grad_w : later_chunks.get() + (chunk - 1) * size;
            kernel.take_filter_gradients(banks(sums, filter));
        });
        for (std::size_t chunk = 1; chunk < chunks_; ++chunk) {
            const T* terms = later_chunks.get() + (chunk - 1) * size;
            std::transform(grad_w, grad_w + size, terms, grad_w, std::plus<>());
        }
    }

  private:
    struct Start { // of a tile
        std::size_t filter, item;
    };

    template <class Value>
    void expect(Prefetcher& soon, const Placement& placement, const Tile<Value>& tile) const {
        const std::size_t channels =
            &placement == &plan_.signal ? job_.geometry.inputs : job_.geometry.outputs;
        for (std::size_t i = 0; i < tile.count; ++i) {
            if (plan_.blocks == 1) {
                soon.add(tile.arrays[i], channels * placement.size);
            } else if (const Index start = placement.contiguous_from(tile.blocks[i]); start >= 0) {
                soon.add(tile.arrays[i] + start, placement.count(tile.blocks[i]));
            }
        }
    }

    // For each task: puts its filters in a kernel, calls body(kernel, a tile, the likely next tile)
    // for each tile, and then finish(kernel, filter, chunk).
    template <class Body, class Finish>
    void run(const T* w, std::size_t threads, Body body, Finish finish) const {
        const auto work = [&](auto&& kernel, Tasks& tasks) {
            std::optional<std::size_t> loaded;
            while (const auto task = tasks.next()) {
                const std::size_t filter = *task / chunks_ * filter_step_, chunk = *task % chunks_;
                if (std::exchange(loaded, filter) != filter) {
                    kernel.set_filters(banks(w, filter));
                }
                const std::size_t end = item_tiles_ * (chunk + 1) / chunks_;
                for (std::size_t tile = item_tiles_ * chunk / chunks_; tile < end; ++tile) {
                    const bool last = tile + 1 == item_tiles_;
                    const Start next{
                        last && filter + filter_step_ < filters_ ? filter + filter_step_ : filter,
                        last ? 0 : (tile + 1) * item_step_};
                    body(kernel, Start{filter, tile * item_step_}, next);
                }
                finish(kernel, filter, chunk);
            }
        };
        const auto transform = plan_.method.layout ? fft::plan<T>(*plan_.method.layout) : nullptr;
        const auto residues =
            plan_.method.by_residues
                ? fft::ResidueFft<T>::plan(plan_.method.cuts[2].grid, job_.geometry.complex)
                : nullptr;
        const auto each = [&](Tasks& tasks) {
            Scratch scratch;
            if (transform) {
                work(FftKernel<T>(plan_, *transform, job_.scale, scratch), tasks);
            } else if (residues) {
                work(ResidueKernel<T>(plan_, *residues, job_.scale, scratch), tasks);
            } else {
                work(DirectKernel<T>(plan_, job_.scale, scratch), tasks);
            }
        };
        run_tasks(filter_tiles_ * chunks_, useful_threads(plan_.method.cycles, threads),
                  std::cref(each));
    }

    template <class Value> Tile<Value> banks(Value* base, std::size_t first) const {
        Tile<Value> tile;
        for (std::size_t f = first; f < std::min(first + filter_step_, filters_); ++f) {
            tile.add(base + f * bank_);
        }
        return tile;
    }

    // The tile that starts at this filter and item, in an array shaped like x or like y. With
    // `apart`, an x has its own example for each of y's.
    template <class Value>
    Tile<Value> examples(Value* base, bool like_x, Start start, bool apart = false) const {
        const auto [filter, item] = start;
        const auto kind = like_x && !apart ? &Pairing::Offset::signal : &Pairing::Offset::output;
        const std::size_t size = like_x ? job_.geometry.inputs * plan_.signal.size
                                        : job_.geometry.outputs * plan_.output.size;
        const auto* filters = &job_.pairing.filters[filter];
        const std::size_t filter_count = std::min(filter_step_, filters_ - filter);
        const std::size_t item_count = std::min(item_step_, items_ - item);
        Tile<Value> tile;
        if (plan_.blocks == 1 && filter_count == 1) { // short rows come this way, and are many
            const auto* members = &job_.pairing.members[item];
            for (std::size_t i = 0; i < item_count; ++i) {
                tile.arrays[i] = base + (filters->*kind + members[i].*kind) * size;
            }
            std::fill_n(tile.blocks.begin(), item_count, Block{});
            tile.count = item_count;
            return tile;
        }
        const auto* member = &job_.pairing.members[item / plan_.blocks];
        Block block = plan_.block(item % plan_.blocks);
        for (std::size_t i = 0; i < item_count; ++i) {
            for (std::size_t f = 0; f < filter_count; ++f) {
                tile.add(base + (filters[f].*kind + member->*kind) * size, block);
            }
            member += plan_.advance(block) ? 0 : 1;
        }
        return tile;
    }

    const Convolution& job_;
    const Plan& plan_;
    std::size_t filters_, items_, bank_;
    std::size_t filter_step_, item_step_, filter_tiles_, item_tiles_, chunks_;
    bool prefetching_;
};

template <class T> std::shared_ptr<const Plan> plan_of(const Convolution& job, Pass pass) {
    return plan_for<T>(
        {job.geometry, job.pairing.filters.size(), job.pairing.members.size(), pass});
}

bool sums_spectra(const Plan& plan) { return plan.method.layout && plan.request.has_channels(); }

} // namespace
} // namespace conv

bool Geometry::is_valid() const {
    constexpr double largest = 0x1p48; // keeps sums and products of sizes far from overflow
    auto values = static_cast<double>(outputs);
    return std::ranges::all_of(axes, [&](const Axis& axis) {
        const double span = double(axis.output - 1) * double(axis.stride),
                     reach = double(axis.taps - 1) * double(axis.dilation);
        return std::min({axis.signal, axis.taps, axis.output, axis.stride, axis.dilation}) > 0 &&
               axis.origin >= 0 && span + reach + double(axis.origin) < largest &&
               (values *= double(axis.output)) < largest &&
               (!circular || span < double(axis.signal));
    });
}

Pairing layer_pairing(std::size_t batch, std::size_t groups) {
    Pairing pairing{std::vector<Pairing::Offset>(groups), std::vector<Pairing::Offset>(batch)};
    for (std::size_t group = 0; group < groups; ++group) {
        pairing.filters[group] = {group, group};
    }
    for (std::size_t example = 0; example < batch; ++example) {
        pairing.members[example] = {example * groups, example * groups};
    }
    return pairing;
}

template <class T>
void convolve(const Convolution& job, const T* x, const T* w, T* y, std::size_t threads) {
    const auto plan = conv::plan_of<T>(job, conv::Pass::forward);
    if (conv::sums_spectra(*plan)) {
        conv::forward_over_channels(job, *plan, x, w, y, threads);
    } else {
        conv::Schedule<T>(job, *plan).forward(x, w, y, threads);
    }
}

template <class T>
void convolve_backward(const Convolution& job, const T* x, const T* w, const T* grad, T* grad_x,
                       T* grad_w, std::size_t threads) {
    const auto plan = conv::plan_of<T>(job, conv::Pass::backward);
    if (conv::sums_spectra(*plan)) {
        conv::backward_over_channels(job, *plan, x, w, grad, grad_x, grad_w, threads);
    } else {
        conv::Schedule<T>(job, *plan).backward(x, w, grad, grad_x, grad_w, threads);
    }
}

template <class T> double expected_speedup(const Convolution& job) {
    const Geometry& geometry = job.geometry;
    const double products = double(job.pairing.filters.size() * job.pairing.members.size()) *
                            double(geometry.inputs * geometry.size(&Axis::taps)) *
                            double(geometry.outputs * geometry.size(&Axis::output));
    return products / (2 * lanes<T>) / conv::plan_of<T>(job, conv::Pass::forward)->method.cycles;
}

template void convolve(const Convolution&, const float*, const float*, float*, std::size_t);
template void convolve(const Convolution&, const double*, const double*, double*, std::size_t);
template void convolve_backward(const Convolution&, const float*, const float*, const float*,
                                float*, float*, std::size_t);
template void convolve_backward(const Convolution&, const double*, const double*, const double*,
                                double*, double*, std::size_t);
template double expected_speedup<float>(const Convolution&);
template double expected_speedup<double>(const Convolution&);

} // namespace ibfast
