#include "runtime/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace ibfast {
namespace {

using Job = std::function<void(std::size_t)>;

// Training posts a job every few microseconds, far quicker than a sleeping thread wakes.
template <class Ready> bool spin_until(Ready ready) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::microseconds(200);
    while (!ready()) {
        if (Clock::now() > deadline) {
            return false;
        }
    }
    return true;
}

class Pool {
  public:
    // Runs job(0) here, and job(1..helpers) on those workers that arrive before it returns.
    void run(std::size_t helpers, const Job& job) {
        const std::unique_lock owner(owner_, std::try_to_lock);
        if (!owner) {
            job(0);
            return;
        }
        helpers = hire(helpers);
        job_ = &job;
        finished_ = 0;
        seats_ = helpers;
        if (sleepers_ > 0) {
            const std::scoped_lock lock(mutex_);
            wake_.notify_all();
        }
        attempt(0);
        const std::size_t seated = helpers - seats_.exchange(0);
        while (!spin_until([&] { return finished_ == seated; })) {
            std::this_thread::yield();
        }
        if (error_) {
            std::rethrow_exception(std::exchange(error_, nullptr));
        }
    }

  private:
    std::size_t hire(std::size_t wanted) {
        try {
            for (; workers_ < wanted; ++workers_) {
                std::thread([this] { serve(); }).detach();
            }
        } catch (const std::system_error&) {
            return workers_; // The system allows no more threads; fewer give the same answer.
        }
        return wanted;
    }

    void attempt(std::size_t seat) {
        try {
            (*job_)(seat);
        } catch (...) {
            const std::scoped_lock lock(mutex_);
            error_ = error_ ? error_ : std::current_exception();
        }
    }

    [[noreturn]] void serve() {
        const auto offered = [this] { return seats_ > 0; };
        for (;;) {
            if (!spin_until(offered)) {
                std::unique_lock lock(mutex_);
                ++sleepers_;
                wake_.wait(lock, offered);
                --sleepers_;
            }
            std::size_t seat = seats_;
            if (seat > 0 && seats_.compare_exchange_strong(seat, seat - 1)) {
                attempt(seat);
                ++finished_;
            }
        }
    }

    std::mutex owner_, mutex_;
    std::condition_variable wake_;
    std::atomic<std::size_t> seats_{0}, finished_{0}, sleepers_{0};
    std::size_t workers_ = 0;
    const Job* job_ = nullptr;
    std::exception_ptr error_;
};

// Never destroyed: its workers outlive static destructors, and a forked child has neither them nor
// usable locks, so it starts a new one.
Pool* pool = nullptr;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): nothing in it throws
[[maybe_unused]] const int pool_started = []() noexcept {
    const auto start = []() noexcept { pool = new (std::nothrow) Pool; };
    start();
    return pthread_atfork(nullptr, nullptr, start);
}();

} // namespace

std::optional<std::size_t> Tasks::next(bool backward) {
    for (; exhausted_ < ranges_.size(); ++exhausted_, at_ = (at_ + 1) % ranges_.size()) {
        Range& range = ranges_[at_];
        const std::size_t i = range.claimed.fetch_add(1, std::memory_order_relaxed);
        if (i < range.count) {
            return range.first + (backward ? range.count - 1 - i : i);
        }
    }
    return std::nullopt;
}

void run_tasks(std::size_t count, std::size_t threads, const std::function<void(Tasks&)>& work) {
    threads = std::min(threads, count);
    if (threads <= 1 || pool == nullptr) {
        Tasks::Range all;
        all.count = count;
        Tasks tasks({&all, 1}, 0);
        work(tasks);
        return;
    }
    std::vector<Tasks::Range> ranges(threads);
    for (std::size_t i = 0; i < threads; ++i) {
        ranges[i].first = count * i / threads;
        ranges[i].count = count * (i + 1) / threads - ranges[i].first;
    }
    pool->run(threads - 1, [&](std::size_t seat) {
        Tasks tasks(ranges, seat);
        work(tasks);
    });
}

} // namespace ibfast
