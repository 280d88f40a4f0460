// A module of baseline code that says which targets this CPU can run.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
    module.def("targets", [] {
        pybind11::list targets;
        targets.append("baseline");
#ifdef __x86_64__
        // These also check that the operating system saves the wide registers.
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
            targets.append("avx2");
            if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512vl")) {
                targets.append("avx512");
            }
        }
#endif
        return targets;
    });
}
