"""Races ibfast against its peers, on one core unless a test asks for two, and keeps the ratios."""

import dataclasses
import math
import os
import statistics
from collections import defaultdict
from pathlib import Path

# Set before any library starts its threads. Pinning covers JAX, which has no reliable setting.
for variable in ("OMP", "OPENBLAS", "MKL", "IBFAST", "RAYON"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(CORES)})

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import threadpoolctl  # noqa: E402

import ibfast as ib  # noqa: E402
from ibfast._bench import timed, write_races  # noqa: E402

# A plugin of pytest may have loaded NumPy before this file, and its BLAS then has every core.
threadpoolctl.threadpool_limits(1)

RACES = defaultdict(list)  # by table, each with its own target and that of the table's mean
REPORTS = defaultdict(list)


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, default="data", help="folder of .npz data sets")
    parser.addoption("--long", action="store_true", help="more rounds, and rows that take minutes")
    parser.addoption("--out", type=Path, default="ibfast-out", help="for the table and the chart")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: needs --long")


def pytest_runtest_setup(item):
    assert all(pool["num_threads"] == 1 for pool in threadpoolctl.threadpool_info())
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


@pytest.fixture
def seconds(request):
    """After which a race ends, once it has had three rounds."""
    return math.inf if request.config.getoption("--long") else 1


@pytest.fixture
def race(seconds):
    """Time `ours` and each of `peers` in turn, with the options of `timed`.

    `target` is the ratio wanted of this row, and `mean_target` that of its table's geometric mean.
    """

    def run(table, row, ours, peers, *, target, mean_target=None, **options):
        found = timed(table, row, ours, peers, seconds=seconds, **options)
        RACES[table].append((found, target, mean_target))

    return run


@pytest.fixture
def race_workload(seconds):
    """The same for a workload of `ibfast bench`. Here every peer must be there, and agree."""

    def run(workload, target, mean_target=None, **changes):
        found = dataclasses.replace(workload, **changes).race(missing := set(), seconds)
        assert not missing
        RACES[found.table].append((found, target, mean_target))

    return run


@pytest.fixture
def in_lanes():
    """The target for runs in lanes on this CPU, from that for AVX-512."""
    return lambda target: target if ib.info()["simd"] == "avx512" else max(2 / 3 * target, 1)


@pytest.fixture
def report():
    """Record a line of figures that are not a race."""
    return lambda table, row, text: REPORTS[table].append(f"{row:43} {text}")


def verdict(ratio, target):
    return f"  target {target:.3g}x {'met' if ratio >= target else 'MISSED'}"


def lines_of(rows):
    yield f"{'':52}{'ibfast':>9}  fastest peer"
    for race, target, _ in rows:
        limits = "".join(f"  {share:.1f}x {name}" for name, share in race.of_limit.items())
        yield f"{race}{verdict(race.ratio, target)}{limits}"
    if wanted := rows[0][2]:
        mean = statistics.geometric_mean(race.ratio for race, *_ in rows)
        yield f"{'geometric mean':86}{mean:8.2f}x{verdict(mean, wanted)}"


def pytest_terminal_summary(terminalreporter, config):
    simd, folder = ib.info()["simd"], config.getoption("--out")
    sections = {f"{table}: {simd}": lines_of(rows) for table, rows in RACES.items()}
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    sections["BLAS kernels"] = {
        str(pool.get("architecture", pool["internal_api"])) for pool in blas
    }
    for title, lines in (sections | REPORTS).items():
        terminalreporter.section(title)
        terminalreporter.write_line("\n".join(lines))
    if RACES:
        write_races([race for rows in RACES.values() for race, *_ in rows], folder)
        terminalreporter.write_line(f"\nThe ratios are in {folder / 'bench.csv'} and bench.png.")
