#include "linalg/gemm_lanes.hpp"

#include "linalg/accumulate.hpp"

namespace ibfast {
namespace {

// A block of c stays in registers, beside one row of b and one entry of a. With fewer than twelve
// sums, each would wait for its last multiply-add.
constexpr std::size_t block_rows = 4, block_columns = many_registers ? 4 : 3;
// A larger `a` pushes b's columns out of the L1 cache, where their even steps use only a few sets.
// They are then copied side by side, if they are no longer than this.
constexpr std::size_t cached_bytes = std::size_t{32} << 10, longest_packed = 64;

template <class T, class Out> struct Product {
    ProductShape shape;
    Strided<const T> a, b;
    Strided<Out> c;
    Epilogue epilogue;

    // Covers the columns from j on with blocks of up to C, and then of fewer.
    template <std::size_t C> void columns_from(std::size_t j) const {
        const bool packs = C > 1 && shape.inner <= longest_packed &&
                           shape.rows * shape.inner * sizeof(Vec<T>) > cached_bytes;
        for (; j + C <= shape.columns; j += C) {
            packs ? packed_columns<C>(j) : rows_from<block_rows*(C == 1 ? 2 : 1), C>(0, j);
        }
        if constexpr (C > 1) {
            columns_from<(C + 1) / 2>(j);
        }
    }

    template <std::size_t C> __attribute__((noinline)) void packed_columns(std::size_t j) const {
        alignas(Vec<T>) T packed[longest_packed * C * lanes<T>];
        const T* from = b.values + j * b.column_step;
        for (std::size_t k = 0; k < shape.inner; ++k, from += b.row_step) {
            unroll<C>(IBFAST_UNROLLED(v) {
                store(packed + (k * C + v) * lanes<T>, load(from + v * b.column_step));
            });
        }
        Product part = *this;
        part.b = {packed, C * lanes<T>, lanes<T>};
        part.c.values += j * c.column_step;
        part.rows_from<block_rows, C>(0, 0);
    }

    template <std::size_t R, std::size_t C>
    __attribute__((noinline)) void rows_from(std::size_t i, std::size_t j) const {
        const Product own = *this; // a copy, which no store can alias
        for (; i + R <= own.shape.rows; i += R) {
            own.block<R, C>(i, j);
        }
        if constexpr (R > 1) {
            if (i < own.shape.rows) {
                rows_from<R / 2, C>(i, j);
            }
        }
    }

    template <std::size_t R, std::size_t C>
    IBFAST_INLINE void block(std::size_t i, std::size_t j) const {
        const T *left = a.values + i * a.row_step, *right = b.values + j * b.column_step;
        Vec<T> sums[R * C];
        unroll<R * C>(IBFAST_UNROLLED(n) { sums[n] = Vec<T>(0); });
        std::size_t k = shape.inner;
        do {
            Vec<T> across[C];
            unroll<C>(IBFAST_UNROLLED(v) { across[v] = load(right + v * b.column_step); });
            unroll<R>(IBFAST_UNROLLED(r) {
                const Vec<T> entry = load(left + r * a.row_step);
                unroll<C>(IBFAST_UNROLLED(v) {
                    sums[r * C + v] = fma(entry, across[v], sums[r * C + v]);
                });
            });
            left += a.column_step;
            right += b.row_step;
        } while (--k > 0);
        Out* to = c.values + i * c.row_step + j * c.column_step;
        const auto for_each = [&](auto body) IBFAST_FORCED {
            unroll<R * C>(
                IBFAST_UNROLLED(n) { body(to + n / C * c.row_step + n % C * lanes<T>, sums[n]); });
        };
        using V = Vec<T>;
        if constexpr (std::is_same_v<T, Out>) {
            if (epilogue == Epilogue::rectify) {
                return for_each([](T* at, V sum)
                                    IBFAST_FORCED { store(at, select(sum < V(0), V(0), sum)); });
            }
            if (epilogue == Epilogue::gate) {
                return for_each([](T* at, V sum) IBFAST_FORCED {
                    store(at, select(load(at) > V(0), sum, V(0)));
                });
            }
        }
        epilogue == Epilogue::add
            ? for_each([](Out* at, V sum) IBFAST_FORCED { add_to(at, Out(1), sum); })
            : for_each([](Out* at, V sum) IBFAST_FORCED { add_to(at, Out(0), sum); });
    }
};

} // namespace

template <class T, class Out>
void multiply_lanes(ProductShape shape, Strided<const T> a, Strided<const T> b, Epilogue epilogue,
                    Strided<Out> c) {
    Product<T, Out>{shape, a, b, c, epilogue}.template columns_from<block_columns>(0);
}

template <class T> using Operand = Strided<const T>;
template void multiply_lanes(ProductShape, Operand<float>, Operand<float>, Epilogue,
                             Strided<float>);
template void multiply_lanes(ProductShape, Operand<float>, Operand<float>, Epilogue,
                             Strided<double>);
template void multiply_lanes(ProductShape, Operand<double>, Operand<double>, Epilogue,
                             Strided<double>);

} // namespace ibfast
