"""Stacks of layers, one run and many, beside JAX and PyTorch in the same precision.

Our set-up and results count, from the call on. The peers' compilation does not.
"""

import timeit

import numpy as np
import pytest
from scipy import sparse

import ibfast as ib
from ibfast._bench import training
from ibfast.layers import Activation, Dense, Embedding


def test_deep_step(race_workload):
    race_workload(training.deep_step((2000, 784)), 1)


def test_modular_step(race_workload):
    p, width = 97, 256
    X = np.random.default_rng(0).permutation(np.indices((p, p)).reshape(2, -1).T)[: p * p // 2]

    def loss(library, weights, X, y):
        table, last = weights
        if library.__name__ == "torch":
            functions, rows = library.nn.functional, X + library.tensor([0, p])
            hidden = functions.embedding_bag(rows, table.flatten(0, 1), mode="sum")
            return functions.cross_entropy(hidden.square() @ last, y)
        outputs = (table[0, X[:, 0]] + table[1, X[:, 1]]) ** 2 @ last
        return -library.numpy.take_along_axis(library.nn.log_softmax(outputs), y[:, None], 1).mean()

    net = ib.Sequential(Embedding(p, width), Activation("square"), Dense(p))
    work, flops = "addition modulo 97, width 256", 6 * len(X) * width * p
    workload = training.one_run(work, net, X, X.sum(1) % p, loss, 0.1, 50, flops, "float32")
    race_workload(workload, 1.5)


def test_sparse_completion_step(race):
    size, count, steps, rate = 3000, 30_000, 5000, 1e-3
    random, matrix = np.random.default_rng(0), np.full((size, size), np.nan)
    matrix.flat[random.choice(size * size, count, replace=False)] = random.standard_normal(count)
    net, (X, y) = ib.MatrixFactorization(2, width=5), ib.entries(matrix)
    start, rows, columns = net.init(matrix.shape), X.rows, X.columns
    residuals = sparse.csr_array((y, (rows, columns)), shape=matrix.shape)

    def with_scipy():
        left, right = start[0].copy(), start[1].T.copy()
        for _ in range(steps):
            residuals.data = np.einsum("nk,nk->n", left.take(rows, 0), right.take(columns, 0)) - y
            moves = residuals @ right, residuals.T @ left
            left -= rate * moves[0]
            right -= rate * moves[1]
        return left, right.T

    def ours():
        options = {"optimizer": ib.GD(rate), "steps": steps, "init": start, "records": 0}
        return ib.train(net, X, y, loss="squared", **options).weights

    for theirs, own in zip(with_scipy(), ours(), strict=True):
        np.testing.assert_allclose(theirs, own, atol=1e-9)
    row = "A step of completion, 3,000 x 3,000, width 5"
    race("Muon and matrices", row, ours, {"SciPy": with_scipy}, target=2, per=steps, warm=True)


SWEEPS = [  # examples, their batch, widths, steps, and the targets in float64 and float32
    (32, None, (2, 16, 1), 4000, (5, 5)),
    (32, None, (8, 16, 16, 1), 1500, (3, 3)),
    (272, None, (16, 16, 1), 400, (2.5, 2.5)),
    (256, 16, (20, 32, 32, 1), 800, (1.5, 3)),
    (128, None, (20, 64, 64, 1), 100, (1, 1)),
]


def many_runs(count, batch, widths, steps, dtype, runs, threads=1):
    shape, hidden = (count, widths[0]), widths[1:-1]
    return training.network_runs(shape, dtype, hidden, batch, steps, runs, threads)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("count", "batch", "widths", "steps", "targets"), SWEEPS)
def test_many_runs(race_workload, in_lanes, count, batch, widths, steps, targets, dtype):
    target = in_lanes(targets[dtype == "float32"])
    race_workload(many_runs(count, batch, widths, steps, dtype, 64), target)


def test_many_runs_on_two_threads(race, two_cores):
    one, two = (many_runs(*SWEEPS[1][:4], "float32", 512, threads).ours for threads in (1, 2))
    race(
        "A step of one of many runs",
        "Two threads",
        two,
        {"one thread": one},
        target=1.8,
        per=512 * SWEEPS[1][3],
    )


def test_python_for_each_run(report):
    runs = 4096
    seconds = min(timeit.repeat(many_runs(32, None, (2, 16, 1), 0, "float64", runs).ours, number=1))
    report("Runs of no steps", f"{runs:,} seeds", f"{1e6 * seconds / runs:.0f} us each (aim 30 us)")
