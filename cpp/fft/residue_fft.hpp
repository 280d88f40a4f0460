// The FFT of vectors by factoring polynomials, for lengths of 1, 3, 5 or 7 times a power of two.
//
// A signal of length N is a polynomial modulo x^N - 1. With w = exp(-2 pi i / N), its residue
// modulo x^L - w^(fL) holds the frequencies f + jN/L. A pass of radix P cuts that into P blocks
// a[q] of length S, and the DFT over q of a[q] w^(fqS) gives P residues of length S. So a twiddle
// is constant along a block, and SIMD vectors stay whole until each is a residue of its own, a
// leaf. Only then are lanes shuffled, four leaves at a time, which meet the filter and come back in
// registers.
//
// A real residue modulo x^L - 1 has one modulo x^(L/2) - 1, which is real again, and one modulo
// x^(L/2) + 1, which is as good as a complex one modulo x^(L/4) + i.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/prefetcher.hpp"
#include "runtime/scratch.hpp"
#include "simd/complex.hpp"

namespace ibfast::fft {

// The first `count` numbers of a signal. The rest are read as zero, and not written.
template <class T> struct Row {
    T* values;
    std::size_t count;
};

// The order of a spectrum is private. Immutable, so threads may share it.
template <class T> class ResidueFft {
  public:
    using Inputs = std::span<const Row<const T>>;
    using Outputs = std::span<const Row<T>>;

    // From this thread's bounded cache. The length is also a multiple of four SIMD vectors.
    static std::shared_ptr<const ResidueFft> plan(std::size_t length, bool complex);
    // Rough cycles for one transform.
    static double cost(std::size_t length, bool complex);

    ResidueFft(std::size_t length, bool complex);

    // The factor by which a product of two spectra comes back too large.
    [[nodiscard]] double gain() const { return double(length_) / (complex_ ? 1 : 2); }
    [[nodiscard]] std::size_t size() const { return root_.end; } // of a spectrum
    // Room for so many spectra. The other methods take no other memory.
    Complex<T>* allocate(std::size_t count, Scratch& scratch) const;

    void analyse(Row<const T> signal, Complex<T>* spectrum) const;
    void synthesise(Complex<T>* spectrum, Row<T> signal) const; // overwrites the spectrum

    // Multiplies each signal's spectrum by the conjugate of `filter`. `work` is a spectrum for
    // each.
    void correlate(Inputs x, const Complex<T>* filter, Outputs y, Complex<T>* work,
                   Prefetcher& soon) const;
    // The adjoints of that, with a spectrum of `work` for each input. It adds to `grad_filter`, and
    // `grad_x` may be empty.
    void backward(Inputs x, Inputs grad, const Complex<T>* filter, Outputs grad_x,
                  Complex<T>* grad_filter, Complex<T>* work, Prefetcher& soon) const;

  private:
    // Lengths and places count complex vectors. A real residue has its first half in their real
    // parts and its second half in their imaginary parts.
    struct Pass {
        enum Kind : std::uint8_t {
            real,    // leaves a real residue first, and complex ones after it
            widen,   // halves the last real residue, and makes both halves complex
            complex, // on `count` residues in a row
        } kind;
        std::size_t radix, start, span, count = 1;
        std::vector<T> twiddles{}; // [count][radix - 1] pairs
    };
    // A stretch of the spectrum. One that overflows the L1 cache has parts, which go one by one.
    struct Node {
        std::size_t begin = 0, end = 0;
        std::vector<Pass> passes{};
        std::vector<Node> parts{};
    };
    struct Builder;
    struct Rows {
        Complex<T>* first;
        std::size_t count;
    };

    [[nodiscard]] std::size_t pitch() const { return size() | 1; } // spreads rows over cache sets
    template <bool Inverse, class Value>
    void transfer(std::span<const Row<Value>> signals, Complex<T>* work) const;
    template <bool Inverse> void run(const Pass& pass, Rows rows) const;
    template <class Body>
    void visit(const Node& node, Rows down, const Body& groups, Rows up) const;
    template <std::size_t K, class Body>
    void for_each_group(Rows rows, std::size_t begin, std::size_t end, Body body) const;
    template <bool Inverse> void transform(Complex<T>* spectrum) const;

    std::size_t length_;
    bool complex_;
    std::size_t front_ = 0;       // room for `widen`, and idle leaves that fill the first group
    std::size_t first_radix_ = 0; // a real signal's first pass is part of its transfer
    std::size_t head_ = 0; // after it, each group starts as one residue, and has a pass of its own
    Node root_;
    std::vector<T> group_twiddles_;
    Buffer<Complex<T>> leaf_twiddles_;
};

} // namespace ibfast::fft
