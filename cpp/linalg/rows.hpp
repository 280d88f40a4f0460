// The data matrix, and products with chosen rows of it.
#pragma once

#include <cstddef>

namespace ibfast {

// One example a row, padded with zeros to a pitch that is a multiple of `padding`.
struct Rows {
    static constexpr std::size_t padding = 8, group = 8;

    const double* values;
    std::size_t count, pitch;
    const float* singles = nullptr; // in place of `values`: they halve what a pass has to read

    const double* operator[](std::size_t row) const { return values + row * pitch; }

    [[nodiscard]] double norm(std::size_t row) const;
    [[nodiscard]] double margin(std::size_t row, const double* vector) const;

    // The inner products of `group` rows with `vector`. Each one's bits depend on its own row
    // alone.
    void margins(const std::size_t* rows, const double* vector, double* margins) const;

    // sum = keep * sum + the rows times their weights. If `keep` is 0, `sum` is not read.
    void combine(const std::size_t* rows, const double* weights, std::size_t size, double keep,
                 double* sum) const;

    // The inner product of every row with `vector`.
    void all_margins(const double* vector, double* margins, std::size_t threads) const;
};

} // namespace ibfast
