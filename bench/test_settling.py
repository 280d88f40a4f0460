"""Settling to a residual of 1e-6, which no peer does, and how often its forecast is right."""

import collections
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.datasets import load_digits

import ibfast as ib

TABLE = "Settling"
CLASSIFIER = ib.MLP(3, width=32, outputs=10)


def timed(net, X, y):
    """From a run of 20,000 steps. The time includes the certificate."""
    run = ib.train(net, X, y, steps=20_000)
    ib.settle(net, X, y, init=run, tol=0.5)  # loads the modules
    start = time.perf_counter()
    settled = ib.settle(net, X, y, init=run)
    seconds = time.perf_counter() - start
    residual = ib.weight_stationarity(net, settled.weights, X, y).residual
    assert residual <= 1e-6
    return f"{seconds:.2f} s, {settled.steps:,} gradients, residual {residual:.0e}"


@pytest.mark.parametrize(("depth", "aim"), [(3, 0.5), (4, 1.2)])
def test_in_the_plane(report, depth, aim):
    X = np.c_[np.random.default_rng(0).normal(size=(40, 2)), np.ones(40)]
    text = timed(ib.MLP(depth, width=24), X, np.sin(2 * X[:, 0]) > X[:, 1])
    report(TABLE, f"depth {depth}, width 24, 40 points", f"{text} (aim {aim} s)")


def test_small_digits(report):
    X, y = load_digits(return_X_y=True)
    report(TABLE, "60 digits of 8x8", f"{timed(CLASSIFIER, X[:60] / 16, y[:60])} (aim 3 s)")


def test_mnist(report, dataset, tmp_path):
    """In a process of its own, for the peak of its memory."""
    X, y = dataset("mnist", limit=200)
    np.savez(tmp_path / "data", X=X, y=y)
    code = f"""
import re, sys, time, numpy as np, ibfast as ib
net, (X, y) = ib.{CLASSIFIER!r}, np.load(sys.argv[1]).values()
times, run = [], ib.train(net, X, y, steps=20_000)
for job in (
    lambda: ib.weight_stationarity(net, run.weights, X, y),
    lambda: ib.settle(net, X, y, init=run),
):
    start, found = time.perf_counter(), job()
    times.append(time.perf_counter() - start)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(found.converged, found.steps, round(peak / 1000), *times)
"""
    command = [sys.executable, "-c", code, tmp_path / "data.npz"]
    converged, steps, peak, *times = subprocess.check_output(command, text=True).split()
    assert converged == "True"
    text = f"{float(times[1]):.1f} s, {int(steps):,} gradients, {peak} MB (aim 56 s, 500 MB)"
    report(TABLE, "200 MNIST images", text)
    report(TABLE, "weight_stationarity of their run", f"{float(times[0]):.2f} s")


@pytest.mark.long
@pytest.mark.parametrize(
    "net",
    [
        ib.MLP(2, width=24, bias=True),
        ib.MLP(2, width=16, bias=True, outputs=3),
        ib.MLP(3, width=12, bias=True),
        ib.MLP(4, width=10, bias=True),
    ],
    ids=str,
)
def test_the_forecast(report, net):
    """It is right if a run a hundred times as long settles on the same network."""
    seen, shares = collections.Counter(), []
    for seed in range(100, 116):
        X = np.random.default_rng(seed).normal(size=(16, 2 + seed % 2 * 3))
        y = (np.sin(2 * X[:, 0]) - X[:, 1]).argsort().argsort() * max(net.outputs, 2) // 16
        short = ib.compare(net, X, y, steps=10_000, seed=seed)
        long = ib.compare(net, X, y, run=ib.train(net, X, y, init=short.run, steps=990_000))
        if not (short.converged and long.converged):
            seen["unsettled"] += 1
            continue
        ours, theirs = (one.solution.decision_function(X) for one in (short, long))
        distance = np.linalg.norm(ours / np.linalg.norm(ours) - theirs / np.linalg.norm(theirs))
        right = max(distance, abs(short.solution.value / long.solution.value - 1)) <= 1e-3
        evidence = "for" if "Evidence for" in str(short) else "not for"
        seen[f"{'right' if right else 'wrong'} with evidence {evidence}"] += 1
        margin = long.run.history["normalized_margin"][-1]
        shares.append(margin * (2 * short.solution.value) ** (net.degree / 2))
    text = f"the long runs have {np.median(shares):.1%} of the forecast margin, in the median"
    report("The forecast of compare", f"{net!r} ", f"{dict(sorted(seen.items()))}; {text}")
