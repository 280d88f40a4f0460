// Convolution. Shapes are checked and broadcast here, which keeps small calls quick.
#include "conv/conv.hpp"

#include <cmath>

#include "bindings/arrays.hpp"

namespace ibfast::bindings {
namespace {

// As numbered in kernels/_convolve.py.
enum class Mode : std::uint8_t { circular, centered, full, same, valid, causal };

[[noreturn]] void refuse(ShapeView x, ShapeView w, const std::string& expected) {
    throw py::value_error("x has shape " + text(x) + " and w has shape " + text(w) + "; expected " +
                          expected);
}

void require_axes(const char* name, ShapeView shape, std::size_t ndim) {
    constexpr std::array axes{"a last axis that is", "two last axes that are",
                              "three last axes that are"};
    require(ndim >= 1 && ndim <= axes.size(), "ndim must be 1, 2 or 3");
    if (shape.size() < ndim || std::ranges::count(shape.last(ndim), 0) > 0) {
        throw py::value_error(std::string(name) + " has shape " + text(shape) + "; expected " +
                              axes[ndim - 1] + " not empty");
    }
}

// The size of the axis `back` places from the end, where missing axes count as 1.
py::ssize_t axis(ShapeView shape, std::size_t back) {
    return back < shape.size() ? shape[shape.size() - 1 - back] : 1;
}

Axis axis_in(Mode mode, Axis::Index signal, Axis::Index taps) {
    switch (mode) {
    case Mode::circular:
        return {signal, taps, signal, 0};
    case Mode::centered:
        return {signal, taps, signal, (taps - 1) / 2};
    case Mode::full:
        return {signal, taps, signal + taps - 1, taps - 1};
    case Mode::same:
        return {signal, taps, signal, taps / 2};
    case Mode::valid: // as in SciPy, an axis of length 1 broadcasts
        return signal == 1 ? Axis{1, taps, taps, taps - 1} : Axis{signal, taps, signal - taps + 1};
    default:
        return {signal, taps, signal, taps - 1};
    }
}

Pairing pair_up(ShapeView x, ShapeView w, ShapeView result, std::size_t ndim) {
    Pairing pairing;
    Pairing::Offset stride{1, 1};
    for (std::size_t back = ndim; back < result.size(); ++back) {
        const auto size = static_cast<std::size_t>(axis(result, back));
        const std::size_t signal_stride = axis(x, back) == 1 ? 0 : stride.signal;
        auto& offsets = axis(w, back) == 1 ? pairing.members : pairing.filters;
        const std::size_t inner = offsets.size();
        offsets.resize(inner * size);
        for (std::size_t i = 0; i < inner; ++i) {
            const Pairing::Offset first = offsets[i];
            for (std::size_t n = 1; n < size; ++n) {
                offsets[n * inner + i] = {first.signal + n * signal_stride,
                                          first.output + n * stride.output};
            }
        }
        stride.signal *= static_cast<std::size_t>(axis(x, back));
        stride.output *= size;
    }
    return pairing;
}

double volume(ShapeView shape) {
    return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

struct Call {
    py::array x, w;
    Convolution job{};
    Shape shape{}, grad_x_shape{}; // the first is the result's
    bool swapped = false;          // whether the caller's x serves as the filter

    [[nodiscard]] bool empty() const { return x.size() == 0 || w.size() == 0; }

    // Calls body(T()) without the GIL, where T is the type of a real number.
    template <class Body> void run(Body body) const {
        const bool single = x.itemsize() == (job.geometry.complex ? 8 : 4);
        const py::gil_scoped_release released;
        single ? body(0.0F) : body(0.0);
    }
};

Call broadcast_call(const py::array& x, const py::array& w, std::size_t ndim, int number,
                    bool ortho) {
    ShapeView signal = shape_of(x), filter = shape_of(w);
    require_axes("x", signal, ndim);
    require_axes("w", filter, ndim);
    const auto mode = static_cast<Mode>(number);
    // These two modes commute, and only the signal is cut into blocks.
    bool swapped = mode == Mode::full && volume(filter.last(ndim)) > volume(signal.last(ndim));
    for (std::size_t back = 0; mode == Mode::valid && back < ndim; ++back) {
        swapped = swapped || (axis(filter, back) > axis(signal, back) && axis(signal, back) > 1);
    }
    Call call{swapped ? w : x, swapped ? x : w};
    call.swapped = swapped;
    if (swapped) {
        std::swap(signal, filter);
    }
    Geometry& geometry = call.job.geometry;
    geometry.circular = mode == Mode::circular || mode == Mode::centered;
    geometry.flipped = !geometry.circular;
    geometry.complex = x.dtype().kind() == 'c';
    call.job.scale = ortho ? 1 / std::sqrt(volume(signal.last(ndim))) : 1;
    call.shape.resize(std::max(signal.size(), filter.size()));
    for (std::size_t back = 0; back < call.shape.size(); ++back) {
        const py::ssize_t a = axis(signal, back), b = axis(filter, back);
        py::ssize_t& size = call.shape[call.shape.size() - 1 - back];
        if (back < ndim) {
            size = (geometry.axes[2 - back] = axis_in(mode, a, b)).output;
            if (size < 1) {
                refuse(shape_of(x), shape_of(w),
                       "one to be at least as long as the other along every convolved axis, in "
                       "mode 'valid'");
            }
        } else if (a == b || a == 1 || b == 1) {
            size = a == 1 ? b : a;
        } else {
            refuse(shape_of(x), shape_of(w), "leading axes that broadcast together");
        }
    }
    call.grad_x_shape = call.shape;
    std::ranges::copy_backward(signal.last(ndim), call.grad_x_shape.end());
    if (!call.empty()) {
        require_memory("a result", call.shape, static_cast<std::size_t>(x.itemsize()));
        call.job.pairing = pair_up(signal, filter, call.shape, ndim);
    }
    return call;
}

// For each convolved axis, the output's length, the origin, the stride and the dilation.
using Steps = std::vector<std::array<py::ssize_t, 4>>;

Convolution layer_job(ShapeView x, ShapeView w, const Steps& steps, py::ssize_t groups,
                      bool circular) {
    const std::size_t ndim = steps.size();
    require_axes("x", x, ndim);
    require_axes("w", w, ndim);
    require(x.size() == ndim + 2 && w.size() == x.size() && groups > 0 && w[0] % groups == 0 &&
                x[1] % groups == 0 && x[1] / groups == w[1],
            "the channels do not fit");
    Convolution job;
    job.geometry = {.axes = {},
                    .inputs = static_cast<std::size_t>(w[1]),
                    .outputs = static_cast<std::size_t>(w[0] / groups),
                    .circular = circular};
    for (std::size_t a = 0; a < ndim; ++a) {
        const auto [output, origin, stride, dilation] = steps[a];
        job.geometry.axes[3 - ndim + a] = {x[2 + a], w[2 + a], output, origin, stride, dilation};
    }
    require(job.geometry.is_valid(), "the padding, stride or dilation is out of range");
    if (x[0] > 0 && w[0] > 0 && w[1] > 0) {
        job.pairing = layer_pairing(x[0], groups);
    }
    return job;
}

Call layer_call(const py::array& x, const py::array& w, const Steps& steps, py::ssize_t groups,
                bool circular, bool ortho) {
    Call call{x, w, layer_job(shape_of(x), shape_of(w), steps, groups, circular)};
    call.job.geometry.complex = x.dtype().kind() == 'c';
    call.job.scale = ortho ? 1 / std::sqrt(volume(shape_of(x).subspan(2))) : 1;
    call.grad_x_shape.assign(x.shape(), x.shape() + x.ndim());
    call.shape = {x.shape(0), w.shape(0)};
    for (const auto& step : steps) {
        call.shape.push_back(step[0]);
    }
    require_memory("a result", call.shape, static_cast<std::size_t>(x.itemsize()));
    return call;
}

bool overlap(const py::array& a, const py::array& b) {
    const auto *first = static_cast<const char*>(a.data()),
               *second = static_cast<const char*>(b.data());
    return std::less()(first, second + b.nbytes()) && std::less()(second, first + a.nbytes());
}

void clear(py::array& array) { std::memset(array.mutable_data(), 0, array.nbytes()); }

py::object forward(const Call& call, const py::object& out, std::size_t threads) {
    const py::dtype dtype = call.x.dtype();
    bool direct = false;
    if (!out.is_none()) {
        if (!py::isinstance<py::array>(out) || !borrow(out).dtype().equal(dtype)) {
            throw py::type_error(
                "out is " + std::string(py::str(py::getattr(out, "dtype", py::type::of(out)))) +
                "; expected a NumPy array of " + std::string(py::str(dtype)));
        }
        const py::array array = borrow(out);
        require_shape("out", array, call.shape);
        require(array.writeable(), "out is read-only; expected a writable array");
        direct = are_plain({out}) && !overlap(array, call.x) && !overlap(array, call.w);
    }
    py::array y = direct ? borrow(out) : aligned_array(dtype, call.shape);
    if (call.empty()) {
        clear(y);
    } else {
        call.run([&, result = y.mutable_data()]<class T>(T) {
            convolve(call.job, values<T>(call.x), values<T>(call.w), static_cast<T*>(result),
                     threads);
        });
    }
    if (direct || out.is_none()) {
        return y;
    }
    out[py::ellipsis()] = y;
    return out;
}

py::object backward(const Call& call, const py::array& grad, std::size_t threads) {
    require_shape("grad", grad, call.shape);
    require_memory("a gradient", call.grad_x_shape, static_cast<std::size_t>(grad.itemsize()));
    py::array grad_x = aligned_array(grad.dtype(), call.grad_x_shape);
    py::array grad_w =
        aligned_array(grad.dtype(), {call.w.shape(), call.w.shape() + call.w.ndim()});
    if (call.empty()) {
        clear(grad_x);
        clear(grad_w);
    } else {
        call.run([&, of_x = grad_x.mutable_data(), of_w = grad_w.mutable_data()]<class T>(T) {
            convolve_backward(call.job, values<T>(call.x), values<T>(call.w), values<T>(grad),
                              static_cast<T*>(of_x), static_cast<T*>(of_w), threads);
        });
    }
    return call.swapped ? py::make_tuple(grad_w, grad_x) : py::make_tuple(grad_x, grad_w);
}

} // namespace

// The first two return None for arrays that the caller has to convert.
void bind_conv(py::module_& module) {
    module.def("conv", [](py::handle x, py::handle w, std::size_t ndim, int mode, bool ortho,
                          const py::object& out, std::size_t threads) {
        return are_plain({x, w})
                   ? forward(broadcast_call(borrow(x), borrow(w), ndim, mode, ortho), out, threads)
                   : py::none();
    });
    module.def("conv_backward", [](py::handle x, py::handle w, py::handle grad, std::size_t ndim,
                                   int mode, bool ortho, std::size_t threads) {
        return are_plain({x, w, grad})
                   ? backward(broadcast_call(borrow(x), borrow(w), ndim, mode, ortho), borrow(grad),
                              threads)
                   : py::none();
    });
    module.def("layer", [](const py::array& x, const py::array& w, const Steps& steps,
                           py::ssize_t groups, bool circular, bool ortho, std::size_t threads) {
        require(are_plain({x, w}), "the arrays must be contiguous, and of one dtype");
        return forward(layer_call(x, w, steps, groups, circular, ortho), py::none(), threads);
    });
    module.def("layer_backward", [](const py::array& x, const py::array& w, const py::array& grad,
                                    const Steps& steps, py::ssize_t groups, bool circular,
                                    bool ortho, std::size_t threads) {
        require(are_plain({x, w, grad}), "the arrays must be contiguous, and of one dtype");
        return backward(layer_call(x, w, steps, groups, circular, ortho), grad, threads);
    });
    module.def("layer_speedup", [](const Shape& x, const Shape& w, const Steps& steps,
                                   py::ssize_t groups, bool single) {
        require(std::ranges::count(x, 0) + std::ranges::count(w, 0) == 0, "an array is empty");
        const Convolution job = layer_job(x, w, steps, groups, false);
        return single ? expected_speedup<float>(job) : expected_speedup<double>(job);
    });
}

} // namespace ibfast::bindings
