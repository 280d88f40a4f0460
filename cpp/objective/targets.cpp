#include "objective/targets.hpp"

#include <algorithm>
#include <cmath>

#include "simd/vec.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

void pad(double* row, std::size_t size, double value) {
    std::fill(row + size, row + whole_vectors<double>(size), value);
}

void gather(const double* values, std::size_t columns, const Tile& tile, double* to) {
    for (std::size_t k = 0; k < columns; ++k, to += tile.pitch) {
        for (std::size_t i = 0; i < tile.size; ++i) {
            to[i] = values[tile.examples[i] * columns + k];
        }
        pad(to, tile.size, 0);
    }
}

void find_products(const Tile& tile, std::size_t outputs, const Answers& answers) {
    for (std::size_t i = 0; i < tile.size; i += V::size) {
        V sum(0);
        for (std::size_t at = i; at < outputs * tile.pitch; at += tile.pitch) {
            sum += load(answers.targets + at) * load(tile.values + at);
        }
        store(answers.margins + i, sum);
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

Answers Targets::read(const Tile& tile, double* room) const {
    Answers answers{.targets = nullptr, .margins = tile.values};
    if (values) {
        answers.margins = room;
        answers.targets = room + tile.pitch;
        for (std::size_t k = 0; k < outputs; ++k) {
            pad(tile.values + k * tile.pitch, tile.size, 0);
        }
        gather(values, columns(), tile, answers.targets);
        (kind == Kind::classes ? find_leads : find_products)(tile, outputs, answers);
    }
    pad(answers.margins, tile.size, HUGE_VAL);
    return answers;
}

} // namespace ibfast
