// The entry point of one target's module. IBFAST_MODULE is its name.
#include "bindings/layers.hpp"

PYBIND11_MODULE(IBFAST_MODULE, module) {
    ibfast::bindings::bind_conv(module);
    ibfast::bindings::bind_rows(module);
    ibfast::bindings::bind_models(module);
    ibfast::bindings::bind_layers(module);
    ibfast::bindings::bind_objective(module);
    ibfast::bindings::bind_descent(module);
    ibfast::bindings::bind_callbacks(module);
    ibfast::bindings::bind_potentials(module);
    ibfast::bindings::bind_chains(module);
    ibfast::bindings::bind_patches(module);
    ibfast::bindings::bind_settle(module);
}
