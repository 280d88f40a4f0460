#include "langevin/min_cut.hpp"

#include <algorithm>
#include <deque>
#include <limits>
#include <vector>

namespace ibfast {
namespace {

// The flow runs from the cells that cost to those that gain. What can still reach unused gain at
// the end is the smallest best subset.
class Network {
  public:
    Network(std::span<const std::size_t> offsets, const double* weights,
            std::span<const double> gains)
        : cells_(gains.size()), arcs_(2 * offsets.size()), room_(cells_ * arcs_), excess_(cells_),
          heights_(cells_) {
        for (std::size_t k = 0; k < offsets.size(); ++k) {
            steps_.insert(steps_.end(), {offsets[k], -offsets[k]});
            for (std::size_t i = 0; i + offsets[k] < cells_; ++i) {
                room(i, 2 * k) = room(i + offsets[k], 2 * k + 1) = weights[k * cells_ + i];
            }
        }
        std::ranges::transform(gains, excess_.begin(), std::negate<>());
    }

    void solve(bool* chosen, const Poll& poll) {
        Pacer pacer(poll);
        for (measure(); !active_.empty(); measure()) {
            for (std::size_t work = 0; work < cells_ && !active_.empty(); ++work) {
                const std::size_t cell = active_.front();
                active_.pop_front();
                discharge(cell);
            }
            pacer.finished(1);
        }
        std::ranges::transform(heights_, chosen,
                               [](std::size_t height) { return height != cut_off; });
    }

  private:
    static constexpr std::size_t cut_off = std::numeric_limits<std::size_t>::max();

    double& room(std::size_t cell, std::size_t arc) { return room_[cell * arcs_ + arc]; }

    // Sets each height to the distance from unused gain, and lists the cells with excess.
    void measure() {
        std::vector<std::size_t> order;
        for (std::size_t cell = 0; cell < cells_; ++cell) {
            heights_[cell] = excess_[cell] < 0 ? 0 : cut_off;
            if (excess_[cell] < 0) {
                order.push_back(cell);
            }
        }
        active_.clear();
        for (std::size_t i = 0; i < order.size(); ++i) {
            for (std::size_t arc = 0; arc < arcs_; ++arc) {
                const std::size_t other = order[i] + steps_[arc];
                if (other < cells_ && heights_[other] == cut_off && room(other, arc ^ 1) > 0) {
                    heights_[other] = heights_[order[i]] + 1;
                    order.push_back(other);
                    if (excess_[other] > 0) {
                        active_.push_front(other);
                    }
                }
            }
        }
    }

    // Pushes downhill, and rises if some excess is left.
    void discharge(std::size_t cell) {
        std::size_t lowest = cut_off;
        for (std::size_t arc = 0; arc < arcs_ && excess_[cell] > 0; ++arc) {
            const std::size_t other = cell + steps_[arc];
            if (!(room(cell, arc) > 0)) {
                continue;
            }
            if (heights_[other] >= heights_[cell]) {
                lowest = std::min(lowest, heights_[other]);
                continue;
            }
            const double amount = std::min(excess_[cell], room(cell, arc));
            room(cell, arc) -= amount;
            room(other, arc ^ 1) += amount;
            excess_[cell] -= amount;
            if (excess_[other] <= 0 && excess_[other] + amount > 0) {
                active_.push_back(other);
            }
            excess_[other] += amount;
        }
        if (excess_[cell] > 0) {
            heights_[cell] = lowest < cells_ ? lowest + 1 : cut_off;
            if (lowest < cells_) {
                active_.push_back(cell);
            }
        }
    }

    std::size_t cells_, arcs_;
    std::vector<std::size_t> steps_; // modulo 2**64
    std::vector<double> room_, excess_;
    std::vector<std::size_t> heights_;
    std::deque<std::size_t> active_;
};

} // namespace

void min_cut(std::span<const std::size_t> offsets, const double* weights,
             std::span<const double> gains, bool* chosen, const Poll& poll) {
    Network(offsets, weights, gains).solve(chosen, poll);
}

} // namespace ibfast
