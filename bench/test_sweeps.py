"""Many runs beside jax.vmap, and sweeps from the call to the table, workers' start-up included.

JAX has the same shortcut, the half spectrum, and hand-written gradients. Its compilation and its
transform of the data are left out, but for the sweep; ibfast's set-up and results never are.
"""

import json
import subprocess
import sys

import numpy as np
import pytest

import ibfast as ib
from ibfast._bench import training

RUNS, STEPS, RATE = 2000, 10_000, 0.003
X, y = ib.datasets.make_separable(32, 64)


@pytest.mark.parametrize(
    ("runs", "shape", "steps", "target"),
    [(256, (32, 64), STEPS, 2.5), (64, (128, 784), 1000, 1.25)],
)
def test_train_many(race_workload, in_lanes, runs, shape, steps, target):
    race_workload(training.linear_runs(shape, runs, steps), in_lanes(target))


def sweep(workers):
    def margins(points, X, y, **options):
        runs = ib.train_many(ib.Convolutional(3), X, y, points, records=0, **options)
        return [{"margin": run.margin} for run in runs]

    fixed = {"X": X, "y": y, "optimizer": ib.GD(RATE, normalized=True), "steps": STEPS}
    table = ib.sweep(margins, {"seed": range(RUNS)}, fixed=fixed, workers=workers, batch=240)
    return table["margin"]


def test_beside_jax(race):
    found, workload = {}, training.linear_runs(X.shape, RUNS, STEPS)
    peers = {"JAX vmap": lambda: found.update(theirs=workload.peers[f"vmap by {RUNS // 4}"]()())}
    options = {"target": 2, "rounds": 2, "flops": RUNS * STEPS * 4 * X.size, "warm": True}
    race("Sweeps", "2,000 runs, one core", lambda: found.update(ours=sweep(1)), peers, **options)
    predictors = np.fft.irfft(found["theirs"].prod(axis=1), norm="ortho")
    np.testing.assert_allclose(found["ours"], (y * (predictors @ X.T)).min(axis=1), 1e-6)


def test_two_workers(race, two_cores):
    peers = {"one worker": lambda: sweep(1)}
    row = "2,000 runs, two workers"
    race("Sweeps", row, lambda: sweep(2), peers, target=1.7, rounds=2, warm=True)


TRIVIAL = """
import resource, sys, time, pandas, ibfast as ib
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
ib.sweep(lambda i: {"square": i * i}, {"i": range(int(sys.argv[1]))}, out=sys.argv[2])
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before])
"""


@pytest.mark.long
@pytest.mark.parametrize("count", [10_000, 100_000])
def test_trivial_points(report, tmp_path, count):
    # The shell gives the child a peak memory of its own.
    command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", TRIVIAL, str(count), tmp_path]
    seconds, kilobytes = json.loads(subprocess.check_output(command))
    files = sum(path.is_file() for path in tmp_path.rglob("*"))
    report(
        "Trivial points, with a folder",
        f"{count:,}",
        f"{seconds:.2f} s, {kilobytes / 1e3:.0f} MB, {files} files",
    )
