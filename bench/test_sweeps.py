"""Sweeps end to end, from the call to the table, with their workers' start-up included."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ibfast as ib

jax.config.update("jax_enable_x64", True)

RUNS, STEPS, RATE = 2000, 10_000, 0.003
X, y = ib.datasets.make_separable(32, 64)


def sweep(workers):
    def point(seed, X, y, rule, steps):
        run = ib.train(ib.Convolutional(3), X, y, optimizer=rule, steps=steps, seed=seed, records=0)
        return {"margin": run.margin}

    fixed = {"X": X, "y": y, "rule": ib.GD(RATE, normalized=True), "steps": STEPS}
    return ib.sweep(point, {"seed": range(RUNS)}, fixed=fixed, workers=workers)["margin"]


def with_vmap(batch=250):
    """On the half spectrum, with hand-written gradients, in batches that fit the cache."""
    spectra, counts = np.fft.rfft(X * y[:, None], norm="ortho"), np.r_[1, [2] * 31, 1]
    rows = jnp.asarray(np.hstack([spectra.real, spectra.imag]))

    def margins(a, b, c):
        beta = a * b * c * counts
        return rows @ jnp.concatenate([beta.real, beta.imag])

    def step(_, layers):
        a, b, c = layers
        pull = jax.lax.complex(*jnp.split(RATE * jax.nn.softmax(-margins(*layers)) @ rows, 2))
        return a + pull * (b * c).conj(), b + pull * (a * c).conj(), c + pull * (a * b).conj()

    run = jax.jit(jax.vmap(lambda w: margins(*jax.lax.fori_loop(0, STEPS, step, tuple(w))).min()))
    starts = np.fft.rfft(
        [ib.Convolutional(3).init(64, seed=seed) for seed in range(RUNS)], norm="ortho"
    )
    return np.concatenate([run(part) for part in np.split(starts, RUNS // batch)])


def test_beside_jax(race):
    found = {}
    peers = {"JAX vmap": lambda: found.update(theirs=with_vmap())}
    race(
        "Sweeps",
        "2,000 runs, one core",
        lambda: found.update(ours=sweep(1)),
        peers,
        target=3,
        rounds=2,
        flops=RUNS * STEPS * 4 * X.size,
    )
    np.testing.assert_allclose(found["ours"], found["theirs"], 1e-6)


def test_two_workers(race, two_cores):
    peers = {"one worker": lambda: sweep(1)}
    race("Sweeps", "2,000 runs, two workers", lambda: sweep(2), peers, target=1.8, rounds=3)


TRIVIAL = """
import resource, sys, time, pandas, ibfast as ib
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
ib.sweep(lambda i: {"square": i * i}, {"i": range(int(sys.argv[1]))}, out=sys.argv[2])
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before])
"""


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
