"""The intercept is one more coordinate outside the transform, against cvxpy."""

import convex
import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibfast as ib

random = np.random.default_rng(0)
X = random.standard_normal((14, 2, 4)) + 1
FLAT, y = X.reshape(14, 8), np.where(X[:, 0, 0] + X[:, 1, 2] > 2.2, 1, -1)
PENALTIES = [ib.Lp(1), ib.Lp(2), ib.Lp(np.inf), ib.FourierLp(1), ib.FourierLp(3)]
PENALTIES += [ib.FourierLp(1, channel_axis=1), ib.FourierLp(1.5, channel_axis=1)]


def model(penalty, count=14):
    """The outputs, the penalty and its constraints."""
    beta, intercept = cp.Variable(8), cp.Variable(1)
    if getattr(penalty, "channel_axis", None):
        dft, planes = np.fft.fft(np.eye(4), norm="ortho"), cp.reshape(beta, (2, 4), "C")
        parts = cp.vstack([planes @ dft.real, planes @ dft.imag])
    else:
        matrix = convex.transform(penalty, (2, 4))
        parts = cp.vstack([matrix.real @ beta, matrix.imag @ beta])
    bounds = cp.Variable(parts.shape[1] + 1)
    moduli = cp.hstack([cp.norm(parts, 2, axis=0), cp.abs(intercept)])
    return FLAT[:count] @ beta + intercept, cp.pnorm(bounds, penalty.p), [moduli <= bounds]


def least(objective, constraints):
    return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_max_margin(penalty):
    outputs, value, constraints = model(penalty)
    found = ib.max_margin(X, y, penalty, intercept=True)
    assert found.value == pytest.approx(least(value, [cp.multiply(y, outputs) >= 1, *constraints]))
    assert (y * (FLAT @ found.predictor.ravel() + found.intercept)).min() >= 1
    for factor, passes in ((1, True), (1.01, False)):
        check = ib.stationarity(X, y, found.predictor, penalty, intercept=factor * found.intercept)
        assert (check.residual < 1e-7) == passes


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_interpolate(penalty):
    (outputs, value, constraints), targets = model(penalty, 5), 7 + np.arange(5.0)
    found = ib.interpolate(X[:5], targets, penalty, intercept=True)
    assert found.value == pytest.approx(least(value, [outputs == targets, *constraints]))
    assert_allclose(FLAT[:5] @ found.predictor.ravel() + found.intercept, targets)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_path(penalty):
    outputs, value, constraints = model(penalty)
    (found,) = ib.regularization_path(X, y, penalty, [5], intercept=True)
    loss = np.exp(-y * (FLAT @ found.predictor.ravel() + found.intercept)).sum()
    wanted = least(cp.sum(cp.exp(-cp.multiply(y, outputs))), [value <= 5, *constraints])
    assert loss == pytest.approx(wanted, rel=2e-6)


@pytest.mark.parametrize("penalty", [ib.Schatten(1), ib.Lp(1), ib.Lp(0.5)], ids=repr)
def test_with_several_classes_it_is_a_column_of_ones(tmp_path, penalty):
    labels = np.arange(9) % 3
    ib.max_margin(FLAT[:9], labels, penalty, intercept=True).save(tmp_path / "found.npz")
    found = ib.load(tmp_path / "found.npz")
    wide = ib.max_margin(np.column_stack([FLAT[:9], np.ones(9)]), labels, penalty)
    assert_allclose(np.column_stack([found.predictor, found.intercept]), wide.predictor)


@pytest.mark.parametrize("axis", [None, 1])
def test_below_one_it_is_stationary_in_a_deep_network(axis):
    net = ib.Convolutional(3, channel_axis=axis, intercept=True)
    found = ib.max_margin(X, y, net.penalty((2, 4)), intercept=True)
    weights = net.factor(found.predictor, found.intercept)
    assert ib.weight_stationarity(net, weights, X, y).residual < 1e-6
    run = ib.train(net, X, y, init=weights, steps=0)
    assert ib.compare(net, X, y, run=run).converged


def test_the_advice_works():
    with pytest.raises(ValueError, match="intercept=True adds one"):
        ib.interpolate([[1], [2]], [3, 4], ib.Hyperbolic(1))
    found = ib.interpolate([[1], [2]], [3, 4], ib.Hyperbolic(1), intercept=True)
    assert_allclose([*found.predictor, found.intercept], [1, 2])
    assert ib.max_margin(X, y, ib.Lp(2)).intercept == 0
    with pytest.raises(ValueError, match="bounded kernels"):
        ib.max_margin(X, y, ib.KernelNorm(2), intercept=True)


def test_opposite_examples_are_not_called_the_same():
    X, y = [[1, 2], [-1, -2], [5, 0]], [1, 1, -1]
    with pytest.raises(ib.NotSeparableError, match=r"no plane splits rows 0, 1 .*intercept=True"):
        ib.max_margin(X, y, ib.Lp(2))
    assert ib.max_margin(X, y, ib.Lp(2), intercept=True).converged


@pytest.mark.parametrize("solve", [ib.max_margin, ib.interpolate])
def test_an_intercept_is_advised_only_where_it_is_taken(solve):
    with pytest.raises(ValueError, match=r"no p") as caught:
        solve([np.eye(2), 2 * np.eye(2)], [1, -1], ib.Schatten(1, of="example"))
    assert "intercept" not in str(caught.value)
