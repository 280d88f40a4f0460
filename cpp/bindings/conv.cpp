// Convolution. Shapes are checked and broadcast here, which keeps small calls quick.
#include "conv/conv.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace ibfast::bindings {
namespace {

using Shape = std::vector<py::ssize_t>;
using ShapeView = std::span<const py::ssize_t>;

ShapeView shape_of(const py::array& array) {
    return {array.shape(), static_cast<std::size_t>(array.ndim())};
}

std::string text(ShapeView shape) {
    return py::str(py::tuple(py::cast(Shape(shape.begin(), shape.end()))));
}

void require_shape(const char* name, const py::array& array, const Shape& expected) {
    if (!std::ranges::equal(shape_of(array), expected)) {
        throw py::value_error(std::string(name) + " has shape " + text(shape_of(array)) +
                              "; expected the result's shape " + text(expected));
    }
}

Extent signal_extent(const char* name, ShapeView shape, std::size_t ndim) {
    if (shape.size() < ndim || std::ranges::count(shape.last(ndim), 0) > 0) {
        throw py::value_error(std::string(name) + " has shape " + text(shape) + "; expected " +
                              (ndim == 1 ? "a last axis that is" : "two last axes that are") +
                              " not empty");
    }
    const auto columns = static_cast<std::size_t>(shape.back());
    const std::size_t rows = ndim == 2 ? static_cast<std::size_t>(shape[shape.size() - 2]) : 1;
    return {rows, columns};
}

// The size of the axis `back` places from the end, where missing axes count as 1.
py::ssize_t axis(ShapeView shape, std::size_t back) {
    return back < shape.size() ? shape[shape.size() - 1 - back] : 1;
}

Shape result_shape(ShapeView x, ShapeView w, std::size_t ndim) {
    Shape shape(std::max(x.size(), w.size()));
    for (std::size_t back = 0; back < shape.size(); ++back) {
        const py::ssize_t a = axis(x, back), b = back < ndim ? 1 : axis(w, back);
        if (a != b && a != 1 && b != 1) {
            throw py::value_error("x has shape " + text(x) + " and w has shape " + text(w) +
                                  "; expected leading axes that broadcast together");
        }
        shape[shape.size() - 1 - back] = a == 1 ? b : a;
    }
    return shape;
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
        for (std::size_t i = inner; i < offsets.size(); ++i) {
            offsets[i] = {offsets[i - inner].signal + signal_stride,
                          offsets[i - inner].output + stride.output};
        }
        stride.signal *= static_cast<std::size_t>(axis(x, back));
        stride.output *= size;
    }
    return pairing;
}

// Small inputs can broadcast to a result that the system would grant and then fail to back.
void require_memory(const Shape& shape, std::size_t item) {
    static const double memory =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    auto bytes = static_cast<double>(item);
    for (const py::ssize_t size : shape) {
        bytes *= static_cast<double>(size);
    }
    if (bytes > memory) {
        throw py::value_error("x and w broadcast to a result of shape " + text(shape) +
                              ", which is larger than this machine's memory");
    }
}

struct Call {
    Convolution job;
    Shape shape;
    bool empty;

    Call(const py::array& x, const py::array& w, std::size_t ndim, bool ortho, bool centered) {
        require(ndim == 1 || ndim == 2, "ndim must be 1 or 2");
        job.signal = signal_extent("x", shape_of(x), ndim);
        job.taps = signal_extent("w", shape_of(w), ndim);
        job.origin =
            centered ? Extent{(job.taps.rows - 1) / 2, (job.taps.columns - 1) / 2} : Extent{0, 0};
        job.scale = ortho ? 1 / std::sqrt(job.signal.size()) : 1;
        shape = result_shape(shape_of(x), shape_of(w), ndim);
        empty = x.size() == 0 || w.size() == 0;
        if (!empty) {
            require_memory(shape, static_cast<std::size_t>(x.itemsize()));
            job.pairing = pair_up(shape_of(x), shape_of(w), shape, ndim);
        }
    }
};

