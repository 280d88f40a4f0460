"""Stacks of layers, one run and many, beside JAX and PyTorch in the same precision.

Our set-up and results count, from the call on. The peers' compilation does not.
"""

import itertools
import os
import timeit

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy import sparse

import ibfast as ib
from ibfast.layers import Activation, Dense, Embedding

jax.config.update("jax_enable_x64", True)
torch.set_num_threads(1)

WIDE_VECTORS = ib.info()["simd"] == "avx512"


def descending(loss, steps, rate):
    """Plain descent in JAX on loss(weights, step)."""

    def step(number, weights):
        gradients = jax.grad(loss)(weights, number)
        return [w - rate * g for w, g in zip(weights, gradients, strict=True)]

    return lambda start: jax.lax.fori_loop(0, steps, step, start)


def race_one_run(race, row, net, X, y, losses, *, rate, steps, target, flops):
    """`losses(library, weights, X, y)` is the mean logistic loss in JAX or in PyTorch."""
    start = [array.astype(np.float32) for array in net.init(X.shape[1:], scale="he")]
    options = {"loss": "logistic", "reduction": "mean", "optimizer": ib.GD(rate), "steps": steps}

    def ours():
        return ib.train(net, X, y, init=start, dtype="float32", records=0, **options).weights

    @jax.jit
    def with_jax(X, y, start):
        return descending(lambda weights, _: losses(jax, weights, X, y), steps, rate)(start)

    def with_torch():
        weights = [torch.tensor(array, requires_grad=True) for array in start]
        for _ in range(steps):
            gradients = torch.autograd.grad(losses(torch, weights, *tensors), weights)
            with torch.no_grad():
                torch._foreach_add_(weights, gradients, alpha=-rate)
        return [one.detach() for one in weights]

    operands, tensors = (jnp.asarray(X), jnp.asarray(y)), (torch.tensor(X), torch.tensor(y))
    peers = {
        "JAX": lambda: jax.block_until_ready(with_jax(*operands, start)),
        "PyTorch": with_torch,
    }
    weights = ours()
    for name, peer in peers.items():
        for theirs, own in zip(peer(), weights, strict=True):
            np.testing.assert_allclose(theirs, own, atol=1e-4, err_msg=name)
    race(
        "A step in float32",
        row,
        ours,
        peers,
        target=target,
        per=steps,
        flops=flops,
        dtype=np.float32,
        warm=True,
    )


def test_deep_step(race):
    X, y = ib.datasets.make_separable(2000, 784)

    def losses(library, weights, X, y):
        functions = jax.nn if library is jax else torch.nn.functional
        hidden = functions.relu(functions.relu(X @ weights[0]) @ weights[1])
        return functions.softplus(-y * (hidden @ weights[2])).mean()

    net, data = ib.MLP(3, width=256), (X.astype(np.float32), y.astype(np.float32))
    flops = 2 * 2000 * 256 * (2 * 784 + 3 * 256)
    race_one_run(
        race,
        "784-256-256-1, 2,000 examples",
        net,
        *data,
        losses,
        rate=0.01,
        steps=30,
        target=1,
        flops=flops,
    )


