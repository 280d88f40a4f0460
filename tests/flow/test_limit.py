"""The flow's limit, against the theorems. A miss may be reported, but never passed off."""

import warnings
from unittest import mock

import convex
import numpy as np
import pytest
from helpers import KINDS, Squares
from numpy.testing import assert_allclose

import ibfast as ib
from ibfast._problem.rows import Rows

X, y = ib.datasets.make_separable(32, 64, margin=0)
SPARSE = [ib.Diagonal, ib.Convolutional]


def assert_limit(run, X, y):
    assert (run.stop_reason, run.converged) == ("limit", True)
    assert (y * run.decision_function(X)).min() == pytest.approx(1)
    assert ib.stationarity(X, y, run.predictor, run.net.penalty(X.shape[1:])).residual < 1e-6
    assert ib.weight_stationarity(run.net, run.weights, X, y).residual < 1e-6
    assert all(np.isfinite(run.history[key]).all() for key in ("log_norm", "normalized_margin"))
    assert_allclose(run.history["direction"][-1], run.direction, atol=1e-14)


@pytest.mark.parametrize(
    "net", [*map(ib.FullyConnected, (1, 2, 3, 4)), ib.Diagonal(2), ib.Convolutional(2)], ids=repr
)
@pytest.mark.parametrize("loss", ["exponential", "logistic"])
def test_convex_limits_match_cvxpy(net, loss):
    penalty = net.penalty(64)
    least = convex.least_penalty(X, y, penalty)
    for init in (1e-4, 0.1, 10):
        run = ib.flow(net, X, y, loss=loss, init=init)
        assert_limit(run, X, y)
        assert penalty(run.predictor) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("kind", SPARSE)
@pytest.mark.parametrize(("depth", "init"), [(3, 0.1), (3, 10), (4, 1e-4), (5, 0.1), (5, 10)])
def test_deep_limits_are_stationary(kind, depth, init):
    loss = "logistic" if init > 1 else "exponential"
    assert_limit(ib.flow(kind(depth), X, y, init=init, loss=loss), X, y)


@pytest.mark.parametrize(
    "net", [ib.FullyConnected(3, width=8), *(k(2) for k in SPARSE), ib.Convolutional(4)], ids=repr
)
def test_images(net):
    assert_limit(ib.flow(net, *ib.datasets.demo()), *ib.datasets.demo())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", ["tiny", "huge", "repeated", "tall", "one"])
def test_awkward_data(kind, case):
    data = {
        "tiny": (X * 1e-8, y),
        "huge": (X * 1e8, y),
        "repeated": (np.tile(X[:8, :9], (6, 2)), np.tile(y[:8], 6)),
        "tall": ib.datasets.make_separable(2000, 6, margin=0),
        "one": (np.array([[-2.0]]), np.array([1])),
    }[case]
    assert_limit(ib.flow(kind(2), *data), *data)


def test_a_deep_limit_is_where_the_true_path_leads():
    net = ib.Convolutional(3)
    far = ib.flow(net, X, y, log_loss=-1e40, tol=1e-7)
    assert_allclose(ib.flow(net, X, y).direction, far.direction, atol=1e-5)
    assert abs(ib.flow(net, X, y, seed=1).direction - far.direction).max() > 0.01


def test_a_subclass_does_not_stop_at_a_saddle():
    # The better coordinate starts far behind, and gains on the other only slowly.
    start = [np.array([1.0, 1e-9]), np.array([0.1, 0.0])]
    run = ib.flow(Squares(), [[1, 1.01]], [1], init=start)
    assert run.converged
    assert_allclose(run.predictor, [0, 1 / 1.01], atol=1e-6)


@pytest.mark.parametrize(
    ("net", "options"),
    [
        (ib.Diagonal(5), {"init": 1e-12}),
        (ib.Diagonal(2), {"tol": 1e-15}),
        (ib.Diagonal(2), {"init": [np.zeros(64)] * 2}),
        (ib.Diagonal(2), {"init": [np.arange(64) < 3] * 2}),
        (ib.Diagonal(2), {"init": [np.arange(64) < 40, np.zeros(64)]}),
    ],
)
def test_a_miss_is_reported(net, options):
    with pytest.warns(ib.ConvergenceWarning, match="short of its limit"):
        run = ib.flow(net, X, y, **options)
    assert not run.converged
    assert np.isfinite(run.predictor).all()


def test_the_flow_never_asks_the_solver(monkeypatch):
    monkeypatch.setattr("ibfast._flow._job.overlap_proof", lambda *_: None)
    monkeypatch.setattr("ibfast.solvers._methods.central_path.centres", None)
    with warnings.catch_warnings(action="error"):
        assert ib.flow(ib.Convolutional(2), X, y).converged


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
def test_many_leads_have_the_same_limit_without_their_rows(monkeypatch, loss):
    random, net = np.random.default_rng(0), ib.FullyConnected(2, outputs=4)
    data = random.normal(size=(60, 3)), random.integers(4, size=60)
    formed = ib.flow(net, *data, loss=loss, weight_decay=1)
    monkeypatch.setattr("ibfast._problem.rows._MANY", 0)
    with mock.patch.object(Rows, "gram", autospec=True, side_effect=Rows.gram) as gram:
        found = ib.flow(net, *data, loss=loss, weight_decay=1)
    assert gram.called
    assert found.steps == formed.steps
    assert abs(found.predictor - formed.predictor).max() < 1e-8
