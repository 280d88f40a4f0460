// Maps that are made of other maps.
#include <algorithm>
#include <array>

#include "linalg/dense.hpp"
#include "models/map.hpp"

namespace ibfast {
namespace {

class SideBySide final : public Map {
  public:
    SideBySide(Map& left, Map& right, std::size_t outputs)
        : Map(left.weight_count + right.weight_count, left.predictor_size + right.predictor_size),
          left_(left), right_(right), outputs_(outputs), apart_(predictor_size) {}

    void predict(const double* weights, double* predictor) override {
        left_.predict(weights, apart_.data());
        right_.predict(weights + left_.weight_count, right_part());
        join(predictor);
    }

    void prepare(const double* weights) override {
        left_.prepare(weights);
        right_.prepare(weights + left_.weight_count);
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        for_each_part([&](double* part, std::size_t at, std::size_t size) {
            std::copy_n(upstream + at, size, part);
        });
        const std::size_t split = left_.weight_count;
        left_.pull_back(weights, apart_.data(), gradient);
        right_.pull_back(weights + split, right_part(), gradient + split);
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        const std::size_t split = left_.weight_count;
        left_.push_forward(weights, move, apart_.data());
        right_.push_forward(weights + split, move + split, right_part());
        join(change);
    }

    [[nodiscard]] std::unique_ptr<Map> in_lanes(std::size_t runs) const override {
        auto left = left_.in_lanes(runs), right = right_.in_lanes(runs);
        if (outputs_ > 1 || !left || !right) {
            return nullptr;
        }
        auto both = std::make_unique<SideBySide>(*left, *right, 1);
        both->owned_ = {std::move(left), std::move(right)};
        return both;
    }

  private:
    double* right_part() { return apart_.data() + left_.predictor_size; }

    // Calls body(one map's part for one output, its place in the whole predictor, its size).
    template <class Body> void for_each_part(Body body) {
        const std::size_t left = left_.predictor_size / outputs_,
                          right = right_.predictor_size / outputs_;
        for (std::size_t k = 0; k < outputs_; ++k) {
            body(apart_.data() + k * left, k * (left + right), left);
            body(right_part() + k * right, k * (left + right) + left, right);
        }
    }

    void join(double* whole) {
        for_each_part([&](const double* part, std::size_t at, std::size_t size) {
            std::copy_n(part, size, whole + at);
        });
    }

    Map &left_, &right_;
    std::array<std::unique_ptr<Map>, 2> owned_; // those two, unless the caller holds them
    std::size_t outputs_;
    std::vector<double> apart_; // the left predictor, then the right one
};

class Branches final : public Map {
  public:
    Branches(const std::vector<Map*>& maps, std::size_t last)
        : Map(maps.front()->weight_count + (maps.size() - 1) * last,
              maps.size() * maps.front()->predictor_size),
          maps_(maps), shared_(maps.front()->weight_count - last), last_(last),
          each_(maps.front()->predictor_size), weights_(shared_ + last), other_(weights_) {}

    void predict(const double* weights, double* predictor) override {
        for (std::size_t k = 0; k < maps_.size(); ++k) {
            maps_[k]->predict(branch(weights, k, weights_), predictor + k * each_);
        }
    }

    void prepare(const double* weights) override {
        for (std::size_t k = 0; k < maps_.size(); ++k) {
            maps_[k]->prepare(branch(weights, k, weights_));
        }
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        std::fill_n(gradient, shared_, 0);
        for (std::size_t k = 0; k < maps_.size(); ++k) {
            maps_[k]->pull_back(branch(weights, k, weights_), upstream + k * each_, other_.data());
            add_scaled(gradient, 1, other_.data(), gradient, shared_);
            for (std::size_t i = 0; i < last_; ++i) {
                gradient[shared_ + i * maps_.size() + k] = other_[shared_ + i];
            }
        }
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        for (std::size_t k = 0; k < maps_.size(); ++k) {
            maps_[k]->push_forward(branch(weights, k, weights_), branch(move, k, other_),
                                   change + k * each_);
        }
    }

  private:
    // The weights of one output alone. Outputs come in turn, so the shared ones are copied once.
    const double* branch(const double* all, std::size_t k, std::vector<double>& own) const {
        std::copy_n(all, k == 0 ? shared_ : 0, own.begin());
        for (std::size_t i = 0; i < last_; ++i) {
            own[shared_ + i] = all[shared_ + i * maps_.size() + k];
        }
        return own.data();
    }

    std::vector<Map*> maps_;
    std::size_t shared_, last_, each_;
    std::vector<double> weights_, other_;
};

} // namespace

std::unique_ptr<Map> side_by_side(Map& left, Map& right, std::size_t outputs) {
    return std::make_unique<SideBySide>(left, right, outputs);
}

std::unique_ptr<Map> branches(const std::vector<Map*>& maps, std::size_t last) {
    return std::make_unique<Branches>(maps, last);
}

} // namespace ibfast
