#include "langevin/matrix.hpp"

#include "linalg/dense.hpp"

namespace ibfast {

void Matrix::apply(const Block& block, const double* __restrict in, double* __restrict out) const {
    const double* values = values_.data();
    if (values_.size() == dim_) {
        block.for_each([=](auto, auto i, auto at) { out[at] = values[i] * in[at]; });
    } else if (block.chain_stride == 1) {
        std::fill_n(out, block.values(), 0);
        for (std::size_t j = 0; j < dim_; ++j) {
            const double* column = in + block.at(0, j);
            block.for_each([=, dim = dim_](auto c, auto i, auto at) {
                out[at] += values[i * dim + j] * column[c];
            });
        }
    } else {
        block.for_each([=, dim = dim_](auto c, auto i, auto at) {
            out[at] = dot(values + i * dim, in + c * dim, dim);
        });
    }
}

} // namespace ibfast
