// Stacks of layers. A layer comes as its kind, and the fields of its description in order.
#include "bindings/layers.hpp"

namespace ibfast::bindings {
namespace {

using namespace layers;

// Keeps every product of one layer's sizes far from overflow.
constexpr double largest_product = 0x1p56;

Description described(const std::string& kind, const std::vector<double>& fields) {
    std::size_t taken = 0;
    double product = 1;
    const auto number = [&] { return fields.at(taken++); };
    const auto size = [&](double least = 1) {
        const double value = number();
        require(value >= least && value < largest_product,
                "a layer has a size that is out of range");
        return static_cast<std::size_t>(value);
    };
    const auto factor = [&] {
        const std::size_t value = size();
        require((product *= double(value)) < largest_product, "the network is too large");
        return value;
    };
    // Braces evaluate their items in order.
    if (kind == "dense") {
        return Dense{factor(), factor()};
    }
    if (kind == "embedding") {
        return Embedding{factor(), factor()};
    }
    if (kind == "bias") {
        return Bias{factor()};
    }
    if (kind == "conv") {
        const auto index = [](std::size_t value) { return static_cast<Axis::Index>(value); };
        const auto axis = [&] {
            return Axis{index(factor()), index(factor()), index(size()),
                        index(size(0)),  index(size()),   index(size())};
        };
        return Conv{
            factor(), number(), {{Axis{}, axis(), axis()}, factor(), factor(), number() != 0}};
    }
    if (kind == "pool") {
        return Pool{{factor(), factor()}, {factor(), factor()}, number() != 0};
    }
    return Activation{kind};
}

std::unique_ptr<Model> sequential(const Given& given, const py::array& data, bool in_lanes) {
    const auto make = [&]<class T>(Examples<T> examples) {
        return in_lanes ? sequential_in_lanes(stack_of(given), examples)
                        : sequential_model(stack_of(given), examples);
    };
    return Array<float>::check_(data) ? make(examples_of<float>(data))
                                      : make(examples_of<double>(data));
}

} // namespace

Stack stack_of(const Given& given) {
    Stack stack;
    for (const auto& [kind, fields] : given) {
        stack.push_back(described(kind, fields));
    }
    return stack;
}

void bind_layers(py::module_& module) {
    module.def("sequential_model", &sequential, py::keep_alive<0, 2>());
    module.def(
        "tangent_model",
        [](const Given& given, const py::array& data) {
            return tangent_model(stack_of(given), examples_of<double>(data));
        },
        py::keep_alive<0, 2>());
}

} // namespace ibfast::bindings
