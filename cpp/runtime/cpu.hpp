// Which SIMD targets this CPU can run. The build asks too, so this needs no other source file.
#pragma once

#include <vector>

namespace ibfast {

// From the narrowest to the widest.
inline std::vector<const char*> runnable_targets() {
    std::vector<const char*> targets{"baseline"};
#ifdef __x86_64__
    // These also check that the operating system saves the wide registers.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        targets.push_back("avx2");
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512vl")) {
            targets.push_back("avx512");
        }
    }
#endif
    return targets;
}

} // namespace ibfast
