// The FFT of real signals and images, in stages that a convolution can fuse in cache.
//
// A signal is a matrix with an even number of rows: an image as it is, or a long vector cut into
// rows. Its columns are transformed first, as a complex FFT of half the length, which gives the
// rows / 2 + 1 frequencies that a real signal needs. Each of those rows is then transformed in
// turn. Different signals never share a complex number, so none can spoil another's accuracy.
#pragma once

#include <memory>

#include "fft/complex_fft.hpp"

namespace ibfast::fft {

struct Layout {
    std::size_t rows = 0, columns = 0; // rows is even, and both are smooth
    bool one_dimensional = false;
    // Whether each vector lane holds its own signal. If not, lanes run along one signal's rows, and
    // there must be at least as many columns as lanes.
    bool across_signals = false;

    bool operator==(const Layout&) const = default;
};

// Rough cycles for one transform of a tile.
template <class T> double cost(const Layout& layout);

// The spectrum of a tile of signals comes in `pieces()` parts that each fit the L1 cache. Its order
// is private, but the same for all signals, so spectra can be multiplied element by element.
// Immutable, so threads may share it; each brings its own `work`.
template <class T> class RealFft {
  public:
    // A spectrum is twice the unnormalised DFT, and the inverse is unnormalised too.
    static constexpr double gain = 2;

    virtual ~RealFft() = default;

    [[nodiscard]] virtual std::size_t signals_per_tile() const = 0;
    [[nodiscard]] virtual std::size_t work_size() const = 0;
    [[nodiscard]] virtual std::size_t pieces() const = 0;
    [[nodiscard]] virtual std::size_t piece_size(std::size_t piece) const = 0; // first is largest

    // Forward: begin, then analyse each piece.
    virtual void begin(const T* const* signals, Complex<T>* work) const = 0;
    virtual void analyse(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const = 0;

    // Inverse: synthesise each piece, then finish. Both overwrite their input. A piece touches only
    // its own part of `work`, so it can go back there before the next is analysed.
    virtual void synthesise(Complex<T>* spectrum, std::size_t piece, Complex<T>* work) const = 0;
    virtual void finish(Complex<T>* work, T* const* signals) const = 0;

    // Between begin and finish: multiplies one piece by the conjugate of `filter`.
    virtual void correlate(Complex<T>* work, std::size_t piece, FilterPiece<T> filter,
                           Complex<T>* spare) const = 0;

    // Some layouts can do that for all pieces with half the operations, once a filter that all
    // lanes share is folded into `folded_size()` numbers. For the others that size is zero.
    [[nodiscard]] virtual std::size_t folded_size() const { return 0; }
    virtual void fold(const T* /*shared*/, T* /*folded*/) const {}
    virtual void correlate_folded(Complex<T>* /*work*/, const T* /*folded*/) const {}
};

// A plan from this thread's bounded cache.
template <class T> std::shared_ptr<const RealFft<T>> plan(const Layout& layout);

} // namespace ibfast::fft
