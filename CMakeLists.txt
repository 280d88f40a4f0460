cmake_minimum_required(VERSION 3.26)
# The core needs pthreads and the vector extensions of GCC or clang, and the package needs POSIX.
if(CMAKE_HOST_WIN32)
  message(FATAL_ERROR "ibfast does not build on Windows itself. Install it inside WSL 2.")
endif()
project(ibfast LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(IBFAST_WERROR "Treat compiler warnings as errors" OFF)
set(IBFAST_TARGETS all CACHE STRING "SIMD targets to build: all, or native for this CPU's widest")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# xsimd has no wheel of its own, so without a system copy take the headers in pythran's.
find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_library(xsimd INTERFACE)
  target_include_directories(xsimd SYSTEM INTERFACE "${pythran_folder}")
endif()

include_directories(cpp)
# Fused multiply-adds are written out, so that a value does not depend on how a loop was unrolled.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${IBFAST_WERROR}>:-Werror>)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/cpp/bindings/[^/]*$")
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/(cpu|module)\\.cpp$")

# These kernels are long chains of dependent operations, which GCC interleaves only on request.
set_source_files_properties(cpp/langevin/noise.cpp cpp/patches/features.cpp PROPERTIES COMPILE_OPTIONS
                            "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

# Otherwise GCC keeps the branches of pooling, and does not vectorise it.
set_source_files_properties(cpp/layers/pool.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math
                                                           SKIP_PRECOMPILE_HEADERS ON)

# These bindings only set work up, and compile much faster for it.
set_source_files_properties(
  cpp/bindings/chains.cpp cpp/bindings/conv.cpp cpp/bindings/descent.cpp cpp/bindings/layers.cpp
  cpp/bindings/models.cpp cpp/bindings/objective.cpp cpp/bindings/potentials.cpp
  cpp/bindings/settle.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_library(bindings OBJECT ${binding_sources})
target_link_libraries(bindings PUBLIC pybind11::module)

# A module exports only its entry point. Otherwise the loader could merge inline functions across
# targets, and baseline code would end up running AVX.
function(add_extension name)
  pybind11_add_module(${name} MODULE NO_EXTRAS ${ARGN})
  if(APPLE)
    target_link_options(${name} PRIVATE "LINKER:-exported_symbol,_PyInit_${name}")
  else()
    set(script "${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
    file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: PyInit_${name}; local: *; };\n")
    target_link_options(${name} PRIVATE "LINKER:--version-script=${script}")
  endif()
  install(TARGETS ${name} DESTINATION ibfast/_native)
endfunction()

function(add_simd_target name)
  add_library(core_${name} OBJECT ${core_sources})
  target_compile_options(core_${name} PRIVATE ${ARGN})
  target_link_libraries(core_${name} PRIVATE xsimd)
  target_precompile_headers(core_${name} PRIVATE cpp/simd/vec.hpp)
  add_extension(_${name} cpp/bindings/module.cpp)
  target_compile_definitions(_${name} PRIVATE IBFAST_MODULE=_${name})
  target_link_libraries(_${name} PRIVATE bindings core_${name} Threads::Threads)
endfunction()

set(targets baseline) # SSE2 on x86-64, NEON on Arm
# Ask the compiler, as cpu.hpp does. On a Mac it need not build for the machine's own processor.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" builds_for_x86)
if(builds_for_x86)
  list(APPEND targets avx2 avx512)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  # GCC 12 reports false uninitialised values in its own AVX-512 header, and a precompiled header
  # forgets any pragma against that. The other targets still check the same code.
  list(APPEND avx512_flags $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>
       $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # Left to itself GCC copies a struct of vectors in halves, and reading one back whole then stalls.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mmove-max=256 has_move_max)
  if(has_move_max)
    list(APPEND avx2_flags -mmove-max=256 -mstore-max=256)
  endif()
endif()

if(IBFAST_TARGETS STREQUAL "native")
  try_run(exit_code compiled SOURCE_FROM_CONTENT widest.cpp "
    #include <cstdio>
    #include \"${PROJECT_SOURCE_DIR}/cpp/runtime/cpu.hpp\"
    int main() { std::fputs(ibfast::runnable_targets().back(), stdout); }"
    NO_CACHE RUN_OUTPUT_VARIABLE targets)
elseif(NOT IBFAST_TARGETS STREQUAL "all")
  message(FATAL_ERROR "IBFAST_TARGETS is '${IBFAST_TARGETS}'; expected 'all' or 'native'.")
endif()

add_extension(_cpu cpp/bindings/cpu.cpp)
foreach(target IN LISTS targets)
  add_simd_target(${target} ${${target}_flags})
endforeach()
