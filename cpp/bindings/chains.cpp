// Langevin steps and chains, and the cut behind Cheeger constants.
#include "langevin/chains.hpp"

#include <algorithm>
#include <optional>

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "langevin/min_cut.hpp"
#include "langevin/noise.hpp"

namespace ibfast::bindings {
namespace {

// Runs Python's signal handlers, and passes on what they raise.
void check_signals() {
    if (PyGILState_Check() != 0) {
        const py::gil_scoped_release turn; // for other threads, one of which may send the signal
    }
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) {
        throw py::error_already_set();
    }
}

template <class T>
void step(Array<T>& x, const Array<T>& grad, double rate, double spread, std::uint64_t seed,
          std::uint64_t chain, std::uint64_t number, std::size_t threads) {
    const auto size = static_cast<std::size_t>(x.size());
    require(grad.size() == x.size() && size <= most_coordinates,
            "x has too many values, or grad another number");
    require(chain < most_chains && number < most_steps,
            "chain must be below 2**32, and step below 2**56");
    T* values = x.mutable_data();
    const py::gil_scoped_release released;
    sgld_step(values, grad.data(), size, T(rate), T(spread), {seed, chain, number}, threads);
}

// A writable array of the caller's, or null for None.
template <class T> T* written(const py::object& state, const char* name, std::size_t size) {
    const py::object object = state.attr(name);
    if (object.is_none()) {
        return nullptr;
    }
    require(Array<T>::check_(object), "the chains' state must be contiguous arrays");
    auto array = py::reinterpret_borrow<Array<T>>(object);
    require(static_cast<std::size_t>(array.size()) == size, "the chains' state has the wrong size");
    return array.mutable_data();
}

void advance_chains(const std::vector<Walker>& walkers, const py::object& state,
                    const Array<std::uint64_t>& live, std::uint64_t count,
                    const Array<double>& step_sizes, const Array<double>& temperatures) {
    require(!walkers.empty() && live.size() > 0, "there must be walkers and chains");
    const Sampler& sampler = *walkers.front().sampler;
    const std::size_t dim = sampler.potential->dim, total = py::len(state.attr("x"));
    for (const Walker& walker : walkers) {
        require(walker.sampler->potential->dim == dim &&
                    walker.sampler->memory() == sampler.memory(),
                "the walkers differ");
    }
    const auto number = [&](const char* name) { return state.attr(name).cast<std::uint64_t>(); };
    const std::uint64_t draws = py::len(state.attr("draws")[py::int_(0)]);
    const Chains chains{written<double>(state, "x", total * dim),
                        written<double>(state, "memory", total * dim * sampler.memory()),
                        written<std::int64_t>(state, "accepted", total),
                        written<std::int64_t>(state, "diverged_at", total),
                        written<std::int64_t>(state, "hit_at", total),
                        written<std::int64_t>(state, "divergences", total),
                        written<double>(state, "draws", total * draws * dim),
                        written<bool>(state, "diverging", total * draws),
                        draws,
                        number("first_draw"),
                        number("thin"),
                        written<double>(state, "best_x", total * dim),
                        written<double>(state, "best_value", total)};
    const Stretch stretch{number("seed"), number("step"), count, span_of(step_sizes),
                          span_of(temperatures)};
    require(chains.thin > 0 &&
                std::ranges::max(span_of(live)) < std::min<std::uint64_t>(total, most_chains),
            "a chain is out of range");
    require(count < most_steps && stretch.first < most_steps - count,
            "chains take fewer than 2**56 steps");
    for (const auto values : {stretch.step_sizes, stretch.temperatures}) {
        require(values.size() == 1 || values.size() >= count, "a schedule is too short");
    }
    const py::gil_scoped_release released;
    advance(walkers, chains, span_of(live), stretch, check_signals);
}

Walker make_walker(const std::string& name, const std::shared_ptr<Potential>& potential,
                   const std::optional<Array<double>>& root, bool adaptive, double friction,
                   std::size_t metric_arrays, const std::shared_ptr<Set>& domain,
                   const std::shared_ptr<Set>& target, double max_move) {
    require(potential != nullptr, "there must be a potential");
    const std::size_t dim = potential->dim;
    require((!domain || domain->dim == dim) && (!target || target->dim == dim),
            "a set has the wrong dimension");
    require(metric_arrays == 1 || metric_arrays == dim ||
                (metric_arrays > 1 && metric_arrays < dim && dim > low_dimension),
            "the metric has the wrong size");
    SamplerOptions options{{}, adaptive, friction, metric_arrays};
    if (root) {
        sized(*root, root->ndim() == 2 ? dim * dim : dim);
        options.root = values_of(*root);
    }
    // A set that calls into Python puts every chain in one block, and so in one task.
    const auto whole = [](const auto& set) {
        return set && set->arrangement() == Arrangement::all_at_once;
    };
    const auto function =
        whole(domain) || whole(target) ? interruptible(potential, check_signals) : potential;
    return {sampler_named(name, function, options), domain, target, max_move};
}

} // namespace

void bind_chains(py::module_& module) {
    const auto define = [&](auto function) {
        module.def("sgld_step", function, py::arg("x").noconvert(), py::arg("grad").noconvert(),
                   py::arg("rate"), py::arg("spread"), py::arg("seed"), py::arg("chain"),
                   py::arg("step"), py::arg("threads"));
    };
    define(&step<float>);
    define(&step<double>);
    module.def("philox_words", &philox_words);
    module.def("normals_of", [](std::array<std::uint32_t, 4> words) {
        return std::pair(normals_of<float>(words), normals_of<double>(words));
    });

    py::class_<Walker>(module, "Walker", py::module_local())
        .def(py::init(&make_walker), py::keep_alive<1, 3>(), py::keep_alive<1, 8>(),
             py::keep_alive<1, 9>())
        .def_property_readonly("memory", [](const Walker& self) { return self.sampler->memory(); })
        .def_property_readonly("all_at_once", [](const Walker& self) {
            return self.arrangement() == Arrangement::all_at_once;
        });
    module.def("advance_chains", &advance_chains);
    module.def(
        "interruptible",
        [](const std::shared_ptr<Potential>& potential) {
            return interruptible(potential, check_signals);
        },
        py::arg("potential").none(false), py::keep_alive<0, 1>());

    module.def("min_cut", [](const std::vector<std::size_t>& offsets, const Array<double>& weights,
                             const Array<double>& gains) {
        const double* values = sized(weights, offsets.size() * gains.size());
        require(!offsets.empty() && std::ranges::min(offsets) > 0 &&
                    std::ranges::max(offsets) < most_chains,
                "offsets must be positive");
        Array<bool> chosen(gains.size());
        bool* flags = chosen.mutable_data();
        {
            const py::gil_scoped_release released;
            min_cut(offsets, values, span_of(gains), flags, check_signals);
        }
        return chosen;
    });
}

} // namespace ibfast::bindings
