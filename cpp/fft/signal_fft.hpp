// The FFT of signals, images and volumes, in stages that a convolution can fuse in cache.
//
// A signal is a stack of matrices: an image or a volume as it is, or a long vector cut into rows.
// The columns are transformed first, then the stack, and then each row in turn. Real columns take a
// complex FFT of half their length, which gives the rows / 2 + 1 frequencies that they need.
// Different signals never share a complex number, so none can spoil another's accuracy.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "fft/complex_fft.hpp"

namespace ibfast::fft {

struct Layout {
    std::size_t planes = 1, rows = 0, columns = 0; // all smooth. A real signal's rows are even
    bool complex = false;
    bool one_dimensional = false;
    // Whether each vector lane holds its own signal. If not, lanes run along one signal's rows, and
    // there must be at least as many columns as lanes.
    bool across_signals = false;

    // The length of the complex FFT down the columns.
    [[nodiscard]] std::size_t height() const { return complex ? rows : rows / 2; }
    [[nodiscard]] std::size_t size() const { return planes * rows * columns; }
    // The factor by which a product of two spectra comes back too large. No transform is
    // normalised, and a real signal's spectrum is twice its DFT.
    [[nodiscard]] double gain() const { return static_cast<double>(size() * (complex ? 1 : 4)); }

    bool operator==(const Layout&) const = default;
};

// One array for each signal of a tile, with its first `count` numbers: the rest are read as zero,
// and not written. A complex sample is two numbers.
template <class T> struct Signals {
    T* const* arrays;
    std::size_t count;
    // If given, a selection from the plan's `slots()`, which says where on the grid each number is.
    const std::uint32_t* slots = nullptr;
};

// Rough cycles for one transform of a tile.
template <class T> double cost(const Layout& layout);

// The spectrum of a tile of signals comes in `pieces()` parts that each fit the L1 cache. Its order
// is private, but the same for all signals, so spectra can be multiplied element by element.
// Immutable, so threads may share it; each brings its own `work`.
template <class T> class SignalFft {
  public:
    virtual ~SignalFft() = default;

    [[nodiscard]] virtual std::size_t signals_per_tile() const = 0;
    [[nodiscard]] virtual std::size_t work_size() const = 0;
    [[nodiscard]] virtual std::size_t pieces() const = 0;
    [[nodiscard]] virtual std::size_t piece_size(std::size_t piece) const = 0; // first is largest
    // A label for each number of a signal. Empty for a plan that cannot reorder them as it loads.
    [[nodiscard]] virtual std::span<const std::uint32_t> slots() const { return {}; }

    // Forward: begin, then analyse each piece.
    virtual void begin(Signals<const T> signals, Complex<T>* work) const = 0;
    virtual void analyse(const Complex<T>* work, std::size_t piece, Complex<T>* spectrum) const = 0;

    // Inverse: synthesise each piece, then finish. Both overwrite their input. A piece touches only
    // its own part of `work`, so it can go back there before the next is analysed.
    virtual void synthesise(Complex<T>* spectrum, std::size_t piece, Complex<T>* work) const = 0;
    virtual void finish(Complex<T>* work, Signals<T> signals) const = 0;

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
template <class T> std::shared_ptr<const SignalFft<T>> plan(const Layout& layout);

} // namespace ibfast::fft
