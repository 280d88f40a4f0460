"""A comparison's figures, and what it says in words."""

import convex
import numpy as np
import pytest
from helpers import Squares

import ibfast as ib

X, y = ib.datasets.make_separable(12, 16)


def test_a_short_run_is_measured_and_not_passed():
    net, penalty = ib.Convolutional(2), ib.FourierLp(1)
    run = ib.train(net, X, y, steps=100)
    result = ib.compare(net, X, y, run=run)
    gap = 1 - run.margin / penalty(run.predictor) * convex.least_penalty(X, y, penalty)
    assert result.margin_gap == pytest.approx(gap, abs=1e-6)
    assert result.certificate.residual == pytest.approx(gap, abs=1e-6)
    best = result.solution.predictor / np.linalg.norm(result.solution.predictor)
    assert result.distance == pytest.approx(np.linalg.norm(run.direction - best))
    assert result.history["distance"][-1] == pytest.approx(result.distance)
    assert not result.converged
    assert "Shown:" not in str(result)
    assert "stopped short" in str(result)


@pytest.mark.parametrize("depth", [2, 3])
def test_an_untrained_run(depth):
    run = ib.train(ib.Diagonal(depth), X, y, steps=0)
    result = ib.compare(run.net, X, y, run=run)
    assert result.certificate.residual == np.inf
    assert result.margin_gap > 1
    assert "does not separate" in str(result)


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (ib.FullyConnected(2), "Shown: the predictor has the least Lp(2)"),
        (ib.Diagonal(4), "Not shown: that it is the least"),
        (Squares(), "the theory names none"),
    ],
)
def test_verdict_survives_saving(tmp_path, net, words):
    result = ib.compare(net, X, y, seed=3)
    assert result.converged
    assert result.certificate.residual < 1e-6
    assert (result.solution is None) == isinstance(net, Squares)
    result.save(tmp_path / "result.npz")
    loaded = ib.load(tmp_path / "result.npz", net=net)
    assert words in str(loaded)
    assert str(loaded) == str(result)
    np.testing.assert_equal(loaded.history, result.history)


def test_a_run_must_fit():
    run = ib.train(ib.Diagonal(2), X, y, steps=1)
    with pytest.raises(ValueError, match="expected one of Diagonal"):
        ib.compare(ib.Diagonal(3), X, y, run=run)
    with pytest.raises(TypeError, match="seed would not apply"):
        ib.compare(run.net, X, y, run=run, seed=1)
    with pytest.raises(ValueError, match="X has shape"):
        ib.compare(run.net, X[:, :5], y, run=run)
