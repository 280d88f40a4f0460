#include "langevin/interrupt.hpp"

#include <algorithm>

namespace ibfast {
namespace {

// A poll may have to wait 5 ms for Python's lock, so polls are rarer than readings of the clock.
constexpr std::chrono::milliseconds lot_time(1), poll_time(50);
// Slow enough that one item which happened to be cheap does not make the next lot a long one.
constexpr std::size_t lot_growth = 4;

class Interruptible final : public Potential {
  public:
    Interruptible(std::shared_ptr<Potential> potential, const Poll& poll)
        : Potential(potential->dim), potential_(std::move(potential)),
          arrangement_(potential_->arrangement()), exact_(poll), estimated_(poll) {}

    [[nodiscard]] Arrangement arrangement() const override { return arrangement_; }

    void evaluate(const Block& block, const double* x, double* values, double* gradient) override {
        // Interleaved blocks are small, and a Python function sees Ctrl-C for itself.
        const bool in_lanes = block.chain_stride != dim;
        if (block.size == 1 || in_lanes || arrangement_ == Arrangement::all_at_once) {
            potential_->evaluate(block, x, values, gradient);
            return;
        }
        Pacer& pacer = values ? exact_ : estimated_;
        Block part = block;
        for (std::size_t first = 0; first < block.size; first += part.size) {
            part.size = std::min(pacer.left(), block.size - first);
            part.chains = block.chains + first;
            potential_->evaluate(part, x + first * dim, values ? values + first : nullptr,
                                 gradient ? gradient + first * dim : nullptr);
            pacer.finished(part.size);
        }
    }

  private:
    std::shared_ptr<Potential> potential_;
    Arrangement arrangement_;
    Pacer exact_, estimated_; // a value takes all the data, and a gradient alone may take a batch
};

} // namespace

void Pacer::next_lot() {
    const auto now = Clock::now();
    lot_ = now - began_ < lot_time ? lot_ * lot_growth : std::max<std::size_t>(lot_ / 2, 1);
    done_ = 0;
    began_ = now;
    if (now - polled_ > poll_time) {
        polled_ = now;
        poll_();
    }
}

std::shared_ptr<Potential> interruptible(std::shared_ptr<Potential> potential, const Poll& poll) {
    return std::make_shared<Interruptible>(std::move(potential), poll);
}

} // namespace ibfast
