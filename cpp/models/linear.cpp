#include "models/linear.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/gemm.hpp"
#include "models/slopes.hpp"

namespace ibfast {
namespace {

using V = Vec<double>;

constexpr std::size_t tile_values = 32000;      // fit the L2 cache
constexpr std::size_t prefetched_values = 4096; // more would crowd the L1 cache
// With several outputs: long enough to repay packing the predictor, and no power of two, at which
// the outputs' rows would share a few sets of the cache.
constexpr std::size_t largest_product_tile = 120;

Model::Sizes sizes_of(const Map& map, const Rows& rows, std::size_t outputs) {
    const std::size_t fitting = tile_values / rows.pitch / Tile::padding * Tile::padding;
    const std::size_t largest = outputs == 1 ? LinearModel::largest_tile : largest_product_tile;
    return {.weights = map.weight_count,
            .examples = rows.count,
            .outputs = outputs,
            .sum = outputs == 1 ? rows.pitch : map.predictor_size,
            .work = outputs * rows.pitch,
            .tile = std::clamp(fitting, Tile::padding, largest),
            .scratch = rows.singles ? outputs : 0,
            .predictor = map.predictor_size};
}

bool any_negligible(const double* slopes, std::size_t size) {
    const std::size_t whole = size - size % V::size;
    V::batch_bool_type found(false);
    for (std::size_t i = 0; i < whole; i += V::size) {
        found = found || abs(load(slopes + i)) < least_slope<double>;
    }
    return any(found) || std::any_of(slopes + whole, slopes + size, [](double slope) {
               return std::abs(slope) < least_slope<double>;
           });
}

// As Rows::combine, without reading the rows whose slopes are negligible.
void combine_sparsely(const Rows& rows, const std::size_t* examples, double* slopes,
                      std::size_t size, double keep, double* sum) {
    std::size_t counted[LinearModel::largest_tile], count = 0;
    for (std::size_t i = 0; i < size; ++i) {
        counted[count] = examples[i];
        slopes[count] = slopes[i];
        count += std::abs(slopes[i]) < least_slope<double> ? 0 : 1;
    }
    rows.combine(counted, slopes, count, keep, sum);
}

class LinearInLanes final : public Model {
  public:
    LinearInLanes(std::unique_ptr<Map> map, const Rows& rows, std::size_t runs)
        : Model({.weights = map->weight_count,
                 .examples = rows.count,
                 .outputs = 1,
                 .sum = map->predictor_size,
                 .work = rows.pitch,
                 .tile = runs * std::clamp(tile_values / rows.pitch / Tile::padding * Tile::padding,
                                           2 * Tile::padding, LinearModel::largest_tile),
                 .runs = runs,
                 .predictor = map->predictor_size / runs}),
          map_(std::move(map)), rows_(rows), predictor_(sizes.sum) {}

    void prepare(const double* weights) override { map_->predict(weights, predictor_.data()); }

    void forward(const Tile& tile) const override {
        multiply({tile.size / tile.runs, sizes.predictor, tile.runs}, data(tile),
                 {predictor_.data(), tile.runs}, 0, {tile.values, tile.runs});
    }

    void accumulate(const Tile& tile, bool add, double* sum) const override {
        drop_negligible_slopes<double>(tile, 1);
        multiply({sizes.predictor, tile.size / tile.runs, tile.runs}, data(tile).transposed(),
                 {tile.values, tile.runs}, add, {sum, tile.runs});
    }

    void finish(const double* weights, const double* sum, double* gradient) override {
        map_->pull_back(weights, sum, gradient);
    }

    void write_predictor(std::size_t run, double* to) const override {
        for (std::size_t i = run; i < predictor_.size(); i += sizes.runs) {
            *to++ = predictor_[i];
        }
    }

  private:
    [[nodiscard]] Factor data(const Tile& tile) const {
        return {rows_[tile.first / tile.runs], rows_.pitch};
    }

    std::unique_ptr<Map> map_;
    Rows rows_;
    Buffer<double> predictor_;
};

} // namespace

std::unique_ptr<Model> linear_model_in_lanes(const Map& map, const Rows& rows, std::size_t runs) {
    constexpr std::size_t most_vectors = 3; // that a block of a matrix product takes
    runs = std::min(whole_vectors<double>(runs), most_vectors * V::size);
    auto wide = map.in_lanes(runs);
    return wide ? std::make_unique<LinearInLanes>(std::move(wide), rows, runs) : nullptr;
}

LinearModel::LinearModel(Map& map, const Rows& rows, std::size_t outputs)
    : Model(sizes_of(map, rows, outputs)), rows(rows), map_(map),
      columns_(map.predictor_size / outputs), predictor_(map.predictor_size + Rows::padding),
      narrowed_(rows.singles && outputs > 1 ? map.predictor_size : 0) {}

void LinearModel::prepare(const double* weights) {
    map_.predict(weights, predictor_.data());
    std::copy_n(predictor_.data(), narrowed_.size(), narrowed_.data());
}

void LinearModel::forward(const Tile& tile) const {
    if (sizes.outputs == 1) {
        for (std::size_t i = 0; i < tile.size; i += Rows::group) {
            rows.margins(tile.examples + i, predictor_.data(), tile.values + i);
        }
        return;
    }
    const auto product = [&]<class T>(const T* data, const T* predictor) {
        multiply<T, double>({tile.size, columns_, sizes.outputs},
                            {data, rows.pitch, 1, tile.examples}, {predictor, 1, columns_}, 0,
                            {tile.values, 1, tile.pitch});
    };
    rows.singles ? product(rows.singles, narrowed_.data())
                 : product(rows.values, predictor_.data());
}

template <class T>
void LinearModel::accumulate_outputs(const T* data, const Tile& tile, bool add, double* sum) const {
    drop_negligible_slopes<T>(tile, sizes.outputs);
    const T* slopes = nullptr;
    if constexpr (std::is_same_v<T, double>) {
        slopes = tile.values;
    } else {
        slopes = static_cast<T*>(tile.scratch);
        std::copy_n(tile.values, sizes.outputs * tile.pitch, static_cast<T*>(tile.scratch));
    }
    multiply<T, double>({sizes.outputs, tile.size, columns_}, {slopes, tile.pitch},
                        {data, rows.pitch, 1, tile.examples}, add, {sum, columns_});
}

void LinearModel::accumulate(const Tile& tile, bool add, double* sum) const {
    if (sizes.outputs > 1) {
        rows.singles ? accumulate_outputs(rows.singles, tile, add, sum)
                     : accumulate_outputs(rows.values, tile, add, sum);
        return;
    }
    double keep = add ? 1 : 0;
    for (std::size_t i = 0; i < tile.size; i += largest_tile, keep = 1) {
        const std::size_t size = std::min(largest_tile, tile.size - i);
        if (any_negligible(tile.values + i, size)) {
            combine_sparsely(rows, tile.examples + i, tile.values + i, size, keep, sum);
        } else {
            rows.combine(tile.examples + i, tile.values + i, size, keep, sum);
        }
    }
}

void LinearModel::prefetch(Batch examples) const {
    const std::size_t most = rows.values ? prefetched_values / rows.pitch : 0;
    for (std::size_t n = 0; n < std::min(examples.size(), most); ++n) {
        for (std::size_t i = 0; i < rows.pitch; i += cache_line / sizeof(double)) {
            __builtin_prefetch(rows[examples[n]] + i);
        }
    }
}

} // namespace ibfast
