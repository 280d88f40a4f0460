"""Training steps, beside JAX and NumPy.

For the convolutional network the peers get the same shortcut as ibfast: they work on the half
spectrum. All have hand-written gradients. Their transform of the data and their compilation are
left out; ibfast's set-up is not.
"""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ibfast as ib

jax.config.update("jax_enable_x64", True)

NET = ib.Convolutional(3)


class Spectral:
    """The problem on the half spectrum. Rows are real, so that BLAS does the products."""

    def __init__(self, X, y, weights):
        self.shape, self.axes = X.shape[1:], tuple(range(1 - X.ndim, 0))
        signs = np.where(y == y.max(), 1.0, -1.0)
        spectra = np.fft.rfftn(X, axes=self.axes, norm="ortho")
        self.half = spectra.shape[1:]
        counts = np.where(2 * np.arange(self.half[-1]) % self.shape[-1] == 0, 1.0, 2.0)
        self.counts = np.broadcast_to(counts, self.half).ravel()
        self.rows = (signs[:, None] * spectra.reshape(len(X), -1)).view(float)
        self.start = tuple(np.fft.rfftn(layer, norm="ortho").ravel() for layer in weights)

    def layers(self, spectra):
        halves = np.reshape(spectra, (3, *self.half))
        return np.fft.irfftn(halves, self.shape, self.axes, norm="ortho")


def with_numpy(problem, rate, steps):
    def run():
        a, b, c = problem.start
        for _ in range(steps):
            ab = a * b
            margins = problem.rows @ (ab * c * problem.counts).view(float)
            shares = np.exp(margins.min() - margins)
            pull = ((shares * (rate / shares.sum())) @ problem.rows).view(complex)
            back = pull * c.conj()
            a, b, c = a + back * b.conj(), b + back * a.conj(), c + pull * ab.conj()
        return a, b, c

    return run


def with_jax(problem, rate, steps):
    @jax.jit
    def loop(rows, start):
        def step(_, layers):
            a, b, c = layers
            beta = a * b * c * problem.counts
            shares = jax.nn.softmax(-(rows @ jnp.concatenate([beta.real, beta.imag])))
            pull = jax.lax.complex(*jnp.split(rate * shares @ rows, 2))
            return a + pull * (b * c).conj(), b + pull * (a * c).conj(), c + pull * (a * b).conj()

        return jax.lax.fori_loop(0, steps, step, start)

    rows = jnp.asarray(np.hstack([problem.rows[:, ::2], problem.rows[:, 1::2]]))
    return lambda: jax.block_until_ready(loop(rows, problem.start))


def race_steps(race, row, X, y, weights, rate, steps, **options):
    def ours():
        optimizer = ib.GD(rate, normalized=True)
        return ib.train(NET, X, y, optimizer=optimizer, steps=steps, init=weights)

    problem, run = Spectral(X, y, weights), ours()
    peers = {"NumPy": with_numpy(problem, rate, steps), "JAX": with_jax(problem, rate, steps)}
    for name, peer in peers.items():
        np.testing.assert_allclose(problem.layers(peer()), run.weights, atol=1e-8, err_msg=name)
    race("One normalised step, depth 3", row, ours, peers, per=steps, **options)
    return run


@pytest.mark.parametrize(("count", "length", "target"), [(32, 64, 10), (128, 784, 1.5)])
def test_step(race, count, length, target):
    X, y = ib.datasets.make_separable(count, length)
    start = NET.init(length)
    run = race_steps(
        race,
        f"{count} x {length}",
        X,
        y,
        start,
        0.003,
        10_000,
        target=target,
        moved=X.nbytes,
        flops=4 * X.size,
    )
    # No row is far enough ahead to be skipped, so this is the cost of a full pass.
    assert np.ptp(y * run.decision_function(X)) < 38


def test_late_step_on_all_zeros_and_ones(race, dataset):
    X, y = dataset("mnist", classes=[0, 1])
    start = ib.train(NET, X, y, log_loss=-300, steps=10**7).weights
    race_steps(
        race,
        "12,665 x 784, margin 300",
        X,
        y,
        start,
        2e-5,
        2000,
        target=20,
        rounds=3,
        moved=X.nbytes,
    )


@pytest.mark.parametrize("count", [100, 1000])
def test_fully_connected_step(race, count):
    net, rate, steps = ib.FullyConnected(3, width=100, outputs=100), 1e-5, 200
    X, Y = np.random.default_rng(0).standard_normal((2, count, 100))
    start = net.init(100)

    def with_numpy():
        a, b, c = (layer.copy() for layer in start)
        for _ in range(steps):
            tail = b @ c
            pull = rate * (X.T @ (X @ (a @ tail) - Y))
            head = a.T @ pull
            moves = pull @ tail.T, head @ c.T, b.T @ head
            for layer, move in zip((a, b, c), moves, strict=True):
                layer -= move
        return a, b, c

    def ours():
        options = {"optimizer": ib.GD(rate), "steps": steps, "init": start, "records": 2}
        return ib.train(net, X, Y, loss="squared", **options).weights

    np.testing.assert_allclose(ours(), with_numpy(), atol=1e-12)
    race(
        "One step, fully connected, depth 3, width 100, 100 outputs",
        f"{count} examples",
        ours,
        {"NumPy": with_numpy},
        target=1,
        per=steps,
        flops=2 * 100**2 * (6 * 100 + 2 * count),
    )


def test_python_optimizer(report):
    """What the loop adds to a rule's own time, which is none for one that does nothing."""

    class Idle(ib.Optimizer):
        def update(self, weights, gradient, state, step):
            return weights, state

    net, (X, y), steps = ib.Diagonal(3), ib.datasets.make_separable(32, 64), 20_000

    def seconds(optimizer):
        start = time.perf_counter()
        ib.train(net, X, y, optimizer=optimizer, steps=steps)
        return (time.perf_counter() - start) / steps

    added = 1e6 * statistics.median(seconds(Idle()) - seconds(ib.GD(1e-9)) for _ in range(15))
    verdict = f"{added:.1f} us  target 10 us {'met' if added <= 10 else 'MISSED'}"
    report("What a Python optimiser adds to a step", "depth 3, 32 x 64", verdict)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "classes", "limit", "depth"),
    [
        *[("mnist01_jagadeesan", None, None, depth) for depth in range(1, 6)],
        ("gunpoint", None, None, 3),
        ("mnist", [3, 8], 200, 3),
    ],
)
def test_automatic_steps(report, dataset, name, classes, limit, depth):
    data, net = dataset(name, classes, limit), ib.Convolutional(depth)
    runs = [ib.train(net, *data, steps=2e6, log_loss=-2000, seed=seed) for seed in range(5)]
    steps = ", ".join(f"{run.steps:,}" for run in runs)
    report("Steps of GD() to a log loss of -2000, seeds 0 to 4", f"{name}, depth {depth}", steps)
