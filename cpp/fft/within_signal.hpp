// The FFT with all vector lanes on one signal: along its rows while the columns are
// transformed, then, after a transposition, across a band of rows while those are.
//
// For a vector of length R C cut into rows, X[k + R j] = sum over c of
// exp(-2 pi i jc / C) exp(-2 pi i kc / RC) X_c[k], where X_c is the spectrum of column c. An image
// or a volume lacks the middle factor, the twist.
#pragma once

#include "fft/mirror.hpp"
#include "fft/signal_fft.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast::fft {

// Between a vector of complex numbers and their (real, imaginary) pairs in memory.
template <class T> IBFAST_INLINE Complex<T> load_pairs(const T* pairs) {
    const auto values =
        Vec<std::complex<T>>::load_unaligned(reinterpret_cast<const std::complex<T>*>(pairs));
    return {values.real(), values.imag()};
}
template <class T> IBFAST_INLINE void store_pairs(T* pairs, Complex<T> value) {
    Vec<std::complex<T>>(value.re, value.im)
        .store_unaligned(reinterpret_cast<std::complex<T>*>(pairs));
}

template <class T, bool Real, bool Twisted> class WithinSignal final : public SignalFft<T> {
    static constexpr std::size_t width = lanes<T>;
    static constexpr std::size_t pairs = width / 2; // mirrored pairs of rows in a band
    static constexpr std::size_t parts = Real ? 1 : 2;

  public:
    explicit WithinSignal(const Layout& layout)
        : planes_(layout.planes), height_(layout.height()), columns_(layout.columns),
          vectors_(ceil_div(columns_, width)), bands_(ceil_div(mirror_count(layout), pairs)),
          per_piece_(std::max<std::size_t>(1, 6144 / (columns_ * sizeof(Complex<T>)))),
          deep_(planes_), down_(height_), along_(columns_), mirrors_(mirrors(layout, deep_, down_)),
          twists_(Twisted ? bands_ * vectors_ * width : 0) {
        const std::size_t last = mirrors_.size() - 1; // spare lanes of the last band repeat it
        mirrors_.resize(bands_ * pairs, Mirror<T>(mirrors_[last]));
        for (std::size_t i = 0; i < mirrors_.size(); ++i) {
            mirrors_[i].low *= vectors_;
            mirrors_[i].high *= vectors_;
            if (const std::size_t k = std::min(i, last); Twisted) {
                set_twists(2 * i, Real ? k : 2 * k, layout.size());
                set_twists(2 * i + 1, Real ? height_ - k : std::min(2 * k + 1, height_ - 1),
                           layout.size());
            }
        }
    }

    static double cost(const Layout& layout) {
        const std::size_t vectors = ceil_div(layout.columns, width);
        const auto size = static_cast<double>(layout.planes * layout.height() * vectors);
        const auto bands = static_cast<double>(ceil_div(mirror_count(layout), pairs));
        const double passes = std::max(passes_cost(layout.height()), 2.0) +
                              passes_cost(layout.planes) + (Real ? 0.5 : 2.5);
        const double rows = layout.columns * sizeof(Complex<T>) > 16384 ? 1.3 : 1.0;
        const double bytes = size * sizeof(Complex<T>);
        const double cache = bytes <= 17e3 ? 1.0 : bytes <= 2e5 ? 1.15 : bytes <= 4e6 ? 1.5 : 2.5;
        return 80 + cache * (size * passes +
                             bands * static_cast<double>(vectors * width) * (Twisted ? 8 : 6.5) +
                             bands * static_cast<double>(layout.columns) *
                                 (passes_cost(layout.columns) + 1) * rows);
    }

    [[nodiscard]] std::size_t signals_per_tile() const override { return 1; }
    [[nodiscard]] std::size_t work_size() const override { return planes_ * height_ * vectors_; }
    [[nodiscard]] std::size_t pieces() const override { return ceil_div(bands_, per_piece_); }
    [[nodiscard]] std::size_t piece_size(std::size_t piece) const override {
        return bands_in(piece) * columns_;
    }

    void begin(Signals<const T> signals, Complex<T>* work) const override {
        for (std::size_t plane = 0; plane < planes_; ++plane, work += height_ * vectors_) {
            T tail[4 * width] = {};
            const Padded<const T> matrix = plane_of(signals, plane, tail);
            if (matrix.count == 0) {
                std::fill_n(work, height_ * vectors_, Complex<T>{Vec<T>(0), Vec<T>(0)});
                continue;
            }
            const std::size_t kept = std::min(matrix.count, matrix.span);
            if (matrix.count < plane_size()) {
                std::copy_n(matrix.values + matrix.count - kept, kept, tail + matrix.span - kept);
            }
            if constexpr (Real) {
                down_.forward_from(matrix, columns_, work);
            } else {
                for_each_sample(matrix, work, [](const T* pairs, Complex<T>& value) {
                    value = load_pairs(pairs);
                });
                down_.forward(work, 1, vectors_);
            }
        }
        deep_.forward(work - work_size(), 1, height_ * vectors_);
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

    void finish(Complex<T>* work, Signals<T> signals) const override {
        deep_.inverse(work, 1, height_ * vectors_);
        for (std::size_t plane = 0; plane * plane_size() < signals.count;
             ++plane, work += height_ * vectors_) {
            T tail[4 * width];
            const Padded<T> matrix = plane_of(signals, plane, tail);
            if constexpr (Real) {
                down_.inverse_to(work, columns_, matrix);
            } else {
                down_.inverse(work, 1, vectors_);
                for_each_sample(matrix, work, [](T* pairs, const Complex<T>& value) {
                    store_pairs(pairs, value);
                });
            }
            const std::size_t cut = matrix.count % (parts * columns_) % matrix.span;
            std::copy_n(tail + matrix.span - cut, cut, matrix.values + matrix.count - cut);
        }
    }

  private:
    [[nodiscard]] std::size_t plane_size() const { return 2 * height_ * columns_; }

    template <class Value>
    Padded<Value> plane_of(Signals<Value> signals, std::size_t plane, T* tail) const {
        const std::size_t start = std::min(plane * plane_size(), signals.count);
        return {signals.arrays[0] + start, std::min(signals.count - start, plane_size()),
                parts * width, tail};
    }

    // Calls body(a vector of complex samples, its place in the work) for one plane.
    template <class Value, class Body>
    void for_each_sample(Padded<Value> matrix, Complex<T>* work, Body body) const {
        const std::size_t height = height_, vectors = vectors_, columns = columns_;
        for (std::size_t row = 0; row < height; ++row) {
            for (std::size_t i = 0; i < vectors; ++i) {
                body(matrix.at(2 * (row * columns + vector_start<T>(i, columns))), *work++);
            }
        }
    }

    // Between the transformed columns and the piece's rows, which are not yet transformed.
    void gather(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const {
        for_each_tile(piece, [&](const Mirror<T>* mirrors, const Complex<T>* twists,
                                 std::size_t vector, std::size_t place) {
            Vec<T> re[width], im[width];
            unroll<pairs>(IBFAST_UNROLLED(i) {
                Complex<T> a = work[mirrors[i].low + vector], b = work[mirrors[i].high + vector];
                mirrors[i].template apply<Real, false>(a, b);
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
                mirrors[i].template apply<Real, true>(a, b);
                work[mirrors[i].high + vector] = b;
                work[mirrors[i].low + vector] = a;
            });
        });
    }

    [[nodiscard]] std::size_t bands_in(std::size_t piece) const {
        return std::min(per_piece_, bands_ - piece * per_piece_);
    }

    // `row` counts through the lanes of all bands, and holds column frequency k.
    void set_twists(std::size_t row, std::size_t k, std::size_t length) {
        for (std::size_t vector = 0; vector < vectors_; ++vector) {
            T re[width], im[width];
            for (std::size_t lane = 0; lane < width; ++lane) {
                const std::size_t column = vector_start<T>(vector, columns_) + lane;
                const auto root = unit_root(k * column, length);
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

    std::size_t planes_, height_, columns_, vectors_, bands_, per_piece_;
    ComplexFft<T> deep_, down_, along_;
    std::vector<Mirror<T>> mirrors_;
    Buffer<Complex<T>> twists_; // [band][vector][row of the band]
};

} // namespace ibfast::fft
