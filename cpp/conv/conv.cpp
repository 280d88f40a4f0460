#include "conv/conv.hpp"

#include <functional>

#include "conv/direct_kernel.hpp"
#include "conv/fft_kernel.hpp"
#include "conv/staging.hpp"
#include "runtime/parallel.hpp"

namespace ibfast {
namespace {

// Cuts a job into tasks, each one tile of filters with one chunk of their members. The cuts depend
// on the job alone.
template <class T> class Schedule {
  public:
    Schedule(const Convolution& job, bool backward)
        : job_(job), backward_(backward), filters_(job.pairing.filters.size()),
          members_(job.pairing.members.size()),
          method_(choose_method<T>(job.signal, wrapped_taps(job), filters_, members_)),
          plan_(method_.layout ? fft::plan<T>(*method_.layout) : nullptr), placements(job, method_),
          tile(plan_ ? plan_->signals_per_tile() : 1),
          filter_step_(method_.lanes_across_filters ? tile : 1), member_step_(tile / filter_step_),
          filter_tiles_(ceil_div(filters_, filter_step_)),
          member_tiles_(ceil_div(members_, member_step_)) {
        // Going backward, each chunk pays for one more inverse transform and a sum.
        const auto worthwhile = static_cast<std::size_t>(task_cycles / method_.cost) + 1;
        const std::size_t least =
            backward ? std::max(worthwhile, std::clamp<std::size_t>(member_tiles_ / 2, 1, 16))
                     : worthwhile;
        chunks_ = std::clamp<std::size_t>(member_tiles_ / least, 1, ceil_div(64, filter_tiles_));
    }

    [[nodiscard]] std::size_t chunks() const { return chunks_; }

    // Calls work(kernel, scratch, tasks) on each thread.
    template <class Work> void run(std::size_t threads, Work work) const {
        const double cycles = 2 * method_.cost * static_cast<double>(filter_tiles_ * member_tiles_);
        threads = useful_threads(cycles, threads);
        const auto each = [&](Tasks& tasks) {
            Scratch scratch;
            if (plan_) {
                FftKernel<T> kernel(*plan_, job_.scale, method_.grid.size(), backward_,
                                    lanes_share_filter(), scratch);
                work(kernel, scratch, tasks);
            } else {
                DirectKernel<T> kernel(method_.grid, wrapped_taps(job_), job_.scale, backward_,
                                       scratch);
                work(kernel, scratch, tasks);
            }
        };
        run_tasks(filter_tiles_ * chunks_, threads, std::cref(each));
    }

    struct Task {
        std::size_t filter, chunk, first_member, last_member;
    };
    [[nodiscard]] Task task(std::size_t index) const {
        const std::size_t chunk = index % chunks_;
        return {index / chunks_ * filter_step_, chunk,
                member_tiles_ * chunk / chunks_ * member_step_,
                member_tiles_ * (chunk + 1) / chunks_ * member_step_};
    }
    [[nodiscard]] std::size_t member_step() const { return member_step_; }

    template <class Value> Tile<Value> filters(Value* base, std::size_t first) const {
        Tile<Value> result{};
        for (std::size_t lane = 0; lane < tile; ++lane) {
            const std::size_t filter = first + (filter_step_ > 1 ? lane : 0);
            result[lane] = filter < filters_ ? base + filter * job_.taps.size() : nullptr;
        }
        return result;
    }

    // The tile of signals, or of outputs, that starts at this filter and member.
    template <class Value>
    Tile<Value> signals(Value* base, std::size_t Pairing::Offset::* kind, std::size_t filter,
                        std::size_t member) const {
        Tile<Value> result{};
        const bool by_filter = filter_step_ > 1;
        const auto *own = &job_.pairing.filters[filter], *other = &job_.pairing.members[member];
        const auto* moving = by_filter ? own : other;
        const std::size_t count = std::min(tile, by_filter ? filters_ - filter : members_ - member);
        const std::size_t size = job_.signal.size();
        base += (by_filter ? other : own)->*kind * size;
        for (std::size_t lane = 0; lane < count; ++lane) {
            result[lane] = base + moving[lane].*kind * size;
        }
        return result;
    }

    // Whether the lanes of a tile hold parts of one filter's gradient.
    [[nodiscard]] bool lanes_share_filter() const { return member_step_ > 1; }

  private:
    const Convolution& job_;
    bool backward_;
    std::size_t filters_, members_;
    Method method_;
    std::shared_ptr<const fft::RealFft<T>> plan_;

  public:
    const Placements placements;
    const std::size_t tile;

  private:
    std::size_t filter_step_, member_step_, filter_tiles_, member_tiles_, chunks_;
};

// For each task that this thread claims: puts its filters in the kernel, calls body(filter, member)
// at the start of each tile, and then finish(task).
template <class T, class Kernel, class Body, class Finish>
void for_each_tile(const Schedule<T>& schedule, Kernel& kernel, Scratch& scratch, Tasks& tasks,
                   const T* w, Body body, Finish finish) {
    Grids<T> filter_grids(schedule.placements.filter, schedule.tile, scratch);
    std::optional<std::size_t> loaded;
    while (const auto index = tasks.next()) {
        const auto task = schedule.task(*index);
        if (loaded != task.filter) {
            kernel.set_filters(stage_inputs(schedule.filters(w, task.filter), filter_grids).data());
            loaded = task.filter;
        }
        for (std::size_t member = task.first_member; member < task.last_member;
             member += schedule.member_step()) {
            body(task.filter, member);
        }
        finish(task);
    }
}

template <class T> void add_to(T* __restrict sum, const T* __restrict term, std::size_t size) {
    std::transform(sum, sum + size, term, sum, std::plus<>());
}

constexpr auto of_signal = &Pairing::Offset::signal, of_output = &Pairing::Offset::output;

} // namespace

template <class T>
void convolve(const Convolution& job, const T* x, const T* w, T* y, std::size_t threads) {
    const Schedule<T> schedule(job, false);
    schedule.run(threads, [&](auto& kernel, Scratch& scratch, Tasks& tasks) {
        Grids<T> x_grids(schedule.placements.signal, schedule.tile, scratch);
        Grids<T> y_grids(schedule.placements.output, schedule.tile, scratch);
        const auto body = [&](std::size_t filter, std::size_t member) {
            const auto xs = stage_inputs(schedule.signals(x, of_signal, filter, member), x_grids);
            const auto ys = schedule.signals(y, of_output, filter, member);
            kernel.forward(xs.data(), stage_outputs(ys, y_grids).data());
            deliver(ys, y_grids);
        };
        for_each_tile(schedule, kernel, scratch, tasks, w, body, [](auto /*task*/) {});
    });
}

template <class T>
void convolve_backward(const Convolution& job, const T* x, const T* w, const T* grad, T* grad_x,
                       T* grad_w, std::size_t threads) {
    const Schedule<T> schedule(job, true);
    const Placements& placements = schedule.placements;
    const std::size_t all_taps = job.pairing.filters.size() * job.taps.size();
    const auto later_chunks =
        std::make_unique_for_overwrite<T[]>((schedule.chunks() - 1) * all_taps);

    schedule.run(threads, [&](auto& kernel, Scratch& scratch, Tasks& tasks) {
        Grids<T> x_grids(placements.signal, schedule.tile, scratch);
        Grids<T> grad_grids(placements.output, schedule.tile, scratch);
        Grids<T> grad_x_grids(placements.signal, schedule.tile, scratch);
        Grids<T> grad_w_grids(placements.filter, schedule.tile, scratch);
        const auto body = [&](std::size_t filter, std::size_t member) {
            const auto xs = stage_inputs(schedule.signals(x, of_signal, filter, member), x_grids);
            const auto grads =
                stage_inputs(schedule.signals(grad, of_output, filter, member), grad_grids);
            const auto results = schedule.signals(grad_x, of_output, filter, member);
            kernel.backward(xs.data(), grads.data(), stage_outputs(results, grad_x_grids).data());
            deliver(results, grad_x_grids);
        };
        const auto finish = [&](auto task) {
            T* sums = task.chunk == 0 ? grad_w : later_chunks.get() + (task.chunk - 1) * all_taps;
            auto results = schedule.filters(sums, task.filter);
            const std::size_t parts = schedule.lanes_share_filter() ? schedule.tile : 1;
            std::fill_n(results.begin() + 1, parts - 1, nullptr);
            const auto staged = stage_outputs(results, grad_w_grids);
            kernel.take_filter_gradients(staged.data());
            for (std::size_t lane = 1; lane < parts; ++lane) {
                add_to(staged[0], staged[lane], placements.filter.grid_size);
            }
            deliver(results, grad_w_grids);
        };
        for_each_tile(schedule, kernel, scratch, tasks, w, body, finish);
    });
    for (std::size_t chunk = 1; chunk < schedule.chunks(); ++chunk) {
        add_to(grad_w, later_chunks.get() + (chunk - 1) * all_taps, all_taps);
    }
}

template void convolve(const Convolution&, const float*, const float*, float*, std::size_t);
template void convolve(const Convolution&, const double*, const double*, double*, std::size_t);
template void convolve_backward(const Convolution&, const float*, const float*, const float*,
                                float*, float*, std::size_t);
template void convolve_backward(const Convolution&, const double*, const double*, const double*,
                                double*, double*, std::size_t);

} // namespace ibfast
