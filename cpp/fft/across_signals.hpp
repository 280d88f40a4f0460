// The FFT with one signal in each vector lane. Best for batches of small signals.
#pragma once

#include "fft/mirror.hpp"
#include "fft/signal_fft.hpp"
#include "simd/transpose.hpp"

namespace ibfast::fft {

template <class T, bool Real> class AcrossSignals final : public SignalFft<T> {
    static constexpr std::size_t width = lanes<T>;

  public:
    explicit AcrossSignals(const Layout& layout)
        : planes_(layout.planes), height_(layout.height()), columns_(layout.columns),
          deep_(planes_), down_(height_), along_(columns_),
          per_piece_(std::max<std::size_t>(1, 4096 / (columns_ * sizeof(Complex<T>)))),
          mirrors_(mirrors(layout, deep_, down_)) {
        for (std::size_t i = 0; i < 2 * work_size(); ++i) {
            const std::size_t row = i / columns_, column = i % columns_;
            slots_.push_back(Real ? 2 * (row / 2 * columns_ + column) + row % 2 : i);
        }
    }

    static double cost(const Layout& layout) {
        const std::size_t size = layout.planes * layout.height() * layout.columns;
        const auto bytes = static_cast<double>(size * sizeof(Complex<T>));
        const double cache = bytes <= 56e3 ? 1.0 : bytes <= 140e3 ? 1.35 : bytes <= 6e5 ? 2.0 : 3.0;
        const double passes =
            passes_cost(layout.planes) + passes_cost(layout.height()) + passes_cost(layout.columns);
        return 60 + static_cast<double>(size) * (passes + (layout.one_dimensional ? 7 : 9)) * cache;
    }

    [[nodiscard]] std::size_t signals_per_tile() const override { return width; }
    [[nodiscard]] std::size_t work_size() const override { return planes_ * height_ * columns_; }
    [[nodiscard]] std::size_t pieces() const override {
        return ceil_div(mirrors_.size(), per_piece_);
    }
    [[nodiscard]] std::size_t piece_size(std::size_t piece) const override {
        return 2 * mirrors_in(piece) * columns_;
    }
    [[nodiscard]] std::span<const std::uint32_t> slots() const override { return slots_; }

    void begin(Signals<const T> signals, Complex<T>* work) const override {
        auto* samples = reinterpret_cast<Vec<T>*>(work);
        const T* const* arrays = signals.arrays;
        const std::size_t size = signals.count;
        const std::uint32_t* slots = signals.slots ? signals.slots : slots_.data();
        if (size < slots_.size()) {
            std::fill_n(samples, slots_.size(), Vec<T>(0));
        }
        for (std::size_t i = 0; size < width && i < size * width; ++i) {
            reinterpret_cast<T*>(samples + slots[i / width])[i % width] =
                arrays[i % width][i / width];
        }
        for (std::size_t i = 0, count = vectors_in(size); i < count; ++i) {
            const std::size_t start = vector_start<T>(i, size);
            Vec<T> tile[width];
            unroll<width>(IBFAST_UNROLLED(j) { tile[j] = load(arrays[j] + start); });
            transpose(tile);
            unroll<width>(IBFAST_UNROLLED(j) { samples[slots[start + j]] = tile[j]; });
        }
        down_.forward(work, planes_, columns_);
        deep_.forward(work, 1, height_ * columns_);
    }

    void analyse(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const override {
        gather(work, piece, spectrum);
        along_.forward(spectrum, 2 * mirrors_in(piece), 1);
    }

    void synthesise(Complex<T>* spectrum, std::size_t piece, Complex<T>* work) const override {
        along_.inverse(spectrum, 2 * mirrors_in(piece), 1);
        scatter(spectrum, piece, work);
    }

    // With a single column there is no second transform, and a pair never leaves its registers.
    void correlate(Complex<T>* work, std::size_t piece, FilterPiece<T> filter,
                   Complex<T>* spare) const override {
        if (columns_ > 1) {
            gather(work, piece, spare);
            along_.correlate(spare, 2 * mirrors_in(piece), filter);
            scatter(spare, piece, work);
            return;
        }
        filter.visit([&](auto at) {
            for_each_pair(
                piece, [=](const Mirror<T>& mirror, auto low, auto high, auto first, auto second) {
                    Complex<T> a = work[low], b = work[high];
                    mirror.template apply<Real, false>(a, b);
                    a = times_conj(a, at(first));
                    b = times_conj(b, at(second));
                    mirror.template apply<Real, true>(a, b);
                    work[high] = b;
                    work[low] = a;
                });
        });
    }

    [[nodiscard]] std::size_t folded_size() const override {
        return columns_ > 1 || !Real ? 0 : Mirror<T>::folded_size * mirrors_.size();
    }

    void fold(const T* shared, T* folded) const override {
        for (std::size_t i = 0; i < mirrors_.size(); ++i) {
            mirrors_[i].fold(shared + 4 * i, folded + Mirror<T>::folded_size * i);
        }
    }

    void correlate_folded(Complex<T>* work, const T* folded) const override {
        for (const Mirror<T>& mirror : mirrors_) {
            Complex<T>*low = work + mirror.low, *high = work + mirror.high, a = *low, b = *high;
            Mirror<T>::apply_folded(folded, a, b);
            *high = b;
            *low = a;
            folded += Mirror<T>::folded_size;
        }
    }

    void finish(Complex<T>* work, Signals<T> signals) const override {
        deep_.inverse(work, 1, height_ * columns_);
        down_.inverse(work, planes_, columns_);
        const auto* samples = reinterpret_cast<const Vec<T>*>(work);
        T* const* arrays = signals.arrays;
        const std::size_t size = signals.count;
        const std::uint32_t* slots = signals.slots ? signals.slots : slots_.data();
        for (std::size_t i = 0; size < width && i < size * width; ++i) {
            arrays[i % width][i / width] =
                reinterpret_cast<const T*>(samples + slots[i / width])[i % width];
        }
        for (std::size_t i = 0, count = vectors_in(size); i < count; ++i) {
            const std::size_t start = vector_start<T>(i, size);
            Vec<T> tile[width];
            unroll<width>(IBFAST_UNROLLED(j) { tile[j] = samples[slots[start + j]]; });
            transpose(tile);
            unroll<width>(IBFAST_UNROLLED(j) { store(arrays[j] + start, tile[j]); });
        }
    }

  private:
    // Between the transformed columns and the piece's rows, which are not yet transformed.
    void gather(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const {
        for_each_pair(piece,
                      [&](const Mirror<T>& mirror, auto low, auto high, auto first, auto second) {
                          Complex<T> a = work[low], b = work[high];
                          mirror.template apply<Real, false>(a, b);
                          spectrum[first] = a;
                          spectrum[second] = b;
                      });
    }

    void scatter(const Complex<T>* spectrum, std::size_t piece, Complex<T>* work) const {
        for_each_pair(piece,
                      [&](const Mirror<T>& mirror, auto low, auto high, auto first, auto second) {
                          Complex<T> a = spectrum[first], b = spectrum[second];
                          mirror.template apply<Real, true>(a, b);
                          work[high] = b;
                          work[low] = a;
                      });
    }

    // Signals shorter than a vector are copied sample by sample instead.
    static std::size_t vectors_in(std::size_t size) {
        return size < width ? 0 : ceil_div(size, width);
    }
    [[nodiscard]] std::size_t mirrors_in(std::size_t piece) const {
        return std::min(per_piece_, mirrors_.size() - piece * per_piece_);
    }

    // Calls body(mirror, its two places in the work, its two places in the piece).
    template <class Body> IBFAST_INLINE void for_each_pair(std::size_t piece, Body body) const {
        const Mirror<T>* mirrors = mirrors_.data() + piece * per_piece_;
        const std::size_t count = mirrors_in(piece), columns = columns_;
        if (columns == 1) {
            for (std::size_t i = 0; i < count; ++i) {
                body(mirrors[i], mirrors[i].low, mirrors[i].high, 2 * i, 2 * i + 1);
            }
            return;
        }
        for (std::size_t i = 0; i < count; ++i) {
            const Mirror<T> mirror = mirrors[i];
            for (std::size_t c = 0; c < columns; ++c) {
                body(mirror, mirror.low * columns + c, mirror.high * columns + c,
                     2 * i * columns + c, (2 * i + 1) * columns + c);
            }
        }
    }

    std::size_t planes_, height_, columns_;
    ComplexFft<T> deep_, down_, along_;
    std::size_t per_piece_;
    std::vector<Mirror<T>> mirrors_;
    std::vector<std::uint32_t> slots_; // for each number, which vector of the work holds it
};

} // namespace ibfast::fft
