"""Steps of linear networks. The peers have hand-written gradients."""

import statistics
import time

import numpy as np
import pytest

import ibfast as ib
from ibfast._bench import training


@pytest.mark.parametrize(("shape", "target"), [((32, 64), 10), ((128, 784), 1.5)])
def test_step(race_workload, shape, target):
    race_workload(workload := training.linear_step(shape), target)
    X, y = ib.datasets.make_separable(*shape)
    # No row is far enough ahead to be skipped, so this is the cost of a full pass.
    assert np.ptp(y * workload.ours().decision_function(X)) < 38


def test_late_step_on_all_zeros_and_ones(race_workload, dataset):
    X, y = dataset("mnist", classes=[0, 1])
    start = ib.train(ib.Convolutional(3), X, y, log_loss=-300, steps=10**7).weights
    workload = training.linear_step_on(X, y, start, 2e-5, 2000)
    options = workload.options | {"rounds": 3, "flops": 0}
    race_workload(workload, 20, work=f"{workload.work}, margin 300", options=options)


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
