// Chooses the passes of a `ResidueFft`, and works out their twiddles.
#include "fft/residue_butterflies.hpp"
#include "fft/residue_fft.hpp"
#include "runtime/recent.hpp"

namespace ibfast::fft {
namespace {

using residue::group;
using residue::Lanes;

constexpr std::size_t cached_bytes = std::size_t{16} << 10; // half of an L1 cache

// The odd factor comes after the twos, but before a last pass of the groups' own radix.
std::size_t next_radix(std::size_t size, bool real) {
    const bool last = real ? std::countr_zero(size) == 2 : size == group;
    const std::size_t rest = size % group == 0 && !last ? size / group : size;
    const int twos = std::countr_zero(rest);
    return twos == 0 ? rest : twos == 4 ? 4 : std::size_t{1} << std::min(twos, 3);
}

} // namespace

template <class T> struct ResidueFft<T>::Builder {
    ResidueFft& fft;
    std::vector<std::size_t> leaves; // the first frequency of each

    static bool has_parts(const Node& node) {
        return (node.end - node.begin) * sizeof(Complex<T>) > cached_bytes;
    }
    // The step between the frequencies of a residue of so many vectors.
    [[nodiscard]] std::size_t step(std::size_t size) const { return fft.length_ / lanes<T> / size; }

    void add_real(Node& node, std::size_t size) {
        const std::size_t start = fft.front_, radix = next_radix(size, true), span = size / radix;
        if (size % 2 == 1) {
            node.passes.push_back({Pass::widen, 2, start - size, size});
            add_complex(node, start - size, size, {0, step(2 * size)});
            return;
        }
        node.passes.push_back({Pass::real, radix, start, span});
        std::vector<std::size_t> frequencies;
        for (std::size_t q = 1; q < radix; ++q) {
            const std::size_t level = std::bit_floor(q);
            frequencies.push_back(step(4 * level * span) * (1 + 4 * (q - level)));
        }
        add_real(has_parts(node) ? node.parts.emplace_back(Node{0, start + span}) : node, span);
        add_complex(node, start + span, span, frequencies);
    }

    // Residues of `size` vectors in a row, with these first frequencies.
    void add_complex(Node& node, std::size_t start, std::size_t size,
                     const std::vector<std::size_t>& frequencies) {
        if (size == 1) {
            std::ranges::copy(frequencies, &leaves[start]);
            return;
        }
        if (has_parts(node) && frequencies.size() > 1) {
            for (const std::size_t f : frequencies) {
                add_complex(node.parts.emplace_back(Node{start, start + size}), start, size, {f});
                start += size;
            }
            return;
        }
        const std::size_t radix = next_radix(size, false), span = size / radix;
        Pass pass{Pass::complex, radix, start, span, frequencies.size()};
        std::vector<std::size_t> later;
        for (const std::size_t f : frequencies) {
            for (std::size_t q = 0; q < radix; ++q) {
                later.push_back(f + q * step(size));
                if (const auto root = unit_root(f * q * span * lanes<T>, fft.length_); q > 0) {
                    pass.twiddles.insert(pass.twiddles.end(), {T(root.real()), T(root.imag())});
                }
            }
        }
        if (size == group) {
            std::ranges::copy(pass.twiddles, &fft.group_twiddles_[start / group * 2 * (group - 1)]);
        } else {
            node.passes.push_back(std::move(pass));
        }
        add_complex(node, start, span, later);
    }
};

template <class T>
ResidueFft<T>::ResidueFft(std::size_t length, bool complex) : length_(length), complex_(complex) {
    const std::size_t size = length / lanes<T> / (complex ? 1 : 2);
    const std::size_t odd = size >> std::countr_zero(size);
    root_.end = ceil_div(size + (complex ? 0 : odd), group) * group;
    front_ = root_.end - size;
    head_ = complex ? 0 : size % group == 0 ? front_ + group * odd : root_.end;
    group_twiddles_.resize(root_.end / group * 2 * (group - 1));
    Builder builder{*this, std::vector<std::size_t>(root_.end)};
    if (complex) {
        builder.add_complex(root_, 0, size, {0});
    } else {
        builder.add_real(root_, size);
        first_radix_ = root_.passes.front().radix;
        root_.passes.erase(root_.passes.begin());
    }
    leaf_twiddles_ = Buffer<Complex<T>>(root_.end / group * Lanes<T>::twiddle_count);
    for (std::size_t i = 0; i < root_.end / group; ++i) {
        typename Lanes<T>::Frequencies frequencies;
        for (std::size_t vector = 0; vector < group; ++vector) {
            frequencies[vector].fill(builder.leaves[i * group + vector]);
        }
        Lanes<T>::set_twiddles(frequencies, length,
                               leaf_twiddles_.data() + i * Lanes<T>::twiddle_count);
    }
}

template <class T>
std::shared_ptr<const ResidueFft<T>> ResidueFft<T>::plan(std::size_t length, bool complex) {
    using Key = std::pair<std::size_t, bool>;
    thread_local Recent<Key, std::shared_ptr<const ResidueFft>> cache(32, std::size_t{64} << 20);
    return cache.get({length, complex}, (complex ? 3 : 2) * length * sizeof(T),
                     [&] { return std::make_shared<const ResidueFft>(length, complex); });
}

template <class T> double ResidueFft<T>::cost(std::size_t length, bool complex) {
    const std::size_t size = length / lanes<T> / (complex ? 1 : 2);
    const auto bytes = static_cast<double>(size * sizeof(Complex<T>));
    const double cache = bytes <= 17e3 ? 1.0 : bytes <= 2e5 ? 1.15 : bytes <= 4e6 ? 1.5 : 2.5;
    const double leaves = 2.2 * std::countr_zero(lanes<T>);
    return 20 + cache * (double(size) * (passes_cost(size) + (complex ? 3 : 0)) +
                         double(size + (complex ? 0 : group)) * leaves);
}

template ResidueFft<float>::ResidueFft(std::size_t, bool);
template std::shared_ptr<const ResidueFft<float>> ResidueFft<float>::plan(std::size_t, bool);
template double ResidueFft<float>::cost(std::size_t, bool);
template ResidueFft<double>::ResidueFft(std::size_t, bool);
template std::shared_ptr<const ResidueFft<double>> ResidueFft<double>::plan(std::size_t, bool);
template double ResidueFft<double>::cost(std::size_t, bool);

} // namespace ibfast::fft
