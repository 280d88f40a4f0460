"""Builds the core in other ways, and tests each build. The arguments name the ways."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
TOOLS = Path(sys.executable).parent
KERNEL_TESTS = [
    "tests/kernels/test_conv_values.py",
    "tests/kernels/test_layer.py",
    "tests/kernels/test_sgld_step.py",
]
LOOP_TESTS = [
    "tests/networks",
    "tests/training/test_steps.py",
    "tests/training/test_optimizers.py",
    "tests/training/test_geometries.py",
    "tests/training/test_lanes.py",
    "tests/langevin/test_potentials.py",
    "tests/langevin/test_runs.py",
    "tests/langevin/test_geometry.py",
    "tests/ccnn/test_features.py",
]


def run(*command: object, folder: Path = ROOT, **variables: str) -> None:
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"} | variables
    subprocess.run(list(map(str, command)), cwd=folder, env=environment, check=True)


def output(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def test_package(name: str, compiler: str, flags: str, **variables: str) -> None:
    """Build the extension modules, and run the native code's tests on each target."""
    build, site = ROOT / "build" / name, ROOT / "build" / name / "site"
    settings = {
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_CXX_FLAGS": flags,
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": output(sys.executable, "-m", "pybind11", "--cmakedir"),
    }
    run("cmake", "-GNinja", f"-B{build}", *(f"-D{key}={value}" for key, value in settings.items()))
    run("cmake", "--build", build, "--parallel", os.cpu_count())
    shutil.copytree(ROOT / "python", site, dirs_exist_ok=True)
    run("cmake", "--install", build, "--prefix", site)
    # Without the site module, the editable install cannot take this copy's place.
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    for target in output(
        sys.executable, "-c", "import ibfast; print(*ibfast._native.targets)"
    ).split():
        # PyTorch adds nothing here, and a sanitizer's own memory would fail the limits on memory.
        chosen = "-k", "not pytorch and not memory"
        command = sys.executable, "-S", "-m", "pytest", "-qx", "--capture=sys", *chosen
        run(*command, *KERNEL_TESTS, *LOOP_TESTS, PYTHONPATH=path, IBFAST_SIMD=target, **variables)


def includes() -> tuple[object, ...]:
    pythran = importlib.util.find_spec("pythran")
    assert pythran is not None
    return "-Icpp", "-isystem", Path(str(pythran.origin)).parent


def native_check(name: str, compiler: str, *flags: str) -> Path:
    """Build the core into a program that needs no Python."""
    build = ROOT / "build" / name
    build.mkdir(parents=True, exist_ok=True)
    command = compiler, "-std=c++20", "-O2", "-ffp-contract=off", "-Wno-psabi", "-pthread", *flags

    def compiled(source: Path) -> Path:
        run(
            *command,
            *includes(),
            "-c",
            source,
            "-o",
            target := build / f"{source.parent.name}-{source.stem}.o",
        )
        return target

    sources = [path for path in ROOT.glob("cpp/*/*.cpp") if path.parent.name != "bindings"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        run(
            *command,
            *pool.map(compiled, [*sources, ROOT / "tests/native/check.cpp"]),
            "-o",
            build / "check",
        )
    return build / "check"


def address() -> None:
    libraries = [
        output("g++", f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so")
    ]
    flags = "-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    test_package(
        "address", "g++", flags, LD_PRELOAD=" ".join(libraries), ASAN_OPTIONS="detect_leaks=0"
    )


def thread() -> None:
    run(native_check("thread", "g++", "-g1", "-fsanitize=thread"))


def clang() -> None:
    test_package("clang", "clang++", "-O3 -Werror")


def aarch64() -> None:
    run("qemu-aarch64", native_check("aarch64", "aarch64-linux-gnu-g++", "-static"))


def macos() -> None:
    """Parse every source for Apple's arm64 with libc++. glibc's headers stand in for the SDK's."""
    llvm = max(Path("/usr/lib").glob("llvm-*/include/c++/v1")).parents[2]
    python = output(sys.executable, "-m", "pybind11", "--includes").replace("-I", "-isystem")
    command = (
        *(llvm / "bin/clang++", "--target=arm64-apple-macos13", "-std=c++20", "-fsyntax-only"),
        *(
            "-Wall",
            "-Wextra",
            "-Werror",
            "-nostdlibinc",
            "-U__APPLE__",
            "-D__linux__",
            "-D_GNU_SOURCE",
        ),
        *("-U__nonnull", "-isystem", llvm / "include/c++/v1"),
        *("-idirafter", "/usr/aarch64-linux-gnu/include", "-include", "tools/apple_integers.h"),
        *("-DIBFAST_MODULE=_baseline", *includes(), *python.split()),
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # Unlike map, this lets every file report its errors.
        for parsed in [pool.submit(run, *command, one) for one in ROOT.glob("cpp/**/*.cpp")]:
            parsed.result()


def no_avx() -> None:
    python = "qemu-x86_64", "-cpu", "Nehalem", sys.executable
    run(*python, "-c", "import ibfast; assert ibfast.info()['simd'] == 'baseline'")
    run(*python, "-m", "pytest", "-qx", *KERNEL_TESTS, "tests/training/test_steps.py")


def wheel() -> None:
    """Install as users do, from a wheel built from the sdist and from the last commit."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python = folder / "venv/bin/python"
        pip = python, "-m", "pip", "install", "--quiet"
        run(sys.executable, "-m", "venv", folder / "venv")
        run(*pip, "build")
        run(python, "-m", "build", "--outdir", folder)
        for source in (next(folder.glob("*.whl")), f"git+{ROOT.as_uri()}"):
            run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "ibfast")
            run(*pip, source)
            run(python, "-m", "ibfast", "demo", folder=folder)


if __name__ == "__main__":
    ways = {way.__name__: way for way in (address, thread, clang, aarch64, macos, no_avx, wheel)}
    for way in [ways[argument] for argument in sys.argv[1:]]:
        way()
