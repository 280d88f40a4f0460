"""Races ibfast against its peers, on one core unless a test asks for two, and keeps the ratios."""

import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

# Set before any library starts its threads. Pinning covers JAX, which has no reliable setting.
for variable in ("OMP", "OPENBLAS", "MKL", "IBFAST", "RAYON"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(CORES)})

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import summary  # noqa: E402

import ibfast as ib  # noqa: E402

TURN_SECONDS = 0.005
RACE_SECONDS, LEAST_ROUNDS = 1.0, 3  # without --long, a race ends once it has had both
RACES = []
REPORTS = defaultdict(list)


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, default="data", help="folder of .npz data sets")
    parser.addoption("--long", action="store_true", help="more rounds, and rows that take minutes")
    parser.addoption("--out", type=Path, default="ibfast-out", help="for the table and the chart")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: needs --long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("needs --long")


@pytest.fixture(scope="session")
def data_path(request):
    """Find a data set in the data folder, or skip if it is not there."""

    def find(name):
        folder = request.config.getoption("--data")
        path = folder / name if (folder / name).exists() else folder / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"{path} is missing; see docs/performance.md")
        return path

    return find


@pytest.fixture(scope="session")
def dataset(data_path):
    def load(name, classes=None, limit=None):
        X, y = ib.datasets.load(data_path(name), classes=classes)
        return (X / 255 if X.dtype == np.uint8 else X)[:limit], y[:limit]

    return load


@pytest.fixture
def two_cores():
    if len(CORES) < 2:
        pytest.skip("needs two cores")
    os.sched_setaffinity(0, sorted(CORES)[-2:])
    yield
    os.sched_setaffinity(0, {max(CORES)})


def yardsticks(moved, flops, dtype):
    """Work that runs at the hardware's limit, each with how many calls of it match the job.

    One is a copy that reads and writes `moved` bytes in all. The other is a matrix product.
    """
    found = {}
    if moved > 1e5:  # a smaller copy would time only the call
        # Half a page apart, since some CPUs copy far slower between nearly equal page offsets.
        size = min(int(moved) // 2, 2**29)
        source, target = np.ones((2, (size | 4095) + 2049), np.uint8)[:, :size]
        found["copy"] = lambda: np.copyto(target, source), moved / 2 / size
    if flops:
        a, b, product = np.ones((3, 576, 576), dtype)
        found["arithmetic"] = lambda: np.matmul(a, b, out=product), flops / (2 * 576**3)
    return found


def repeated(work, warm):
    """Warm `work` up if need be, and return it repeated often enough to time, with the count."""
    if warm:
        return work, 1
    start = time.perf_counter()
    work()
    if time.perf_counter() - start > 10 * TURN_SECONDS:
        return work, 1
    start = time.perf_counter()
    work()
    count = max(1, int(TURN_SECONDS / (time.perf_counter() - start)))

    def turn():
        for _ in range(count):
            work()

    return turn, count


@pytest.fixture
def race(request):
    """Time `ours` and each of `peers` in turn, round after round, and record the medians.

    `target` is the ratio wanted of this row, and `mean_target` that of its table's geometric
    mean. Times are divided by `per`, the number of steps in one call, or by a number for each
    name where they differ. The bytes `moved` and
    the `flops` of one step give the distance to the hardware's limit. Work that is slow and has
    run before, or that keeps nothing between calls, is `warm`.
    """

    def run(
        table,
        row,
        ours,
        peers,
        *,
        target,
        mean_target=None,
        rounds=15,
        per=1,
        moved=0,
        flops=0,
        dtype=float,
        warm=False,
    ):
        limits = yardsticks(moved, flops, dtype)
        turns = {name: repeated(work, warm) for name, work in (peers | {"ibfast": ours}).items()}
        turns |= {name: repeated(work, False) for name, (work, _) in limits.items()}
        times, deadline = defaultdict(list), time.perf_counter() + RACE_SECONDS
        for done in range(1, rounds + 1):
            for name, (turn, count) in turns.items():
                start = time.perf_counter()
                turn()
                steps = per[name] if isinstance(per, dict) else per
                times[name].append((time.perf_counter() - start) / count / steps)
            late = done >= LEAST_ROUNDS and time.perf_counter() > deadline
            if late and not request.config.getoption("--long"):
                break
        medians = {name: statistics.median(values) for name, values in times.items()}
        seconds = medians.pop("ibfast")
        floors = {name: medians.pop(name) * per * calls for name, (_, calls) in limits.items()}
        best = min(medians, key=medians.get)
        RACES.append(
            summary.Race(table, row, seconds, best, medians[best], target, mean_target, floors)
        )

    return run


@pytest.fixture
def report():
    """Record a line of figures that are not a race."""
    return lambda table, row, text: REPORTS[table].append(f"{row:44}{text}")


def pytest_terminal_summary(terminalreporter, config):
    simd, folder = ib.info()["simd"], config.getoption("--out")
    for table, lines in (summary.lines_by_table(RACES, simd) | REPORTS).items():
        terminalreporter.section(table)
        terminalreporter.write_line("\n".join(lines))
    if RACES:
        folder.mkdir(parents=True, exist_ok=True)
        summary.write_table(RACES, folder / "bench.csv")
        summary.write_chart(RACES, simd, folder / "bench.png")
        terminalreporter.write_line(f"\nThe ratios are in {folder / 'bench.csv'} and bench.png.")
