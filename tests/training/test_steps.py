"""The native loop against plain descent, layer by layer."""

import numpy as np
import pytest
import reference
from helpers import KINDS, Squares, assert_same_run, flat
from numpy.testing import assert_allclose

import ibfast as ib

LOSSES = ["exponential", "logistic"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("depth", [1, 2, 4])
@pytest.mark.parametrize("shape", [(13,), (4, 6)], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("normalized", [False, True])
def test_fixed_steps(kind, depth, shape, loss, normalized):
    net, (X, y) = kind(depth), ib.datasets.make_separable(11, shape)
    start = net.init(shape, scale=0.15 if kind is ib.FullyConnected else 0.6)
    optimizer = ib.GD(0.01, normalized=normalized)
    run = ib.train(net, X, y, loss=loss, optimizer=optimizer, steps=25, init=start)
    weights, time = reference.descend(net, start, X, y, loss, [0.01] * 25, normalized)
    assert np.abs(flat(weights) - flat(start)).max() > 1e-3
    assert_allclose(flat(run.weights), flat(weights), rtol=0, atol=1e-12)
    margins = y * reference.outputs(net, weights, X)
    assert_allclose(run.margin, margins.min(), atol=1e-12)
    assert_allclose(run.log_loss, np.log(reference.loss_and_slopes(margins, loss)[0]), atol=1e-12)
    assert_allclose(run.history["log_time"][-1], np.log(time), atol=1e-12)


def test_schedule():
    net, (X, y) = ib.Diagonal(2), ib.datasets.make_separable(5, 6)
    sizes = 0.02 / np.sqrt(1 + np.arange(2100))
    run = ib.train(net, X, y, optimizer=ib.GD(lambda step: sizes[step]), steps=2100)
    weights, _ = reference.descend(net, net.init(6), X, y, "exponential", sizes, False)
    assert_allclose(flat(run.weights), flat(weights), atol=1e-12)


def test_a_users_network():
    net, (X, y) = Squares(), ib.datasets.make_separable(9, (2, 3))
    run = ib.train(net, X, y, optimizer=ib.GD(0.01), steps=50)
    u, v = net.init((2, 3))
    for _ in range(50):
        pull = np.tensordot(y * np.exp(-y * np.tensordot(X, u**2 - v**2)), X, 1)
        u, v = u + 0.02 * u * pull, v - 0.02 * v * pull
    assert_allclose(run.weights, [u, v], atol=1e-13)


def test_overriding_a_built_in_map_takes_effect():
    class Doubled(ib.Diagonal):
        def predictor(self, weights):
            return 2 * super().predictor(weights)

        def backward(self, weights, grad_beta):
            return super().backward(weights, 2 * grad_beta)

    X, y = ib.datasets.make_separable(9, 5)
    run = ib.train(Doubled(2), X, y, optimizer=ib.GD(0.01), steps=20)
    plain = ib.train(ib.Diagonal(2), 2 * X, y, optimizer=ib.GD(0.01), steps=20)
    assert_allclose(run.weights, plain.weights, atol=1e-13)


@pytest.mark.parametrize("loss", LOSSES)
def test_skipping_rows_changes_nothing(loss):
    """Row norms span six orders, and the margin grows until most rows weigh nothing."""
    X, y = ib.datasets.make_separable(3000, 24, margin=0.5)
    X *= np.geomspace(1, 3, 3000)[:, None]
    X[::50] *= 1e6
    net = ib.Diagonal(1)
    start = ib.train(net, X, y, loss=loss, log_loss=-60, steps=10**6).weights
    optimizer = ib.GD(0.05, normalized=True)
    run = ib.train(net, X, y, loss=loss, optimizer=optimizer, steps=400, init=start)
    weights, _ = reference.descend(net, start, X, y, loss, [0.05] * 400, True)
    assert np.mean(y * run.decision_function(X) > run.margin + 70) > 0.5
    assert_allclose(run.weights, weights, rtol=0, atol=1e-10)


def test_a_skipped_row_returns_when_the_direction_turns():
    net, X, y = ib.Diagonal(1), np.array([[0.0, 1], [1, -1]] * 2), np.ones(4)
    start = [np.array([300.0, 1])]
    run = ib.train(net, X, y, optimizer=ib.GD(0.1, normalized=True), steps=3000, init=start)
    weights, _ = reference.descend(net, start, X, y, "exponential", [0.1] * 3000, True)
    assert run.predictor[0] > 310
    assert_allclose(run.weights, weights, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("loss", "margin", "log_loss"),
    [
        ("logistic", -50, np.log(50)),
        ("logistic", -1000, np.log(1000)),
        ("logistic", 0, np.log(np.log(2))),
        ("logistic", 1e6, -1e6),
        ("exponential", -1000, 1000),
        ("exponential", 1e6, -1e6),
    ],
)
def test_extreme_margins(loss, margin, log_loss):
    run = ib.train(ib.Diagonal(1), [[1]], [1], loss=loss, steps=0, init=[[margin]])
    assert_allclose(run.log_loss, log_loss, rtol=1e-15)


@pytest.mark.parametrize("margin", [-50, -1000])
def test_logistic_slope_far_on_the_wrong_side(margin):
    options = {"loss": "logistic", "optimizer": ib.GD(1), "steps": 1, "init": [[margin]]}
    assert_allclose(ib.train(ib.Diagonal(1), [[1]], [1], **options).predictor, margin + 1, 1e-15)


def test_same_bits_at_any_thread_count():
    X, y = ib.datasets.make_separable(2000, 200)
    one, *more = (ib.train(ib.Convolutional(2), X, y, steps=200, threads=n) for n in (1, 2, 5))
    for run in more:
        assert_same_run(run, one)
