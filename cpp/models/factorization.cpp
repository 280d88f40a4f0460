// Matrix factorisation, beyond what a fully connected network already is.
#include <algorithm>

#include "linalg/gemm.hpp"
#include "models/matrices.hpp"
#include "models/slopes.hpp"
#include "runtime/buffer.hpp"
#include "simd/transpose.hpp"

namespace ibfast {
namespace {

class Gram final : public Map {
  public:
    Gram(std::size_t size, std::size_t width)
        : Map(size * width, size * size), size_(size), width_(width) {}

    void predict(const double* weights, double* predictor) override {
        multiply({size_, width_, size_}, {weights, width_}, {weights, 1, width_}, 0,
                 {predictor, size_});
    }

    void pull_back(const double* weights, const double* upstream, double* gradient) override {
        multiply({size_, size_, width_}, {upstream, size_}, {weights, width_}, 0,
                 {gradient, width_});
        multiply({size_, size_, width_}, {upstream, 1, size_}, {weights, width_}, 1,
                 {gradient, width_});
    }

    void push_forward(const double* weights, const double* move, double* change) override {
        multiply({size_, width_, size_}, {move, width_}, {weights, 1, width_}, 0, {change, size_});
        multiply({size_, width_, size_}, {weights, width_}, {move, 1, width_}, 1, {change, size_});
    }

  private:
    std::size_t size_, width_;
};

constexpr std::size_t entry_tile = 1024;

// The sum is the gradient in the whole predictor.
class Entries final : public Model {
  public:
    Entries(Map& map, std::span<const std::int64_t> places)
        : Model({.weights = map.weight_count,
                 .examples = places.size(),
                 .outputs = 1,
                 .sum = map.predictor_size,
                 .work = 1,
                 .tile = entry_tile,
                 .predictor = map.predictor_size}),
          map_(map), places_(places), predictor_(map.predictor_size) {}

    void prepare(const double* weights) override { map_.predict(weights, predictor_.data()); }

    void forward(const Tile& tile) const override {
        for (std::size_t i = 0; i < tile.size; ++i) {
            tile.values[i] = predictor_[places_[tile.examples[i]]];
        }
    }

    void accumulate(const Tile& tile, bool add, double* sum) const override {
        drop_negligible_slopes<double>(tile, 1);
        std::fill_n(sum, add ? 0 : sizes.sum, 0);
        for (std::size_t i = 0; i < tile.size; ++i) {
            sum[places_[tile.examples[i]]] += tile.values[i];
        }
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        map_.pull_back(weights, sum, gradient);
    }

    void write_predictor(std::size_t /*run*/, double* to) const override {
        std::copy_n(predictor_.data(), predictor_.size(), to);
    }

  private:
    Map& map_;
    std::span<const std::int64_t> places_;
    Buffer<double> predictor_;
};

// An entry is the inner product of two vectors: its row of the first factor, and its column of the
// other factors' product. So no step forms the matrix. One table holds the vectors of all rows and
// then of all columns, padded with zeros, and the sum is the gradient in that table.
class FactoredEntries final : public Model {
  public:
    FactoredEntries(std::unique_ptr<Map> rest, std::span<const std::int64_t> places,
                    std::size_t rows, std::size_t width)
        : Model({.weights = rows * width + (rest ? rest->weight_count : 0),
                 .examples = places.size(),
                 .outputs = 1,
                 .sum = (rows + (rest ? rest->predictor_size / width : 0)) *
                        whole_vectors<double>(width),
                 .work = whole_vectors<double>(width),
                 .tile = entry_tile,
                 .predictor = rows * (rest ? rest->predictor_size / width : rows)}),
          rest_(std::move(rest)), rows_(rows), width_(width), pitch_(sizes.work), table_(sizes.sum),
          columns_(rest_ ? rest_->predictor_size : 0) {
        for (const std::size_t place : places) {
            pairs_.push_back(
                {std::uint32_t(place % rows), std::uint32_t(place / rows + (rest_ ? rows : 0))});
        }
    }

    void prepare(const double* weights) override {
        copy_rows(rows_, weights, width_, table_.data(), pitch_);
        if (rest_) {
            rest_->predict(weights + rows_ * width_, columns_.data());
            copy_rows(columns_.size() / width_, columns_.data(), width_, &table_[rows_ * pitch_],
                      pitch_);
        }
    }

