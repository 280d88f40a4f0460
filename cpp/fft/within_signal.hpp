// The real FFT with all vector lanes on one signal: along its rows while the columns are
// transformed, then, after a transposition, across a band of rows while those are.
//
// For a vector of length R C cut into rows, X[k + R j] = sum over c of
// exp(-2 pi i jc / C) exp(-2 pi i kc / RC) X_c[k], where X_c is the spectrum of column c. An image
// lacks the middle factor, the twist.
#pragma once

#include "fft/mirror.hpp"
#include "fft/real_fft.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast::fft {

template <class T, bool Twisted> class WithinSignal final : public RealFft<T> {
    static constexpr std::size_t width = lanes<T>;
    static constexpr std::size_t pairs = width / 2; // mirrored pairs of rows in a band

  public:
    explicit WithinSignal(const Layout& layout)
        : half_(layout.rows / 2), columns_(layout.columns), vectors_(ceil_div(columns_, width)),
          bands_(ceil_div(mirror_count(half_), pairs)),
          per_piece_(std::max<std::size_t>(1, 6144 / (columns_ * sizeof(Complex<T>)))),
          down_(half_), along_(columns_), twists_(Twisted ? bands_ * vectors_ * width : 0) {
        for (std::size_t i = 0; i < bands_ * pairs; ++i) {
            // Spare lanes of the last band repeat its last pair.
            const std::size_t k = std::min(i, mirror_count(half_) - 1);
            Mirror<T>& mirror = mirrors_.emplace_back(down_, half_, k);
            mirror.low *= vectors_;
            mirror.high *= vectors_;
            if (Twisted) {
                set_twists(2 * i, k);
                set_twists(2 * i + 1, half_ - k);
            }
        }
    }

    static double cost(const Layout& layout) {
        const std::size_t half = layout.rows / 2, vectors = ceil_div(layout.columns, width);
        const auto bands = static_cast<double>(ceil_div(mirror_count(half), pairs));
        const double cache = layout.columns * sizeof(Complex<T>) > 16384 ? 1.3 : 1.0;
        return 80 + static_cast<double>(half * vectors) * (std::max(passes_cost(half), 2.0) + 0.5) +
               bands * static_cast<double>(vectors * width) * (Twisted ? 8 : 6.5) +
               bands * static_cast<double>(layout.columns) * (passes_cost(layout.columns) + 1) *
                   cache;
    }

    [[nodiscard]] std::size_t signals_per_tile() const override { return 1; }
    [[nodiscard]] std::size_t work_size() const override { return half_ * vectors_; }
    [[nodiscard]] std::size_t pieces() const override { return ceil_div(bands_, per_piece_); }
    [[nodiscard]] std::size_t piece_size(std::size_t piece) const override {
        return bands_in(piece) * columns_;
    }

    void begin(const T* const* signals, Complex<T>* work) const override {
        down_.forward_from(signals[0], columns_, work);
    }

    void analyse(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const override {
        gather(work, piece, spectrum);
        along_.forward(spectrum, bands_in(piece), 1);
    }

    void synthesise(Complex<T>* spectrum, std::size_t piece, Complex<T>* work) const override {
        along_.inverse(spectrum, bands_in(piece), 1);
        scatter(spectrum, piece, work);
    }

    void correlate(Complex<T>* work, std::size_t piece, FilterPiece<T> filter,
                   Complex<T>* spare) const override {
        gather(work, piece, spare);
        along_.correlate(spare, bands_in(piece), filter);
        scatter(spare, piece, work);
    }

    void finish(Complex<T>* work, T* const* signals) const override {
        down_.inverse_to(work, columns_, signals[0]);
    }

  private:
    // Between the transformed columns and the piece's rows, which are not yet transformed.
    void gather(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const {
        for_each_tile(piece, [&](const Mirror<T>* mirrors, const Complex<T>* twists,
                                 std::size_t vector, std::size_t place) {
            Vec<T> re[width], im[width];
            unroll<pairs>(IBFAST_UNROLLED(i) {
                Complex<T> a = work[mirrors[i].low + vector], b = work[mirrors[i].high + vector];
                mirrors[i].template apply<false>(a, b);
                if constexpr (Twisted) {
                    a = a * twists[2 * i];
                    b = b * twists[2 * i + 1];
                }
                re[2 * i] = a.re, re[2 * i + 1] = b.re;
                im[2 * i] = a.im, im[2 * i + 1] = b.im;
            });
            transpose(re);
            unroll<width>(IBFAST_UNROLLED(i) { spectrum[place + i].re = re[i]; });
            transpose(im);
            unroll<width>(IBFAST_UNROLLED(i) { spectrum[place + i].im = im[i]; });
        });
    }

    void scatter(const Complex<T>* spectrum, std::size_t piece, Complex<T>* work) const {
        for_each_tile(piece, [&](const Mirror<T>* mirrors, const Complex<T>* twists,
                                 std::size_t vector, std::size_t place) {
            Vec<T> re[width], im[width];
            unroll<width>(IBFAST_UNROLLED(i) { re[i] = spectrum[place + i].re; });
            transpose(re);
            unroll<width>(IBFAST_UNROLLED(i) { im[i] = spectrum[place + i].im; });
            transpose(im);
            unroll<pairs>(IBFAST_UNROLLED(i) {
                Complex<T> a{re[2 * i], im[2 * i]}, b{re[2 * i + 1], im[2 * i + 1]};
                if constexpr (Twisted) {
                    a = times_conj(a, twists[2 * i]);
                    b = times_conj(b, twists[2 * i + 1]);
                }
                mirrors[i].template apply<true>(a, b);
                work[mirrors[i].high + vector] = b;
                work[mirrors[i].low + vector] = a;
            });
        });
    }

    [[nodiscard]] std::size_t bands_in(std::size_t piece) const {
        return std::min(per_piece_, bands_ - piece * per_piece_);
    }

    // `row` counts through the lanes of all bands, and holds column frequency k.
    void set_twists(std::size_t row, std::size_t k) {
        for (std::size_t vector = 0; vector < vectors_; ++vector) {
            T re[width], im[width];
            for (std::size_t lane = 0; lane < width; ++lane) {
                const std::size_t column = vector_start<T>(vector, columns_) + lane;
                const auto root = unit_root(k * column, 2 * half_ * columns_);
                re[lane] = T(root.real());
                im[lane] = T(root.imag());
            }
            twists_[(row / width * vectors_ + vector) * width + row % width] = {load(re), load(im)};
        }
    }

    // Calls body(the band's mirrors, the tile's twists, its vector in a row, its place in the
    // piece) for each square tile.
    template <class Body> IBFAST_INLINE void for_each_tile(std::size_t piece, Body body) const {
        const std::size_t first = piece * per_piece_, count = bands_in(piece);
        const std::size_t vectors = vectors_, columns = columns_;
        const Mirror<T>* mirrors = mirrors_.data() + first * pairs;
        const Complex<T>* twists = twists_.data() + (Twisted ? first * vectors * width : 0);
        for (std::size_t band = 0, vector = 0; band < count; twists += Twisted ? width : 0) {
            body(mirrors + band * pairs, twists, vector,
                 band * columns + vector_start<T>(vector, columns));
            if (++vector == vectors) {
                vector = 0;
                ++band;
            }
        }
    }

    std::size_t half_, columns_, vectors_, bands_, per_piece_;
    ComplexFft<T> down_, along_;
    std::vector<Mirror<T>> mirrors_;
    Buffer<Complex<T>> twists_; // [band][vector][row of the band]
};

} // namespace ibfast::fft
