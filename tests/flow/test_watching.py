"""The flow's intercepts, test curves and kept figures."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import KINDS, LogCosh
from numpy.testing import assert_allclose

import ibfast as ib

RANDOM = np.random.default_rng(3)
X = 100 * RANDOM.standard_normal((14, 6))  # large enough for the flow to rescale its rows
y = np.sign(X[:, 0] + X[:, 1] - 60)
DFT = np.fft.fft(np.eye(6), norm="ortho")


@pytest.mark.parametrize("kind", KINDS)
def test_the_limit_with_an_intercept_is_cvxpys(kind):
    beta, b = cp.Variable(6), cp.Variable(1)
    penalty = {
        ib.FullyConnected: cp.norm2(cp.hstack([beta, b])),
        ib.Diagonal: cp.norm1(beta) + cp.norm1(b),
        ib.Convolutional: cp.norm1(DFT @ beta) + cp.norm1(b),
    }[kind]
    small = X / 100
    cp.Problem(cp.Minimize(penalty), [cp.multiply(y, small @ beta + b) >= 1]).solve("CLARABEL")
    result = ib.compare(kind(2, intercept=True), small, y)
    assert result.converged
    assert abs(b.value[0]) > 0.1
    found = np.r_[result.run.predictor, result.run.intercept]
    assert_allclose(found, np.r_[beta.value, b.value], atol=1e-3)


@pytest.mark.parametrize(
    "net",
    [
        ib.FullyConnected(2, outputs=3, intercept=True),
        ib.Diagonal(3, intercept=True),
        ib.Convolutional(2, channel_axis=1, intercept=True),
    ],
    ids=str,
)
def test_points_that_only_an_intercept_separates(net):
    line = np.arange(6.0)[:, None, None] + 1 + RANDOM.random((6, 2, 2)) / 100
    labels = np.arange(6) // (2 if isinstance(net, ib.FullyConnected) else 3)
    result = ib.compare(net, line, labels)
    assert result.converged
    assert result.run.score(line, labels) == 1


def test_the_best_fit_with_an_intercept():
    targets = X[:, 0] / 100 + 5 + RANDOM.standard_normal(len(X))
    run = ib.flow(ib.Diagonal(2, intercept=True), X, targets, loss="squared")
    best = np.linalg.lstsq(np.c_[X, np.ones(len(X))], targets)[0]
    assert_allclose(np.r_[run.predictor, run.intercept], best, rtol=1e-4)


def test_what_is_kept_is_that_of_the_weights():
    net, kept = ib.Diagonal(2, intercept=True), ("weights", "predictor", "sharpness")
    run = ib.flow(net, X[:9], y[:9], time=1, records=5, keep=kept, test=(X[9:], y[9:]), init=0.01)
    history = run.history
    for i, flat in enumerate(history["weights"]):
        weights = np.split(flat, [6, 12])
        margins = y[9:] * net.forward(weights, X[9:])
        assert history["test_loss"][i] == pytest.approx(np.exp(-margins).sum())
        assert history["test_error"][i] == np.mean(margins < 0)
        assert history["sharpness"][i] == pytest.approx(ib.sharpness(net, weights, X[:9], y[:9]))
        assert_allclose(history["predictor"][i], weights[0] * weights[1])
        assert history["intercept"][i] == pytest.approx(weights[2].prod())
    assert "weights" not in ib.flow(net, X, y, time=1, test=(X, y)).history


@pytest.mark.parametrize("loss", ["hinge", LogCosh()])
def test_other_losses_are_refused(loss):
    with pytest.raises(ValueError, match="loss is"):
        ib.flow(ib.Diagonal(2), X, y, loss=loss)
