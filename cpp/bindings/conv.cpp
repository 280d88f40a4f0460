// Convolution. Shapes are checked and broadcast here, which keeps small calls quick.
#include "conv/conv.hpp"

#include <cmath>

#include "bindings/arrays.hpp"
#include "conv/layer.hpp"

namespace ibfast::bindings {
namespace {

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

Convolution convolution(ShapeView x, ShapeView w, std::size_t ndim, bool ortho, bool centered) {
    require(ndim == 1 || ndim == 2, "ndim must be 1 or 2");
    const Extent signal = signal_extent("x", x, ndim), taps = signal_extent("w", w, ndim);
    const Extent origin =
        centered ? Extent{(taps.rows - 1) / 2, (taps.columns - 1) / 2} : Extent{0, 0};
    return {signal, taps, origin, ortho ? 1 / std::sqrt(signal.size()) : 1, {}};
}

struct Call {
    Convolution job;
    Shape shape;
    bool empty;

    Call(const py::array& x, const py::array& w, std::size_t ndim, bool ortho, bool centered)
        : job(convolution(shape_of(x), shape_of(w), ndim, ortho, centered)),
          shape(result_shape(shape_of(x), shape_of(w), ndim)),
          empty(x.size() == 0 || w.size() == 0) {
        if (!empty) {
            require_memory("a result", shape, static_cast<std::size_t>(x.itemsize()));
            job.pairing = pair_up(shape_of(x), shape_of(w), shape, ndim);
        }
    }
};

bool overlap(const py::array& a, const py::array& b) {
    const auto *first = static_cast<const char*>(a.data()),
               *second = static_cast<const char*>(b.data());
    return std::less()(first, second + b.nbytes()) && std::less()(second, first + a.nbytes());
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
    auto y = direct ? py::reinterpret_borrow<Array<T>>(out) : aligned_array<T>(call.shape);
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
    Array<T> grad_x = aligned_array<T>(call.shape), grad_w(Shape(w.shape(), w.shape() + w.ndim()));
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

struct LayerCall {
    Layer layer;
    Shape shape;
    bool empty;

    LayerCall(const py::array& x, const py::array& w, bool ortho, bool centered)
        : shape(x.shape(), x.shape() + x.ndim()), empty(x.size() == 0 || w.size() == 0) {
        if (x.ndim() < 3 || x.ndim() > 4 || w.ndim() != x.ndim() || w.shape(1) != x.shape(1)) {
            throw py::value_error("x has shape " + text(shape_of(x)) + " and w has shape " +
                                  text(shape_of(w)) +
                                  "; expected (B, Cin, D) and (Cout, Cin, K), or (B, Cin, H, W) "
                                  "and (Cout, Cin, KH, KW)");
        }
        const auto size = [](py::ssize_t value) { return static_cast<std::size_t>(value); };
        layer = {convolution(shape_of(x), shape_of(w), shape.size() - 2, ortho, centered),
                 size(x.shape(0)), size(x.shape(1)), size(w.shape(0))};
        Shape spectra = shape;
        spectra[0] = shape[1] = w.shape(0);
        require_memory("a result", shape, size(x.itemsize()));
        require_memory("a table of the filters' spectra", spectra, 4 * size(x.itemsize()));
    }
};

template <class T>
py::object layer_forward(const py::array& x, const py::array& w, const LayerCall& call,
                         std::size_t threads) {
    Array<T> y = aligned_array<T>(call.shape);
    T* result = y.mutable_data();
    if (call.empty) {
        std::fill_n(result, y.size(), T(0));
    } else {
        const py::gil_scoped_release released;
        apply_layer(call.layer, values<T>(x), values<T>(w), result, threads);
    }
    return y;
}

template <class T>
py::object layer_backward(const py::array& x, const py::array& w, const py::array& grad,
                          const LayerCall& call, std::size_t threads) {
    require_shape("grad", grad, call.shape);
    Array<T> grad_x = aligned_array<T>(Shape(x.shape(), x.shape() + x.ndim()));
    Array<T> grad_w(Shape(w.shape(), w.shape() + w.ndim()));
    T *for_x = grad_x.mutable_data(), *for_w = grad_w.mutable_data();
    if (call.empty) {
        std::fill_n(for_x, grad_x.size(), T(0));
        std::fill_n(for_w, grad_w.size(), T(0));
    } else {
        const py::gil_scoped_release released;
        apply_layer_backward(call.layer, values<T>(x), values<T>(w), values<T>(grad), for_x, for_w,
                             threads);
    }
    return py::make_tuple(grad_x, grad_w);
}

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
    module.def("layer",
               [](py::handle x, py::handle w, bool ortho, bool centered, std::size_t threads) {
                   const auto body = [&]<class T>(T) {
                       const LayerCall call(borrow(x), borrow(w), ortho, centered);
                       return layer_forward<T>(borrow(x), borrow(w), call, threads);
                   };
                   return with_dtype(body, x, w);
               });
    module.def("layer_backward", [](py::handle x, py::handle w, py::handle grad, bool ortho,
                                    bool centered, std::size_t threads) {
        const auto body = [&]<class T>(T) {
            const LayerCall call(borrow(x), borrow(w), ortho, centered);
            return layer_backward<T>(borrow(x), borrow(w), borrow(grad), call, threads);
        };
        return with_dtype(body, x, w, grad);
    });
}

} // namespace ibfast::bindings