def test_modular_step(race):
    p, width = 97, 256
    X = np.random.default_rng(0).permutation(np.indices((p, p)).reshape(2, -1).T)[: p * p // 2]

    def losses(library, weights, X, y):
        table, last = weights
        if library is torch:
            hidden = torch.nn.functional.embedding_bag(
                X + torch.tensor([0, p]), table.flatten(0, 1), mode="sum"
            )
            return torch.nn.functional.cross_entropy(hidden.square() @ last, y)
        outputs = (table[0, X[:, 0]] + table[1, X[:, 1]]) ** 2 @ last
        return -jnp.take_along_axis(jax.nn.log_softmax(outputs), y[:, None], 1).mean()

    net, flops = (
        ib.Sequential(Embedding(p, width), Activation("square"), Dense(p)),
        6 * len(X) * width * p,
    )
    race_one_run(
        race,
        "Addition modulo 97, width 256",
        net,
        X,
        X.sum(1) % p,
        losses,
        rate=0.1,
        steps=50,
        target=1.5,
        flops=flops,
    )


def test_sparse_completion_step(race, report):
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

    def ours(steps=steps):
        options = {"optimizer": ib.GD(rate), "steps": steps, "init": start, "records": 0}
        return ib.train(net, X, y, loss="squared", **options).weights

    for theirs, own in zip(with_scipy(), ours(), strict=True):
        np.testing.assert_allclose(theirs, own, atol=1e-9)
    row = "A step of completion, 3,000 x 3,000, width 5"
    race("Muon and matrices", row, ours, {"SciPy": with_scipy}, target=2, per=steps, warm=True)

    # Our call also returns the whole matrix and its first and last directions. Fetching their
    # memory from the system can take as long as all the steps, so these leave it out.
    def user_seconds(work):
        return min(timeit.repeat(work, timer=lambda: os.times().user, number=1, repeat=2))

    ratio = user_seconds(with_scipy) / (user_seconds(ours) - user_seconds(lambda: ours(0)))
    report("Completion without the call's set-up", row, f"{ratio:.2f}x SciPy")


SWEEPS = [  # examples, their batch, widths, steps, and the targets in float64 and float32
    (32, None, (2, 16, 1), 4000, (5, 5)),
    (32, None, (8, 16, 16, 1), 1500, (3, 3)),
    (272, None, (16, 16, 1), 400, (2.5, 2.5)),
    (256, 16, (20, 32, 32, 1), 800, (1.5, 3)),
    (128, None, (20, 64, 64, 1), 100, (1, 1)),
]


def many_runs(count, batch, widths, steps, dtype, runs, threads=1):
    X, y = ib.datasets.make_separable(count, widths[0])
    net, rule = ib.MLP(len(widths) - 1, width=widths[1:-1]), ib.GD(0.01, batch_size=batch)
    options = {"loss": "logistic", "reduction": "mean", "optimizer": rule, "steps": steps}
    options |= {"init": "he", "dtype": dtype, "records": 0, "threads": threads}
    return net, X, y, lambda: ib.train_many(net, X, y, {"seed": range(runs)}, **options)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("count", "batch", "widths", "steps", "targets"), SWEEPS)
def test_many_runs(race, count, batch, widths, steps, targets, dtype):
    """With minibatches the peer is spared the shuffles: all its runs take the batches in order."""
    runs = 64
    net, X, y, ours = many_runs(count, batch, widths, steps, dtype, runs)
    inputs, signs = (
        jnp.asarray(one.reshape(-1, batch or count, *one.shape[1:]), dtype) for one in (X, y)
    )

    def loss(weights, step):
        values = inputs[step % len(inputs)]
        for layer in weights[:-1]:
            values = jax.nn.relu(values @ layer)
        return jax.nn.softplus(-signs[step % len(signs)] * (values @ weights[-1])).mean()

    drawn = [net.init(widths[0], scale="he", seed=seed) for seed in range(runs)]
    starts, one = (
        [jnp.asarray(np.array(arrays), dtype) for arrays in zip(*drawn, strict=True)],
        descending(loss, steps, 0.01),
    )
    ways = {
        "jax.vmap": jax.jit(jax.vmap(one)),
        "lax.map": jax.jit(lambda all: jax.lax.map(one, all)),
    }
    peers = {name: lambda way=way: jax.block_until_ready(way(starts)) for name, way in ways.items()}
    found = np.array([run.weights[-1] for run in ours()])
    for peer in peers.values():
        # Other batches change it a little, as does a unit that rounding takes past its kink.
        tolerance = 0.05 if batch else 1e-9 if dtype == "float64" else 1e-3
        assert np.abs(peer()[-1] - found).mean() < tolerance

    target = targets[dtype == "float32"]
    target = target if WIDE_VECTORS else max(2 / 3 * target, 1)
    row = f"{f'Batches of {batch}' if batch else count} x {widths}, {dtype}"
    sizes = [a * b for a, b in itertools.pairwise(widths)]
    flops = 2 * (batch or count) * (3 * sum(sizes) - sizes[0])
    race(
        "A step of many networks",
        row,
        ours,
        peers,
        target=target,
        per=runs * steps,
        flops=flops,
        dtype=dtype,
        warm=True,
    )


def test_many_runs_on_two_threads(race, two_cores):
    one, two = (many_runs(*SWEEPS[1][:4], "float32", 512, threads)[3] for threads in (1, 2))
    race(
        "A step of many networks",
        "Two threads",
        two,
        {"one thread": one},
        target=1.8,
        per=512 * SWEEPS[1][3],
    )


def test_python_for_each_run(report):
    runs = 4096
    seconds = min(timeit.repeat(many_runs(32, None, (2, 16, 1), 0, "float64", runs)[3], number=1))
    report("Runs of no steps", f"{runs:,} seeds", f"{1e6 * seconds / runs:.0f} us each (aim 30 us)")
