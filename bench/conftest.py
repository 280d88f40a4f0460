"""Races ibfast against its peers, on one core unless a test asks for two, and prints the ratios."""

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

import ibfast as ib  # noqa: E402

TURN_SECONDS = 0.01
RESULTS = defaultdict(list)
REPORTS = defaultdict(list)


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, default="data", help="folder of .npz data sets")
    parser.addoption("--long", action="store_true", help="include peers that take minutes")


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
        a, b, product = np.ones((3, 768, 768), dtype)
        found["arithmetic"] = lambda: np.matmul(a, b, out=product), flops / (2 * 768**3)
    return found


def repeated(work):
    """Warm `work` up, and return it repeated often enough to time, with the count."""
    start = time.perf_counter()
    work()
    if time.perf_counter() - start > 2:
        return work, 1
    start = time.perf_counter()
    work()
    count = max(1, int(TURN_SECONDS / (time.perf_counter() - start)))

    def turn():
        for _ in range(count):
            work()

    return turn, count


@pytest.fixture
def race(benchmark):
    """Time `ours` and each of `peers` in turn, round after round, and record the medians.

    `target` is the ratio wanted of this row, and `mean_target` that of its table's geometric
    mean. Times are divided by `per`, the number of steps in one call. The bytes `moved` and
    the `flops` of one step give the distance to the hardware's limit.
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
    ):
        limits = yardsticks(moved, flops, dtype)
        rivals = peers | {name: work for name, (work, _) in limits.items()}
        turns = {name: repeated(work) for name, work in rivals.items()}
        times = defaultdict(list)

        def time_peers():
            for name, (turn, count) in turns.items():
                start = time.perf_counter()
                turn()
                times[name].append((time.perf_counter() - start) / count / per)

        turn, count = repeated(ours)
        benchmark.pedantic(turn, setup=time_peers, rounds=rounds)
        medians = {name: statistics.median(values) for name, values in times.items()}
        seconds = benchmark.stats["median"] / count / per
        floors = {name: medians.pop(name) * per * calls for name, (_, calls) in limits.items()}
        benchmark.extra_info.update(medians | floors, ibfast=seconds)
        RESULTS[table, mean_target].append((row, seconds, medians, target, floors))

    return run


@pytest.fixture
def report():
    """Record a line of figures that are not a race."""
    return lambda table, row, text: REPORTS[table].append(f"{row:44}{text}")


def duration(seconds):
    unit, scale = (
        ("s", 1) if seconds >= 0.999 else ("ms", 1e3) if seconds >= 999e-6 else ("us", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}"


def verdict(ratio, target):
    return f"{ratio:7.2f}x  target {target:g}x {'met' if ratio >= target else 'MISSED'}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    for (table, mean_target), rows in RESULTS.items():
        terminalreporter.section(f"{table}: {ib.info()['simd']}")
        write(f"{'':36}{'ibfast':>10}  {'fastest peer':24}")
        ratios = []
        for row, seconds, peers, target, floors in rows:
            best = min(peers, key=peers.get)
            ratios.append(peers[best] / seconds)
            peer = f"{best:14}{duration(peers[best]):>10}"
            limits = "".join(f"  {seconds / floor:.1f}x {name}" for name, floor in floors.items())
            write(f"{row:36}{duration(seconds):>10}  {peer}{verdict(ratios[-1], target)}{limits}")
        if mean_target:
            write(f"{'geometric mean':72}{verdict(statistics.geometric_mean(ratios), mean_target)}")
    for table, lines in REPORTS.items():
        terminalreporter.section(table)
        write("\n".join(lines))
