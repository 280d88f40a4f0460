#include "langevin/noise.hpp"

#include <algorithm>
#include <functional>

#include "runtime/parallel.hpp"
#include "simd/random.hpp"

namespace ibfast {
namespace {

constexpr std::size_t width = Word::size, span = 4 * width; // values from one vector of counters
constexpr std::size_t task_values = 16384;

IBFAST_INLINE Words counters(Word index, Word chain, std::uint64_t step, Stream stream) {
    return {index, chain, Word(step), Word(step >> 32 | std::uint64_t(stream) << 24)};
}

IBFAST_INLINE Word counting_from(std::uint64_t first) {
    static constexpr std::uint64_t offsets[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load(offsets) + first;
}

// Calls use(i, noise) for the vectors that cover N spans from index `first`.
template <class T, std::size_t N, class Use>
IBFAST_INLINE void for_spans(Counter counter, std::size_t first, Use use) {
    Words words[N];
    unroll<N>(IBFAST_UNROLLED(n) {
        words[n] = counters(counting_from(first / 4 + n * width), Word(counter.chain), counter.step,
                            Stream::noise);
    });
    philox<N>(words, counter.seed);
    Normals<T> all[N];
    unroll<N>(IBFAST_UNROLLED(n) { all[n] = normals<T>(words[n]); });
    unroll<N>(IBFAST_UNROLLED(n) {
        const Normals<T>& noise = all[n];
        unroll<span / lanes<T>>(
            IBFAST_UNROLLED(v) { use(first + n * span + v * lanes<T>, noise[v]); });
    });
}

// Calls use(i, noise) for whole vectors from `first`, and returns the rest's index and noise.
template <class T, class Use>
IBFAST_INLINE std::size_t for_noise(Counter counter, std::size_t first, std::size_t end, T* rest,
                                    Use use) {
    constexpr std::size_t abreast = many_registers ? 4 : 3;
    for (; first + abreast * span <= end; first += abreast * span) {
        for_spans<T, abreast>(counter, first, use);
    }
    for (; first < end; first += span) {
        for_spans<T, 1>(counter, first, [&](std::size_t i, Vec<T> noise) {
            if (i + lanes<T> <= end) {
                use(i, noise);
            } else if (i < end) {
                store(rest, noise);
            }
        });
    }
    return end - end % lanes<T>;
}

// Up to N vectors of chains, at the four coordinates from `first`.
template <std::size_t N>
IBFAST_INLINE void fill_across(const Block& block, std::size_t chain, std::size_t first,
                               double* values) {
    Words words[N];
    unroll<N>(IBFAST_UNROLLED(n) {
        words[n] = counters(Word(first / 4), load(block.chains + chain + n * width), block.step,
                            Stream::noise);
    });
    philox<N>(words, block.seed);
    for (std::size_t part = 0; part < 4 && first + part < block.dim; part += 2) {
        std::array<Vec<double>, 2> pairs[N];
        unroll<N>(
            IBFAST_UNROLLED(n) { pairs[n] = normal_pair(words[n][part], words[n][part + 1]); });
        unroll<N>(IBFAST_UNROLLED(n) {
            const auto& pair = pairs[n];
            const std::size_t start = chain + n * width,
                              count = std::min(width, block.size - start);
            for (std::size_t k = 0; k < 2 && first + part + k < block.dim; ++k) {
                double* to = values + block.at(start, first + part + k);
                if (block.chain_stride == 1 && count == width) {
                    store(to, pair[k]);
                    continue;
                }
                double lane[width];
                store(lane, pair[k]);
                for (std::size_t c = 0; c < count; ++c) {
                    to[c * block.chain_stride] = lane[c];
                }
            }
        });
    }
}

Words broadcast(std::array<std::uint32_t, 4> words) {
    return {Word(words[0]), Word(words[1]), Word(words[2]), Word(words[3])};
}

} // namespace

template <class T>
void sgld_step(T* x, const T* grad, std::size_t size, T rate, T spread, Counter counter,
               std::size_t threads) {
    const auto moved = [=](Vec<T> from, Vec<T> slope, Vec<T> noise) {
        return fma(Vec<T>(spread), noise, fnma(Vec<T>(rate), slope, from));
    };
    const auto each = [&](Tasks& tasks) {
        while (const auto task = tasks.next()) {
            const std::size_t first = *task * task_values,
                              end = std::min(first + task_values, size);
            T rest[lanes<T>] = {}, from[lanes<T>] = {}, slope[lanes<T>] = {};
            const std::size_t done =
                for_noise(counter, first, end, rest, [=](std::size_t i, Vec<T> noise) {
                    store(x + i, moved(load(x + i), load(grad + i), noise));
                });
            std::copy(x + done, x + end, from);
            std::copy(grad + done, grad + end, slope);
            store(from, moved(load(from), load(slope), load(rest)));
            std::copy_n(from, end - done, x + done);
        }
    };
    run_tasks(ceil_div(size, task_values), std::min(threads, size / (2 * task_values)),
              std::cref(each));
}

void fill_normals(const Block& block, double* values) {
    if (block.coordinate_stride == 1 && (block.size == 1 || block.dim >= span / 2)) {
        for (std::size_t c = 0; c < block.size; ++c) {
            double *row = values + block.at(c, 0), rest[width];
            const std::size_t done =
                for_noise({block.seed, block.chains[c], block.step}, 0, block.dim, rest,
                          [=](std::size_t i, Vec<double> noise) { store(row + i, noise); });
            std::copy_n(rest, block.dim - done, row + done);
        }
        return;
    }
    for (std::size_t first = 0; first < block.dim; first += 4) {
        std::size_t chain = 0;
        for (; chain + 4 * width <= block.size; chain += 4 * width) {
            fill_across<4>(block, chain, first, values);
        }
        for (; chain < block.size; chain += width) {
            fill_across<1>(block, chain, first, values);
        }
    }
}

void fill_uniforms(const Block& block, Stream stream, double* values) {
    for (std::size_t c = 0; c < block.size; c += width) {
        Words words = counters(Word(0), load(block.chains + c), block.step, stream);
        philox<1>(&words, block.seed);
        // Two words, so that rare moves are not cut off at a chance of 2**-32.
        store(values + c,
              (word_value(words[0]) + (word_value(words[1]) + 0.5) * 0x1p-32) * 0x1p-32);
    }
}

// Row 2 k is floor(rows * f), for the 64-bit fraction f in the first two words of counter k. Row
// 2 k + 1 comes from the other two.
void draw_rows(Counter counter, std::size_t rows, std::size_t count, std::size_t* chosen) {
    const auto scaled = [=](Word high, Word low) {
        return (widening_product(high, Word(rows)) + (widening_product(low, Word(rows)) >> 32)) >>
               32;
    };
    for (std::size_t i = 0; i < count; i += 2 * width) {
        Words words =
            counters(counting_from(i / 2), Word(counter.chain), counter.step, Stream::minibatch);
        philox<1>(&words, counter.seed);
        const Word even = scaled(words[0], words[1]), odd = scaled(words[2], words[3]);
        const Word both[] = {zip_lo(even, odd), zip_hi(even, odd)};
        __builtin_memcpy(chosen + i, both, sizeof both);
    }
}

std::array<std::uint32_t, 4> philox_words(std::array<std::uint32_t, 4> counter, std::uint64_t key) {
    Words words = broadcast(counter);
    philox<1>(&words, key);
    std::ranges::transform(words, counter.begin(),
                           [](Word word) { return std::uint32_t(word.get(0)); });
    return counter;
}

template <class T> std::array<T, 4> normals_of(std::array<std::uint32_t, 4> words) {
    const Normals<T> noise = normals<T>(broadcast(words));
    std::array<T, 4> result{};
    __builtin_memcpy(result.data(), noise.data(), sizeof result);
    return result;
}

template void sgld_step(float*, const float*, std::size_t, float, float, Counter, std::size_t);
template void sgld_step(double*, const double*, std::size_t, double, double, Counter, std::size_t);
template std::array<float, 4> normals_of(std::array<std::uint32_t, 4>);
template std::array<double, 4> normals_of(std::array<std::uint32_t, 4>);

} // namespace ibfast
