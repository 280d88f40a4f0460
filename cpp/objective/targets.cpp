#include "objective/targets.hpp"

#include <algorithm>
#include <cmath>

#include "simd/random.hpp"
#include "simd/transpose.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

IBFAST_INLINE void pad(double* row, std::size_t size, double value) {
    for (std::size_t i = size; i % V::size != 0; ++i) {
        row[i] = value;
    }
}

void gather(const double* values, std::size_t columns, const Tile& tile, double* to) {
    const std::size_t *examples = tile.examples, size = tile.size, pitch = tile.pitch;
    const std::size_t whole = columns - columns % V::size;
    for (std::size_t i = 0; whole > 0 && i < size; i += V::size) {
        for (std::size_t k = 0; k < whole; k += V::size) {
            V square[V::size];
            unroll<V::size>(
                IBFAST_UNROLLED(r) { square[r] = load(values + examples[i + r] * columns + k); });
            transpose(square);
            unroll<V::size>(IBFAST_UNROLLED(j) { store(to + (k + j) * pitch + i, square[j]); });
        }
    }
    for (std::size_t k = 0; k < columns; ++k, to += pitch) {
        if (k >= whole) {
#pragma GCC unroll 4
            for (std::size_t i = 0; i < size; ++i) {
                to[i] = values[examples[i] * columns + k];
            }
        }
        pad(to, size, 0);
    }
}

// Philox's counter is the example, the column and the step, with a bit that no shuffle's has.
void add_noise(const Targets& targets, const Tile& tile, const Draws& draws, double* row) {
    for (std::size_t k = 0; k < targets.columns(); ++k, row += tile.pitch) {
        for (std::size_t i = 0; i < tile.size; i += V::size) {
            std::uint64_t examples[V::size];
            std::copy_n(tile.examples + i, V::size, examples);
            const auto each = [&](const Each<std::uint64_t>& values) {
                return tile.runs == 1 ? Word(values[0]) : load(&values[i % tile.runs]);
            };
            const Word step = each(draws.steps);
            Words words{load(examples) - each(draws.firsts), Word(k), step,
                        step >> 32 | Word(1U << 31)};
            philox<1>(&words, each(draws.seeds));
            const V clean = load(row + i);
            if (targets.kind == Targets::Kind::reals) {
                store(row + i, clean + targets.noise * normal_pair(words[0], words[1])[0]);
                continue;
            }
            const auto count = static_cast<double>(targets.outputs);
            const V next = clean + 1.0 + floor(word_value(words[1]) * 0x1p-32 * (count - 1));
            const V other = targets.kind == Targets::Kind::signs
                                ? -clean
                                : select(next < count, next, next - count);
            store(row + i, select(word_value(words[0]) < targets.noise * 0x1p32, other, clean));
        }
        pad(row, tile.size, 0);
    }
}

void find_products(const Tile& tile, std::size_t outputs, const Answers& answers) {
    double* sums = answers.margins;
    for (std::size_t k = 0, size = tile.size; k < outputs; ++k) {
        const double *targets = answers.targets + k * tile.pitch,
                     *values = tile.values + k * tile.pitch;
        for (std::size_t i = 0; i < size; i += V::size) {
            store(sums + i,
                  fma(load(targets + i), load(values + i), k > 0 ? load(sums + i) : V(0)));
        }
    }
}

void find_leads(const Tile& tile, std::size_t outputs, const Answers& answers) {
    for (std::size_t i = 0; i < tile.size; i += V::size) {
        const V label = load(answers.targets + i);
        V own(0), rival(-HUGE_VAL);
        for (std::size_t k = 0; k < outputs; ++k) {
            const V output = load(tile.values + k * tile.pitch + i);
            own = select(label == double(k), output, own);
            rival = select(label == double(k), rival, max(rival, output));
        }
        store(answers.margins + i, own - rival);
    }
}

} // namespace

Answers Targets::read(const Tile& tile, const Draws* draws, bool measured, double* room) const {
    Answers answers{.targets = nullptr, .weights = nullptr, .margins = tile.values};
    if (weights) {
        gather(weights, 1, tile, answers.weights = room);
    }
    if (values) {
        answers.margins = room + tile.pitch;
        gather(values, columns(), tile, answers.targets = room + 2 * tile.pitch);
        if (draws && noise > 0) {
            add_noise(*this, tile, *draws, answers.targets);
        }
        for (std::size_t k = 0; k < outputs; ++k) {
            pad(tile.values + k * tile.pitch, tile.size, 0);
        }
        if (measured || kind != Kind::reals) {
            (kind == Kind::classes ? find_leads : find_products)(tile, outputs, answers);
        }
    }
    pad(answers.margins, tile.size, HUGE_VAL);
    return answers;
}

} // namespace ibfast
