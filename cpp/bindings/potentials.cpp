// Potentials and sets.
#include <algorithm>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "langevin/set.hpp"
#include "langevin/terms.hpp"

namespace ibfast::bindings {
namespace {

using PotentialPointer = std::shared_ptr<Potential>;
using SetPointer = std::shared_ptr<Set>;

// Calls a Python function of the block's points, and stores its `size` results.
template <class T>
void call(const py::function& function, const Block& block, const double* x, T* results,
          std::size_t size) {
    const py::gil_scoped_acquire held;
    const Array<double> points({block.size, block.dim}, x);
    const auto array = py::cast<Array<T>>(function(points));
    require(static_cast<std::size_t>(array.size()) == size,
            "a function's result has the wrong size");
    std::copy_n(array.data(), size, results);
}

struct CallbackPotential final : Potential {
    py::function value, gradient;

    CallbackPotential(std::size_t dim, py::function value, py::function gradient)
        : Potential(dim), value(std::move(value)), gradient(std::move(gradient)) {}

    [[nodiscard]] Arrangement arrangement() const override { return Arrangement::all_at_once; }

    void evaluate(const Block& block, const double* x, double* values, double* slopes) override {
        if (values) {
            call(value, block, x, values, block.size);
        }
        if (slopes) {
            call(gradient, block, x, slopes, block.values());
        }
    }
};

struct CallbackSet final : Set {
    py::function predicate;

    CallbackSet(std::size_t dim, py::function predicate)
        : Set(dim), predicate(std::move(predicate)) {}

    [[nodiscard]] Arrangement arrangement() const override { return Arrangement::all_at_once; }

    void contains(const Block& block, const double* x, Flag* inside) override {
        call(predicate, block, x, inside, block.size);
    }
};

// Points in rows, with numbers for the potentials that draw minibatches.
struct Points {
    std::vector<std::uint64_t> numbers;
    Block block;

    Points(const Array<double>& x, std::size_t dim)
        : block(Block::of(x.ndim() == 2 ? x.shape(0) : 0, dim, false)) {
        require(block.size > 0 && block.values() == static_cast<std::size_t>(x.size()),
                "x has the wrong shape");
        numbers.resize(block.size + Block::padding);
        block.chains = numbers.data();
    }
};

Array<double> evaluate(Potential& potential, const Array<double>& x, bool gradient) {
    const Points points(x, potential.dim);
    std::vector<double> result((gradient ? x.size() : x.shape(0)) + Block::padding);
    {
        const py::gil_scoped_release released;
        potential.evaluate(points.block, x.data(), gradient ? nullptr : result.data(),
                           gradient ? result.data() : nullptr);
    }
    return copy(result.data(), result.size() - Block::padding);
}

void bind_terms(py::module_& module) {
    py::class_<Terms, std::shared_ptr<Terms>>(module, "Terms", py::module_local()).doc() =
        "One loss per example.";
    module.def(
        "model_terms",
        [](Model& model, const Loss& loss) {
            require_match(model, loss);
            return model_terms(model, loss);
        },
        py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
    module.def(
        "mixture_terms",
        [](const Array<double>& points, std::size_t components, double scale) {
            require(points.size() > 0 && components > 0 && components < (1 << 20),
                    "a mixture needs points and components");
            return mixture_terms(points.data(), points.size(), components, scale);
        },
        py::arg("points").noconvert(), py::arg("components"), py::arg("scale"),
        py::keep_alive<0, 1>());
    module.def(
        "unmixing_terms",
        [](const Array<double>& data, std::size_t sources) {
            require(sources > 0, "there must be sources");
            return unmixing_terms(rows_of(data, sources), sources);
        },
        py::arg("data").noconvert(), py::arg("sources"), py::keep_alive<0, 1>());
    module.def(
        "data_potential",
        [](std::shared_ptr<Terms> terms, double weight, const Array<double>& prior,
           std::size_t batch, const Array<double>& centre) {
            require(terms && terms->count < (std::size_t{1} << 32) && batch <= terms->count,
                    "there are too many examples, or too few for the batch");
            sized(prior, terms->dim);
            sized(centre, centre.size() == 0 ? 0 : terms->dim);
            return data_potential(terms, {weight, values_of(prior), batch, values_of(centre)});
        },
        py::keep_alive<0, 1>());
}

void bind_sets(py::module_& module) {
    py::class_<Set, SetPointer>(module, "Set", py::module_local())
        .def("contains", [](Set& set, const Array<double>& x) {
            const Points points(x, set.dim);
            std::vector<Flag> inside(points.numbers.size());
            set.contains(points.block, x.data(), inside.data());
            return Array<Flag>(x.shape(0), inside.data());
        });
    module.def("box", [](const Array<double>& low, const Array<double>& high) {
        sized(high, low.size());
        return box(values_of(low), values_of(high));
    });
    module.def("shell", [](const Array<double>& centre, double inner, double outer) {
        return shell(values_of(centre), inner, outer);
    });
    module.def("sublevel", &sublevel, py::arg("potential").none(false), py::arg("level"),
               py::keep_alive<0, 1>());
    module.def("complement", &complement, py::arg("set").none(false), py::keep_alive<0, 1>());
    module.def(
        "intersection",
        [](const SetPointer& first, const SetPointer& second) {
            require(first && second && first->dim == second->dim, "the sets' dimensions differ");
            return intersection(first, second);
        },
        py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
    module.def("callback_set", [](std::size_t dim, py::function predicate) -> SetPointer {
        return std::make_shared<CallbackSet>(dim, std::move(predicate));
    });
}

} // namespace

void bind_potentials(py::module_& module) {
    py::class_<Potential, PotentialPointer>(module, "Potential", py::module_local())
        .def("evaluate", &evaluate);
    module.def("quadratic", [](const Array<double>& precision, const Array<double>& mean) {
        sized(precision, precision.ndim() == 2 ? mean.size() * mean.size() : mean.size());
        return quadratic(values_of(precision), values_of(mean));
    });
    module.def("polynomial", [](const Array<double>& coefficients) {
        require(coefficients.size() > 0, "a polynomial needs coefficients");
        return polynomial(values_of(coefficients));
    });
    module.def("callback_potential",
               [](std::size_t dim, py::function value, py::function gradient) -> PotentialPointer {
                   return std::make_shared<CallbackPotential>(dim, std::move(value),
                                                              std::move(gradient));
               });
    module.def("compiled", [](const py::capsule& function, std::size_t dim) {
        require(dim > 0, "there must be coordinates");
        return compiled(reinterpret_cast<Function>(function.get_pointer()), dim);
    });
    module.def("fail_compiled", [](const py::object& error) {
        py::set_error(py::type::of(error), error);
        return fail_compiled(std::make_exception_ptr(py::error_already_set()));
    });
    module.def(
        "weighted_sum",
        [](const std::vector<PotentialPointer>& parts, const std::vector<double>& factors,
           double constant) {
            const auto fits = [&](const auto& part) { return part && part->dim == parts[0]->dim; };
            require(!parts.empty() && parts.size() == factors.size() &&
                        std::ranges::all_of(parts, fits),
                    "a sum needs parts of one dimension, each with a factor");
            return weighted_sum(parts, factors, constant);
        },
        py::keep_alive<0, 1>());
    bind_terms(module);
    bind_sets(module);
}

} // namespace ibfast::bindings
