// Checks the core without Python: on another architecture, or under ThreadSanitizer.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>
#include <thread>
#include <vector>

#include "conv/conv.hpp"
#include "langevin/noise.hpp"
#include "linalg/gemm.hpp"
#include "objective/objective.hpp"

namespace {

using namespace ibfast;

std::atomic<int> failures = 0;

void expect(bool holds, const char* what, std::size_t size = 0) {
    if (!holds) {
        std::printf("failed: %s, size %zu\n", what, size);
        ++failures;
    }
}

template <class T> std::vector<T> draw(std::size_t size) {
    std::mt19937 random(size);
    std::vector<T> values(size);
    std::ranges::generate(values, [&] { return std::normal_distribution<T>()(random); });
    return values;
}

template <class T> bool close(const T* found, const std::vector<double>& wanted, double roundings) {
    double size = 1;
    for (const double value : wanted) {
        size = std::max(size, std::abs(value));
    }
    return std::ranges::all_of(wanted, [&](double value) {
        return std::abs(*found++ - value) <= roundings * std::numeric_limits<T>::epsilon() * size;
    });
}

template <class T>
void check_layer(Extent signal, Extent taps, std::size_t batch, std::size_t channels) {
    const auto along = [&](std::size_t Extent::* axis) {
        const auto length = static_cast<Axis::Index>(signal.*axis);
        return Axis{length, static_cast<Axis::Index>(taps.*axis), length};
    };
    const Axes axes{Axis{}, along(&Extent::rows), along(&Extent::columns)};
    const Convolution layer{{axes, channels, channels, true}, 1, layer_pairing(batch, 1)};
    const std::size_t size = signal.size(), count = batch * channels * size;
    const auto x = draw<T>(count), grad = draw<T>(count + 1),
               w = draw<T>(channels * channels * taps.size() + 2);
    std::vector<double> y(count), grad_x(count), grad_w(w.size() - 2);
    for (std::size_t to = 0; to < count; ++to) {
        const std::size_t example = to / size / channels, output = to / size % channels;
        for (std::size_t k = 0; k < channels * taps.size(); ++k) {
            const std::size_t row =
                (to % size / signal.columns + k % taps.size() / taps.columns) % signal.rows;
            const std::size_t column = (to % signal.columns + k % taps.columns) % signal.columns;
            const std::size_t from =
                (example * channels + k / taps.size()) * size + row * signal.columns + column;
            const std::size_t tap = output * channels * taps.size() + k;
            y[to] += double(w[tap]) * x[from];
            grad_x[from] += double(w[tap]) * grad[to];
            grad_w[tap] += double(x[from]) * grad[to];
        }
    }
    std::vector<T> a(count), b(count), c(grad_w.size());
    convolve(layer, x.data(), w.data(), a.data(), 3);
    convolve_backward(layer, x.data(), w.data(), grad.data(), b.data(), c.data(), 3);
    expect(close(a.data(), y, 50) && close(b.data(), grad_x, 50) && close(c.data(), grad_w, 200),
           "convolution", size);
}

template <class T> void check_noise() {
    std::vector<T> x(1 << 18);
    sgld_step<T>(x.data(), x.data(), x.size(), 0, 1, {1, 2, 3}, 3);
    double second = 0, fourth = 0;
    for (const double value : x) {
        second += value * value / double(x.size());
        fourth += std::pow(value, 4) / double(x.size());
    }
    expect(std::abs(second - 1) < 0.01 && std::abs(fourth - 3) < 0.1, "moments of the noise");
}

void check_objectives() {
    const std::size_t count = 900, size = 120;
    const auto values = draw<double>(count * size), weights = draw<double>(2 * size);
    std::vector<double> gradient(2 * size);
    double loss = 0;
    for (const double* row = values.data(); row < values.data() + values.size(); row += size) {
        double margin = 0;
        for (std::size_t i = 0; i < size; ++i) {
            margin += row[i] * weights[i] * weights[size + i];
        }
        loss += std::log1p(std::exp(-margin));
        for (std::size_t i = 0; i < 2 * size; ++i) {
            gradient[i] -=
                row[i % size] * weights[(i + size) % (2 * size)] / (1 + std::exp(margin));
        }
    }
    std::ranges::for_each(gradient, [&](double& value) { value /= loss; });
    const auto map = product_map(2, 0, size);
    LinearModel model(*map, {values.data(), count, size}, 1);
    const auto logistic = make_loss("logistic", {Targets::Kind::signs, count, 1});
    Objective screened(model, *logistic, {.threads = 3, .entrywise = false});
    Objective general(model, *logistic, {.threads = 3});
    for (int repeat = 0; repeat < 40; ++repeat) {
        Point point(2 * size);
        std::ranges::copy(weights, point.weights.data());
        (repeat % 2 == 0 ? screened : general).evaluate(point);
        expect(std::abs(point.log_loss[0] - std::log(loss)) < 1e-12 &&
                   close(point.gradient.data(), gradient, 100),
               "objective");
    }
}

// A plain linear model with several outputs and weighted examples, under the squared or softmax
// loss.
void check_outputs(std::size_t count, std::size_t outputs, bool squared) {
    const std::size_t size = 13, pitch = 16;
    auto rows = draw<double>(count * pitch), targets = draw<double>(count * outputs);
    const auto weights = draw<double>(size * outputs);
    std::vector<double> shares(count), gradient(weights.size());
    double loss = 0;
    for (std::size_t n = 0; n < count; ++n) {
        shares[n] = double(n % 3 + 1);
        std::vector<double> slopes(outputs);
        for (std::size_t i = 0; i < weights.size(); ++i) {
            slopes[i % outputs] += rows[n * pitch + i / outputs] * weights[i];
        }
        double total = 0;
        for (std::size_t k = 0; k < outputs; ++k) {
            slopes[k] = squared ? slopes[k] - targets[n * outputs + k] : std::exp(slopes[k]);
            total += squared ? slopes[k] * slopes[k] / 2 : slopes[k];
        }
        loss += shares[n] * (squared ? total : std::log(total / slopes[n % outputs]));
        for (std::size_t i = 0; i < weights.size(); ++i) {
            const std::size_t k = i % outputs;
            const double slope = squared ? slopes[k] : slopes[k] / total - (k == n % outputs);
            gradient[i] += shares[n] * slope * rows[n * pitch + i / outputs];
        }
    }
    for (std::size_t n = 0; !squared && n < count; ++n) {
        targets[n] = double(n % outputs);
    }
    std::ranges::for_each(gradient, [&](double& value) { value /= loss; });
    const auto map = fully_connected_map({size}, outputs);
    LinearModel model(*map, {rows.data(), count, pitch}, outputs);
    const auto kind = squared ? Targets::Kind::reals : Targets::Kind::classes;
    const auto criterion =
        make_loss(squared ? "squared" : "logistic",
                  {kind, count, outputs, targets.data(), nullptr, shares.data()});
    Point point(weights.size());
    std::ranges::copy(weights, point.weights.data());
    Objective(model, *criterion, {.threads = 3}).evaluate(point);
    expect(std::abs(point.log_loss[0] - std::log(loss)) < 1e-12 &&
               close(point.gradient.data(), gradient, 100),
           "several outputs", outputs);
}

// Each matrix is stored by rows or by columns, as its bit of `turned` says.
void check_product(ProductShape shape, unsigned turned, double keep) {
    const auto [rows, inner, columns] = shape;
    const auto left = draw<double>(rows * inner), right = draw<double>(inner * columns);
    auto found = draw<double>(rows * columns), wanted = found;
    const auto view = [&]<class T>(T* values, std::size_t height, std::size_t width, unsigned bit) {
        return turned & bit ? Strided<T>{values, 1, height} : Strided<T>{values, width};
    };
    const Factor a = view(left.data(), rows, inner, 1), b = view(right.data(), inner, columns, 2);
    for (std::size_t at = 0; at < wanted.size(); ++at) {
        double& sum = view(wanted.data(), rows, columns, 4)(at / columns, at % columns);
        sum *= keep;
        for (std::size_t k = 0; k < inner; ++k) {
            sum += a(at / columns, k) * b(k, at % columns);
        }
    }
    multiply(shape, a, b, keep, view(found.data(), rows, columns, 4));
    expect(close(found.data(), wanted, 50), "product", rows);
}

void check_products() {
    for (std::size_t outputs = 2; outputs < 28; ++outputs) {
        check_outputs(outputs * 11, outputs, true);
        check_outputs(outputs * 11, outputs, false);
    }
    for (unsigned turned = 0; turned < 8; ++turned) {
        for (std::size_t size = 0; size < 300; ++size) {
            check_product({size + 1, size * 7 % 150 + 1, size % 29 + 1}, turned, double(size % 3));
        }
    }
}

template <class T> void check_kernels() {
    for (std::size_t size = 1; size <= 256; ++size) {
        check_layer<T>({1, size}, {1, size}, size % 5 + 1, 1);
        check_layer<T>({size % 13 + 1, size % 17 + 1}, {size % 4 + 1, size % 6 + 1}, 3,
                       size % 3 + 1);
    }
    check_layer<T>({1, 1009}, {1, 500}, 9, 1);
    check_noise<T>();
}

void check_pool() {
    std::vector<std::jthread> callers(4);
    for (auto& caller : callers) {
        caller = std::jthread([] {
            check_layer<float>({1, 1024}, {1, 40}, 200, 1);
            check_objectives();
            check_layer<double>({32, 32}, {3, 3}, 24, 6);
        });
    }
}

} // namespace

int main() {
    const std::array<std::uint32_t, 4> known{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    expect(philox_words({0, 0, 0, 0}, 0) == known, "Philox");
    check_kernels<float>();
    check_kernels<double>();
    check_products();
    check_pool();
    std::printf("%d checks failed\n", failures.load());
    return failures > 0 ? 1 : 0;
}
