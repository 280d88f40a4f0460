// Lets Ctrl-C through during a long trajectory, a step of many chains, or a large evaluation.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

#include "langevin/potential.hpp"

namespace ibfast {

// Throws if the work is to be abandoned. It is called on the thread that started the work.
using Poll = std::function<void()>;

// Polls now and then during a series of items of unknown cost. It takes them in lots of about a
// millisecond, so that cheap items seldom pay for reading the clock.
class Pacer {
  public:
    explicit Pacer(Poll poll) : poll_(std::move(poll)) {}

    // How many more items make up this lot.
    [[nodiscard]] std::size_t left() const { return lot_ - done_; }

    void finished(std::size_t items) {
        done_ += items;
        if (done_ >= lot_) {
            next_lot();
        }
    }

  private:
    using Clock = std::chrono::steady_clock;

    void next_lot();

    Poll poll_;
    std::size_t lot_ = 1, done_ = 0;
    Clock::time_point began_ = Clock::now(), polled_ = began_;
};

// The same function, to the bit, which polls between the points of a block.
std::shared_ptr<Potential> interruptible(std::shared_ptr<Potential> potential, const Poll& poll);

} // namespace ibfast
