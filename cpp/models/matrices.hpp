// Networks whose predictors are matrices, or blocks of them.
#pragma once

#include <cstdint>
#include <span>

#include "models/map.hpp"
#include "models/model.hpp"

namespace ibfast {

// U times its transpose, for U of shape (size, width).
std::unique_ptr<Map> gram_map(std::size_t size, std::size_t width);

// Each example is one coordinate of the map's predictor. It keeps references to both.
std::unique_ptr<Model> entry_model(Map& map, std::span<const std::int64_t> places);

// The same for fully_connected_map(widths, columns) with two or more widths or, if `columns` is
// zero, for gram_map(widths[0], widths[1]). A pass costs in proportion to the entries and the
// width.
std::unique_ptr<Model> factored_entry_model(std::span<const std::int64_t> places,
                                            const std::vector<std::size_t>& widths,
                                            std::size_t columns);

// A layer is square blocks of these sizes, end to end. Each block of the predictor is its gain
// times the product of the layers' blocks, with the last layer on the left.
std::unique_ptr<Map> block_product_map(std::size_t depth, const std::vector<std::size_t>& sizes,
                                       const std::vector<double>& gains);

// Takes each layer to the inner map's by a matrix (its predictor's size, `size`), and the predictor
// back by the transpose. It keeps references to both.
std::unique_ptr<Map> transformed_map(Map& inner, const double* matrix, std::size_t size);

} // namespace ibfast
