#include "langevin/chains.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"
#include "simd/vec.hpp"

namespace ibfast {
namespace {

constexpr std::size_t block_values = 256; // about, where the chains fill the lanes

// Ends the work of a thread once another has thrown.
struct Abandoned : std::exception {};

// One block's copy of the state, for the length of a stretch.
class Walk {
  public:
    Walk(const Walker& walker, const Chains& chains, std::span<const std::uint64_t> numbers,
         bool interleaved, Pacer& pacer)
        : walker_(walker), sampler_(*walker.sampler), chains_(chains),
          block_(Block::of(numbers.size(), sampler_.potential->dim, interleaved)),
          positions_{array(1), array(1), array(sampler_.memory())}, live_(per_chain<Flag>()),
          accepted_(per_chain<Flag>()), flags_(per_chain<Flag>()), counts_(per_chain<Flag>()),
          values_(per_chain<double>()), remaining_(numbers.size()) {
        auto* padded = per_chain<std::uint64_t>();
        std::ranges::copy(numbers, padded);
        block_.chains = padded;
        block_.pacer = &pacer;
        std::fill_n(live_, block_.size, 1);
        exchange([](double& kept, double& own) { own = kept; });
    }

    void run(const Stretch& stretch) {
        block_.seed = stretch.seed;
        block_.step = stretch.first;
        sampler_.start(block_, positions_);
        const std::uint64_t late =
            std::max(stretch.first + 1, chains_.first_draw) - chains_.first_draw;
        std::uint64_t draw = ceil_div(late, chains_.thin);
        for (std::uint64_t i = 0; i < stretch.count && remaining_ > 0; ++i) {
            const auto now = [i](std::span<const double> values) {
                return values[values.size() > 1 ? i : 0];
            };
            step({now(stretch.step_sizes), now(stretch.temperatures)});
            ++block_.step;
            count_divergences(draw);
            if (walker_.target) {
                walker_.target->contains(block_, positions_.x, flags_);
                retire(chains_.hit_at, block_.step);
            }
            if (block_.step == chains_.first_draw + draw * chains_.thin) {
                observe(draw++);
            }
        }
        exchange([](double& kept, double& own) { kept = own; });
        for (std::size_t c = 0; c < block_.size; ++c) {
            chains_.accepted[block_.chains[c]] += counts_[c];
        }
    }

  private:
    double* array(std::size_t count) { return scratch_.take<double>(count * block_.values()); }
    template <class T> T* per_chain() {
        return scratch_.take_zeros<T>(block_.size + Block::padding);
    }

    template <class Copy> void exchange(Copy copy) {
        const std::size_t dim = block_.dim, memory = sampler_.memory();
        block_.for_each([&](auto c, auto i, auto at) {
            copy(chains_.x[block_.chains[c] * dim + i], positions_.x[at]);
        });
        for (std::size_t m = 0; m < memory; ++m) {
            block_.for_each([&](auto c, auto i, auto at) {
                copy(chains_.memory[(block_.chains[c] * memory + m) * dim + i],
                     positions_.memory[m * block_.values() + at]);
            });
        }
    }

    void step(Step settings) {
        sampler_.propose(block_, settings, positions_);
        const double *x = positions_.x, *proposal = positions_.proposal;
        Flag escaped = 0, *flags = flags_, *accepted = accepted_;
        for (std::size_t i = 0, size = block_.values(); i < size; ++i) {
            escaped |= Flag(!(std::abs(proposal[i]) <= Chains::bound));
        }
        if (escaped) {
            std::fill_n(flags, block_.size, 0);
            block_.for_each([=](auto c, auto, auto at) {
                flags[c] |= Flag(!(std::abs(proposal[at]) <= Chains::bound));
            });
            retire(chains_.diverged_at, block_.step + 1);
        }
        std::copy_n(live_, block_.size, accepted);
        if (remaining_ < block_.size) {
            set_back();
        }
        if (walker_.max_move < HUGE_VAL) {
            double* squares = values_;
            std::fill_n(squares, block_.size, 0);
            block_.for_each([=](auto c, auto, auto at) {
                squares[c] += (proposal[at] - x[at]) * (proposal[at] - x[at]);
            });
            refuse([=, most = walker_.max_move * walker_.max_move](auto c) {
                return Flag(squares[c] <= most);
            });
        }
        if (walker_.domain) {
            walker_.domain->contains(block_, proposal, flags);
            refuse([=](auto c) { return flags[c]; });
        }
        sampler_.review(block_, settings, positions_, accepted);
        Flag all = 1, *counts = counts_;
        for (std::size_t c = 0, size = block_.size; c < size; ++c) {
            counts[c] += accepted[c];
            all &= accepted[c];
        }
        if (!all) {
            set_back();
        }
        std::swap(positions_.x, positions_.proposal);
    }

