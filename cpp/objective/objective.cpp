#include "objective/objective.hpp"

#include <cmath>

namespace ibfast {

Objective::Objective(Model& model, const Loss& loss, const Options& options)
    : model(model), loss(loss), all_(model.sizes.examples, 0, 0),
      batches_(model.sizes.examples, options.batch_size, options.seed),
      whole_(model, loss, all_.size(), options.threads) {
    if (batches_.size() < all_.size()) {
        batched_.emplace(model, loss, batches_.size(), options.threads);
    }
    const auto* linear = dynamic_cast<const LinearModel*>(&model);
    if (linear && loss.tailed() && !loss.targets.values && !options.entrywise) {
        screen_.emplace(*linear, loss);
    }
}

void Objective::evaluate(Point& point) {
    if (!batched_) {
        measure(point);
        return;
    }
    sum(*batched_, batches_.at(point.step), nullptr, point);
    point.log_loss += std::log(double(all_.size()) / double(batches_.size()));
}

void Objective::measure(Point& point) {
    sum(whole_, all_.at(0), screen_ ? &*screen_ : nullptr, point);
}

void Objective::sum(Loop& loop, Batch batch, Screen* screen, Point& point) {
    const Tally tally =
        loop.log_sum(point.weights.data(), batch, point.gradient.data(), screen, point.pivot);
    point.log_loss = std::log(tally.loss) - tally.shift;
    point.margin = tally.margin;
    point.tightest = tally.tightest;
}

} // namespace ibfast
