"""Many runs beside jax.vmap, and sweeps from the call to the table, workers' start-up included.

JAX has the same shortcut, the half spectrum, and hand-written gradients. Its compilation and its
transform of the data are left out, but for the sweep; ibfast's set-up and results never are.
"""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ibfast as ib

jax.config.update("jax_enable_x64", True)

NET, RUNS, STEPS, RATE = ib.Convolutional(3), 2000, 10_000, 0.003
X, y = ib.datasets.make_separable(32, 64)


def with_vmap(X, y, runs, steps, batch):
    """Each run's smallest margin. The runs go in batches, which may then fit the cache."""
    length = X.shape[1]
    spectra = np.fft.rfft(X * y[:, None], norm="ortho")
    rows, counts = np.hstack([spectra.real, spectra.imag]), np.r_[1, [2] * (length // 2 - 1), 1]
    rows = jnp.asarray(rows)

    def margins(a, b, c):
        beta = a * b * c * counts
        return rows @ jnp.concatenate([beta.real, beta.imag])

    def step(_, layers):
        a, b, c = layers
        pull = jax.lax.complex(*jnp.split(RATE * jax.nn.softmax(-margins(*layers)) @ rows, 2))
        return a + pull * (b * c).conj(), b + pull * (a * c).conj(), c + pull * (a * b).conj()

    run = jax.jit(jax.vmap(lambda w: margins(*jax.lax.fori_loop(0, steps, step, tuple(w))).min()))
    starts = np.fft.rfft([NET.init(length, seed=seed) for seed in range(runs)], norm="ortho")
    return lambda: np.concatenate([run(part) for part in np.split(starts, runs // batch)])


@pytest.mark.parametrize(
    ("runs", "shape", "steps", "target"),
    [(256, (32, 64), STEPS, 2.5), (64, (128, 784), 1000, 1.25)],
)
def test_train_many(race, runs, shape, steps, target):
    X, y = ib.datasets.make_separable(*shape)
    options = {"optimizer": ib.GD(RATE, normalized=True), "steps": steps, "records": 0}

    def ours():
        return [run.margin for run in ib.train_many(NET, X, y, {"seed": range(runs)}, **options)]

    peers = {f"vmap by {n}": with_vmap(X, y, runs, steps, n) for n in (runs, runs // 4)}
    for peer in peers.values():
        np.testing.assert_allclose(peer(), ours(), 1e-6)
    row, per = f"{runs} runs at {shape[0]} x {shape[1]}", runs * steps
    race(
        "A step of many runs", row, ours, peers, target=target, per=per, flops=4 * X.size, warm=True
    )


def sweep(workers):
    def margins(points, X, y, **options):
        runs = ib.train_many(ib.Convolutional(3), X, y, points, records=0, **options)
        return [{"margin": run.margin} for run in runs]

    fixed = {"X": X, "y": y, "optimizer": ib.GD(RATE, normalized=True), "steps": STEPS}
    table = ib.sweep(margins, {"seed": range(RUNS)}, fixed=fixed, workers=workers, batch=240)
    return table["margin"]


def test_beside_jax(race):
    found = {}
    peers = {"JAX vmap": lambda: found.update(theirs=with_vmap(X, y, RUNS, STEPS, 250)())}
    race(
        "Sweeps",
        "2,000 runs, one core",
        lambda: found.update(ours=sweep(1)),
        peers,
        target=2,
        rounds=2,
        flops=RUNS * STEPS * 4 * X.size,
        warm=True,
    )
    np.testing.assert_allclose(found["ours"], found["theirs"], 1e-6)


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
