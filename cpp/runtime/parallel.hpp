// The process's one thread pool. It works after a fork and from several threads at once.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>

namespace ibfast {

// One thread's way to claim tasks. Each thread starts on its own range, so that repeated jobs find
// their data in the same core's cache, and then helps with the other ranges.
class Tasks {
  public:
    struct alignas(64) Range {
        std::atomic<std::size_t> claimed{0};
        std::size_t first = 0, count = 0;
    };
    Tasks(std::span<Range> ranges, std::size_t seat) : seat(seat), ranges_(ranges), at_(seat) {}

    // An unclaimed task, taken from the far end of its range if `backward`. All threads of one job
    // must go the same way.
    std::optional<std::size_t> next(bool backward = false);

    const std::size_t seat; // this thread's number in the job, which is below its `threads`

  private:
    std::span<Range> ranges_;
    std::size_t at_, exhausted_ = 0;
};

// Calls work(tasks) on up to `threads` threads, the caller's among them, and rethrows the first
// exception. `work` claims tasks in [0, count) until none is left. Results must not depend on which
// thread runs which task: while the pool serves another caller, this one runs them all.
void run_tasks(std::size_t count, std::size_t threads, const std::function<void(Tasks&)>& work);

} // namespace ibfast