    template <class Allowed> void refuse(Allowed allowed) {
        Flag* accepted = accepted_;
        for (std::size_t c = 0, size = block_.size; c < size; ++c) {
            accepted[c] &= allowed(c);
        }
        set_back();
    }

    void set_back() const {
        block_.for_each([accepted = accepted_, x = positions_.x,
                         proposal = positions_.proposal](auto c, auto, auto at) {
            const double stay = x[at], go = proposal[at];
            proposal[at] = accepted[c] ? go : stay;
        });
    }

    // Stops the live chains that are flagged.
    void retire(std::int64_t* when, std::uint64_t step) {
        const std::size_t size = block_.size;
        if (!std::inner_product(flags_, flags_ + size, live_, Flag(0), std::bit_or<>(),
                                std::bit_and<>())) {
            return;
        }
        for (std::size_t c = 0; c < size; ++c) {
            if (flags_[c] && live_[c]) {
                live_[c] = 0;
                --remaining_;
                when[block_.chains[c]] = static_cast<std::int64_t>(step);
            }
        }
    }

    void count_divergences(std::uint64_t next_draw) {
        const Flag* divergent = sampler_.divergent();
        for (std::size_t c = 0; divergent && c < block_.size; ++c) {
            if (divergent[c] && live_[c]) {
                ++chains_.divergences[block_.chains[c]];
                if (chains_.diverging && next_draw < chains_.draw_count) {
                    chains_.diverging[block_.chains[c] * chains_.draw_count + next_draw] = true;
                }
            }
        }
    }

    void observe(std::uint64_t draw) {
        if (chains_.best_x) {
            sampler_.potential->evaluate(block_, positions_.x, values_, nullptr);
        }
        for (std::size_t c = 0; c < block_.size; ++c) {
            const std::size_t chain = block_.chains[c];
            if (live_[c] && draw < chains_.draw_count) {
                copy_out(c, chains_.draws + (chain * chains_.draw_count + draw) * block_.dim);
            }
            if (chains_.best_x && values_[c] < chains_.best_value[chain]) {
                chains_.best_value[chain] = values_[c];
                copy_out(c, chains_.best_x + chain * block_.dim);
            }
        }
    }

    void copy_out(std::size_t c, double* to) const {
        const double* from = positions_.x + block_.at(c, 0);
        for (std::size_t i = 0, dim = block_.dim, stride = block_.coordinate_stride; i < dim; ++i) {
            to[i] = from[i * stride];
        }
    }

    const Walker& walker_;
    Sampler& sampler_;
    const Chains& chains_;
    Scratch scratch_;
    Block block_;
    Positions positions_;
    Flag *live_, *accepted_, *flags_, *counts_;
    double* values_;
    std::size_t remaining_;
};

} // namespace

Arrangement Walker::arrangement() const {
    Arrangement wanted = sampler->potential->arrangement();
    for (const auto& set : {domain, target}) {
        wanted = set ? std::max(wanted, set->arrangement()) : wanted;
    }
    return wanted;
}

void advance(std::span<const Walker> walkers, const Chains& chains,
             std::span<const std::uint64_t> live, const Stretch& stretch, const Poll& poll) {
    const Arrangement wanted = walkers.front().arrangement();
    const std::size_t dim = walkers.front().sampler->potential->dim;
    const bool interleaved = wanted == Arrangement::any && dim <= low_dimension;
    std::size_t size = wanted == Arrangement::all_at_once ? live.size() : 1;
    if (interleaved) {
        // Whole lots of 32, which the generator draws in lanes, but enough blocks for all threads.
        size =
            32 * ceil_div(std::min(block_values / dim, ceil_div(live.size(), walkers.size())), 32);
    }
    std::atomic<std::size_t> seats = 0, unfinished = ceil_div(live.size(), size);
    std::atomic<bool> abandoned = false;
    const auto caller = std::this_thread::get_id();
    run_tasks(unfinished, walkers.size(), [&](Tasks& tasks) {
        const Walker& walker = walkers[seats++];
        const bool polls = std::this_thread::get_id() == caller;
        const Poll check = [&] {
            if (abandoned) {
                throw Abandoned();
            }
            if (polls) {
                poll();
            }
        };
        try {
            Pacer pacer(check);
            for (auto task = tasks.next(); task && !abandoned; task = tasks.next(), --unfinished) {
                const auto rest = live.subspan(*task * size);
                const auto numbers = rest.first(std::min(size, rest.size()));
                Walk(walker, chains, numbers, interleaved, pacer).run(stretch);
                pacer.finished(1);
            }
            // Only the caller can see Ctrl-C, so it goes on polling until the others are done.
            for (Pacer idle(check); polls && unfinished > 0 && !abandoned; idle.finished(1)) {
                std::this_thread::yield();
            }
        } catch (const Abandoned&) {
            return;
        } catch (...) {
            abandoned = true;
            throw;
        }
    });
}

} // namespace ibfast
