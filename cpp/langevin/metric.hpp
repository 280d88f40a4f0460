// The root R of each chain's metric R R', held in arrays like x. Their number gives its form:
//   1:      R = diag(d);
//   dim:    its columns;
//   others: R = diag(d) (I + sum c[j] u[j] u[j]'), as d, then c, then each u[j]. The sum ends at
//   the
//           first c[j] of 0. This form is for blocks in which each chain is contiguous.
// langevin/_metric.py fits them.
#pragma once

#include <algorithm>

#include "langevin/block.hpp"
#include "linalg/dense.hpp"

namespace ibfast {

struct Metric {
    std::size_t arrays;
    const double* root = nullptr;

    // out = R in
    void colour(const Block& block, const double* in, double* out) const {
        if (arrays != block.dim) {
            std::copy_n(in, block.values(), out);
            stretch(block, out);
            std::transform(out, out + block.values(), root, out, std::multiplies<>());
            return;
        }
        std::fill_n(out, block.values(), 0);
        for (std::size_t j = 0; j < block.dim; ++j) {
            block.for_each([=, column = root + j * block.values()](auto c, auto, auto at) {
                out[at] += column[at] * in[block.at(c, j)];
            });
        }
    }

    // out = R' in
    void whiten(const Block& block, const double* in, double* out) const {
        if (arrays != block.dim) {
            std::transform(in, in + block.values(), root, out, std::multiplies<>());
            stretch(block, out);
            return;
        }
        std::fill_n(out, block.values(), 0);
        for (std::size_t j = 0; j < block.dim; ++j) {
            const double* column = root + j * block.values();
            if (block.chain_stride == 1) {
                block.for_each(
                    [=](auto c, auto, auto at) { out[block.at(c, j)] += column[at] * in[at]; });
                continue;
            }
            for (std::size_t first = 0; first < block.values(); first += block.dim) {
                out[first + j] = dot(column + first, in + first, block.dim);
            }
        }
    }

  private:
    // The u[j] are orthonormal, so they can act in turn.
    void stretch(const Block& block, double* values) const {
        const std::size_t size = block.values(), dim = block.dim;
        for (std::size_t first = 0; arrays > 1 && first < size; first += dim) {
            const double* c = root + size + first;
            double* own = values + first;
            for (std::size_t j = 0; j + 2 < arrays && c[j] != 0; ++j) {
                const double* u = c + (j + 1) * size;
                add_scaled(own, c[j] * dot(u, own, dim), u, own, dim);
            }
        }
    }
};

} // namespace ibfast