    void forward(const Tile& tile) const override {
        const Pair* pairs = pairs_.data();
        for (std::size_t i = 0, pitch = pitch_; i < tile.size; i += V::size) {
            V sums[V::size];
            unroll<V::size>(IBFAST_UNROLLED(n) { sums[n] = V(0); });
            for (const double* part = table_.data(); part < &table_[pitch]; part += V::size) {
                unroll<V::size>(IBFAST_UNROLLED(n) {
                    const auto [row, column] = pairs[tile.examples[i + n]];
                    sums[n] = fma(load(part + row * pitch), load(part + column * pitch), sums[n]);
                });
            }
            store(tile.values + i, lane_sums(sums));
        }
    }

    void accumulate(const Tile& tile, bool add, double* sum) const override {
        drop_negligible_slopes<double>(tile, 1);
        std::fill_n(sum, add ? 0 : sizes.sum, 0);
        const Pair* pairs = pairs_.data();
        const double *table = table_.data(), *slopes = tile.values;
        const Batch examples(tile.examples, tile.size);
        for (std::size_t k = 0, pitch = pitch_; k < pitch; k += V::size) {
            for (std::size_t first = 0; first < apart; ++first) {
                for (std::size_t i = first; i < examples.size(); i += apart) {
                    const Pair pair = pairs[examples[i]];
                    const std::size_t row = pair.row * pitch + k, column = pair.column * pitch + k;
                    const V slope(slopes[i]);
                    store(sum + row, fma(slope, load(table + column), load(sum + row)));
                    store(sum + column, fma(slope, load(table + row), load(sum + column)));
                }
            }
        }
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        copy_rows(rows_, sum, pitch_, gradient, width_);
        if (rest_) {
            copy_rows(columns_.size() / width_, sum + rows_ * pitch_, pitch_, columns_.data(),
                      width_);
            rest_->pull_back(weights + rows_ * width_, columns_.data(), gradient + rows_ * width_);
        }
    }

    // It is stored by columns.
    void write_predictor(std::size_t /*run*/, double* to) const override {
        multiply({sizes.predictor / rows_, width_, rows_},
                 {&table_[rest_ ? rows_ * pitch_ : 0], pitch_}, {table_.data(), 1, pitch_}, 0,
                 {to, rows_});
    }

  private:
    using V = Vec<double>;
    // Neighbouring entries often share a row, and each would wait for the other's sum.
    static constexpr std::size_t apart = 17;
    struct Pair {
        std::uint32_t row, column; // of the table
    };

    void copy_rows(std::size_t count, const double* from, std::size_t from_pitch, double* to,
                   std::size_t to_pitch) const {
        // Whole vectors go past a row's end, into what is written next, so the last rows go singly.
        const std::size_t width = width_, whole = width - width % V::size;
        double ones[V::size] = {};
        std::fill_n(ones, width - whole, 1);
        const auto inside = load(ones) != 0.0;
        for (std::size_t i = 0; i < count; ++i, from += from_pitch, to += to_pitch) {
            const bool singly = whole == width || i + V::size >= count;
            std::copy_n(from, singly ? width : whole, to);
            if (!singly) {
                store(to + whole, select(inside, load(from + whole), V(0)));
            }
        }
    }

    std::unique_ptr<Map> rest_; // the other factors, or null if the columns are the rows
    std::size_t rows_, width_, pitch_;
    std::vector<Pair> pairs_;
    Buffer<double> table_, columns_;
};

} // namespace

std::unique_ptr<Map> gram_map(std::size_t size, std::size_t width) {
    return std::make_unique<Gram>(size, width);
}

std::unique_ptr<Model> entry_model(Map& map, std::span<const std::int64_t> places) {
    return std::make_unique<Entries>(map, places);
}

std::unique_ptr<Model> factored_entry_model(std::span<const std::int64_t> places,
                                            const std::vector<std::size_t>& widths,
                                            std::size_t columns) {
    auto rest =
        columns > 0 ? fully_connected_map({widths.begin() + 1, widths.end()}, columns) : nullptr;
    return std::make_unique<FactoredEntries>(std::move(rest), places, widths[0], widths[1]);
}

} // namespace ibfast
