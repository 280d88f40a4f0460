// Bounded-variable least squares (Stark and Parker), with Gram-Schmidt on the free generators.
#include "linalg/zonotope.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace ibfast {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();
constexpr double dependent = 1e-12; // what is left of a generator that the free ones span

class Projection {
  public:
    Projection(std::span<const double> generators, std::size_t size)
        : generators_(generators), size_(size), count_(generators.size() / size),
          rank_(std::min(size, count_)), shares_(count_), norms_(count_), residual_(size),
          move_(rank_), axes_(rank_ * size), triangle_(rank_ * rank_) {
        for (std::size_t k = 0; k < count_; ++k) {
            norms_[k] = std::sqrt(inner(generator(k), generator(k)));
        }
        noise_ = 4 * epsilon * std::reduce(norms_.begin(), norms_.end());
    }

    const std::vector<double>& solve(const double* point) {
        std::copy_n(point, size_, residual_.begin());
        for (std::size_t k = 0; k < count_; ++k) {
            add(-shares_[k], generator(k), residual_.data());
        }
        // Rounding could make it cycle, and any shares are a valid answer.
        for (std::size_t left = 10 * count_ + 10; left > 0; --left) {
            if (move_free() && !free_another()) {
                break;
            }
        }
        return shares_;
    }

  private:
    [[nodiscard]] const double* generator(std::size_t k) const { return &generators_[k * size_]; }
    double inner(const double* a, const double* b) const {
        return std::transform_reduce(a, a + size_, b, 0.0);
    }
    void add(double factor, const double* a, double* to) const {
        std::transform(a, a + size_, to, to, [=](double x, double y) { return y + factor * x; });
    }

    // Towards the least squares of the free shares. False if one meets its bound on the way.
    bool move_free() {
        const std::size_t count = free_.size();
        double step = 1;
        std::size_t blocking = count;
        for (std::size_t i = count; i-- > 0;) {
            double rest = inner(&axes_[i * size_], residual_.data());
            for (std::size_t j = i + 1; j < count; ++j) {
                rest -= triangle_[j * rank_ + i] * move_[j];
            }
            move_[i] = rest / triangle_[i * rank_ + i];
            const double room = move_[i] > 0 ? 1 - shares_[free_[i]] : shares_[free_[i]];
            if (room < step * std::abs(move_[i])) {
                step = room / std::abs(move_[i]);
                blocking = i;
            }
        }
        for (std::size_t i = 0; i < count; ++i) {
            double& share = shares_[free_[i]];
            const double moved = std::clamp(share + step * move_[i], 0.0, 1.0), before = share;
            share = i == blocking ? std::round(moved) : moved;
            add(before - share, generator(free_[i]), residual_.data());
        }
        if (blocking < count) {
            const std::vector<std::size_t> later(free_.begin() + std::ptrdiff_t(blocking) + 1,
                                                 free_.end());
            free_.resize(blocking);
            std::ranges::for_each(later, [&](std::size_t k) { append(k); });
        }
        return blocking == count;
    }

    // The share that gains most by leaving its bound, if any does.
    bool free_another() {
        double best = noise_;
        std::size_t chosen = count_;
        for (std::size_t k = 0; k < count_; ++k) {
            const double pull = inner(generator(k), residual_.data());
            if ((pull > 0 ? shares_[k] < 1 : shares_[k] > 0) && std::abs(pull) > best * norms_[k] &&
                std::ranges::find(free_, k) == free_.end()) {
                best = std::abs(pull) / norms_[k];
                chosen = k;
            }
        }
        return chosen < count_ && free_.size() < rank_ && append(chosen);
    }

    bool append(std::size_t k) {
        const std::size_t place = free_.size();
        double *axis = &axes_[place * size_], *column = &triangle_[place * rank_];
        std::copy_n(generator(k), size_, axis);
        std::fill_n(column, place, 0);
        for (std::size_t i = 0; i < 2 * place; ++i) { // twice is enough for orthogonality
            const double* earlier = &axes_[i % place * size_];
            const double along = inner(earlier, axis);
            column[i % place] += along;
            add(-along, earlier, axis);
        }
        const double length = column[place] = std::sqrt(inner(axis, axis));
        if (!(length > dependent * norms_[k])) {
            return false;
        }
        std::transform(axis, axis + size_, axis, [=](double value) { return value / length; });
        free_.push_back(k);
        return true;
    }

    std::span<const double> generators_;
    std::size_t size_, count_, rank_;
    std::vector<double> shares_, norms_, residual_, move_;
    std::vector<double> axes_, triangle_; // the free generators' Q and R, each by columns
    std::vector<std::size_t> free_;
    double noise_;
};

} // namespace

void nearest_in_zonotope(std::span<const double> points, std::span<const double> generators,
                         std::size_t size, double* shares) {
    Projection projection(generators, size);
    for (std::size_t at = 0; at < points.size(); at += size) {
        shares = std::ranges::copy(projection.solve(&points[at]), shares).out;
    }
}

} // namespace ibfast