// Whether the kernels can read this array as it is.
template <class T> bool is_plain(py::handle object) {
    if (!Array<T>::check_(object)) {
        return false;
    }
    const auto array = py::reinterpret_borrow<py::array>(object);
    return reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0;
}

bool overlap(const py::array& a, const py::array& b) {
    const auto *first = static_cast<const char*>(a.data()),
               *second = static_cast<const char*>(b.data());
    return std::less()(first, second + b.nbytes()) && std::less()(second, first + a.nbytes());
}

template <class T> const T* values(const py::array& array) {
    return static_cast<const T*>(array.data());
}

template <class T>
py::object forward(const py::array& x, const py::array& w, const Call& call, const py::object& out,
                   std::size_t threads) {
    bool direct = false;
    if (!out.is_none()) {
        if (!py::array_t<T>::check_(out)) {
            throw py::type_error(
                "out is " + std::string(py::str(py::getattr(out, "dtype", py::type::of(out)))) +
                "; expected a NumPy array of " + std::string(py::str(x.dtype())));
        }
        const auto array = py::reinterpret_borrow<py::array>(out);
        require_shape("out", array, call.shape);
        require(array.writeable(), "out is read-only; expected a writable array");
        direct = is_plain<T>(out) && !overlap(array, x) && !overlap(array, w);
    }
    auto y = direct ? py::reinterpret_borrow<Array<T>>(out) : Array<T>(call.shape);
    if (!call.empty) {
        T* result = y.mutable_data();
        const py::gil_scoped_release released;
        convolve(call.job, values<T>(x), values<T>(w), result, threads);
    }
    if (direct || out.is_none()) {
        return y;
    }
    out[py::ellipsis()] = y;
    return out;
}

template <class T>
py::object backward(const py::array& x, const py::array& w, const py::array& grad, const Call& call,
                    std::size_t threads) {
    require_shape("grad", grad, call.shape);
    Array<T> grad_x(call.shape), grad_w(Shape(w.shape(), w.shape() + w.ndim()));
    T *for_x = grad_x.mutable_data(), *for_w = grad_w.mutable_data();
    if (call.empty) {
        std::fill_n(for_w, grad_w.size(), T(0));
    } else {
        const py::gil_scoped_release released;
        convolve_backward(call.job, values<T>(x), values<T>(w), values<T>(grad), for_x, for_w,
                          threads);
    }
    return py::make_tuple(grad_x, grad_w);
}

// Calls body(T()) if all the objects are plain arrays of float or of double. Otherwise None asks
// the caller to convert them.
template <class Body, class... Objects>
py::object with_dtype(Body body, const Objects&... objects) {
    if ((is_plain<double>(objects) && ...)) {
        return body(double());
    }
    if ((is_plain<float>(objects) && ...)) {
        return body(float());
    }
    return py::none();
}

py::array borrow(py::handle object) { return py::reinterpret_borrow<py::array>(object); }

} // namespace

void bind_conv(py::module_& module) {
    module.def("conv", [](py::handle x, py::handle w, std::size_t ndim, bool ortho, bool centered,
                          const py::object& out, std::size_t threads) {
        const auto body = [&]<class T>(T) {
            const Call call(borrow(x), borrow(w), ndim, ortho, centered);
            return forward<T>(borrow(x), borrow(w), call, out, threads);
        };
        return with_dtype(body, x, w);
    });
    module.def("conv_backward", [](py::handle x, py::handle w, py::handle grad, std::size_t ndim,
                                   bool ortho, bool centered, std::size_t threads) {
        const auto body = [&]<class T>(T) {
            const Call call(borrow(x), borrow(w), ndim, ortho, centered);
            return backward<T>(borrow(x), borrow(w), borrow(grad), call, threads);
        };
        return with_dtype(body, x, w, grad);
    });
}

} // namespace ibfast::bindings
