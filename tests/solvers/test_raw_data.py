"""Columns and rows of very different scales, against closed forms and HiGHS."""

import campaign
import convex
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import datasets

import ibfast as ib
from ibfast.solvers._methods import euclidean
from ibfast.solvers._sums import dot

NORMS = [ib.Lp(1), ib.Lp(1.5), ib.Lp(2), ib.Lp(np.inf), ib.FourierLp(1), ib.KernelNorm(2)]
CONVEX = [*NORMS, ib.FourierLp(4), ib.Schatten(1), ib.Schatten(3), ib.Schatten(np.inf)]


def correlated(seed=14):
    random = np.random.default_rng(seed)
    A = random.standard_normal((60, 6)) + 3 * random.standard_normal((60, 1)) + 10
    w = random.standard_normal(6)
    return A, (A @ (w - w.mean()) > 0).astype(int)


@pytest.mark.parametrize("scales", [np.logspace(2, -4, 6), np.logspace(-6, 6, 6)])
def test_least_1_norm_is_that_of_highs(scales):
    A, y = correlated()
    rows, costs = convex.signed(A, y), np.tile(scales.min() / scales, 2)
    least = optimize.linprog(costs, np.hstack([-rows, rows]), -np.ones(60)).fun / scales.min()
    assert ib.max_margin(A * scales, y, ib.Lp(1)).value == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("penalty", CONVEX, ids=repr)
@pytest.mark.parametrize("case", ["columns", "rows", "wine", "cancer", "iris"])
def test_every_norm_is_proven(case, penalty):
    A, y = correlated()
    X, y = {
        "columns": lambda: (A * np.logspace(-6, 6, 6), y),
        "rows": lambda: (A * np.logspace(-6, 6, 60)[:, None], y),
        "wine": lambda: datasets.load_wine(return_X_y=True),
        "cancer": lambda: [part[::3] for part in datasets.load_breast_cancer(return_X_y=True)],
        "iris": lambda: [part[:100] for part in datasets.load_iris(return_X_y=True)],
    }[case]()
    y = y if isinstance(penalty, ib.Schatten) else np.minimum(y, 1)
    assert campaign.check_margin(X, y, penalty, solvable=True) == "solved"


def test_a_tiny_column_alone_separates():
    found = ib.max_margin([[1e7, 1e-7], [1e7, -1e-7]], [1, -1], ib.Lp(2))
    assert_allclose(found.predictor, [0, 1e7], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    ("p", "margin"), [(2, np.sqrt(8 / 7)), (np.inf, np.sqrt(3 / 2)), (1, 0.8067566)]
)
def test_three_classes(p, margin):
    found = ib.max_margin(np.diag([1, 2, 4]), [0, 1, 2], ib.Schatten(p))
    assert found.value == pytest.approx(1 / margin, rel=1e-7)


@pytest.mark.parametrize("penalty", [*NORMS, ib.Hyperbolic(0.1), ib.Lp(0.5)], ids=repr)
def test_the_only_fit_is_found(penalty):
    A, scales = np.array([[1, 1, 1], [2, -1, 3], [-1, 2, 1]]), np.array([1e-7, 1, 1e7])
    found = ib.interpolate(A * scales, [1, 2, 3], penalty)
    assert_allclose(found.predictor * scales, np.linalg.solve(A, [1, 2, 3]), rtol=1e-8)


@pytest.mark.parametrize(
    ("X", "y", "beta"), [([[1, 2], [3, 4]], [1, 2], [0, 0.5]), ([[2], [4]], [1, 2], [0.5])]
)
@pytest.mark.parametrize("penalty", [ib.Lp(0.5), ib.FourierLp(0.5), ib.Lp(1)], ids=repr)
def test_a_fit_with_no_freedom(X, y, beta, penalty):
    assert_allclose(ib.interpolate(X, y, penalty).predictor, beta, atol=1e-9)


@pytest.mark.parametrize("penalty", [*NORMS, ib.Hyperbolic(1), ib.Lp(0.5)], ids=repr)
def test_rounded_data_fit_to_the_advised_tolerance(penalty):
    random = np.random.default_rng(0)
    X, beta = random.standard_normal((40, 10), np.float32), random.standard_normal(10, np.float32)
    with pytest.raises(ValueError, match=r"if the data are rounded, pass tol=") as caught:
        ib.interpolate(X, X @ beta, penalty)
    for tol in (1e-5, float(str(caught.value).partition("tol=")[2])):
        assert_allclose(ib.interpolate(X, X @ beta, penalty, tol=tol).predictor, beta, atol=1e-5)


def test_a_small_row_that_disagrees_is_not_overlooked():
    with pytest.raises(ValueError, match="no predictor fits"):
        ib.interpolate([[1e6], [1e-6]], [1e6, 2e-6], ib.Lp(2))


@pytest.mark.parametrize("factor", [2, 1e30])
@pytest.mark.parametrize("penalty", [ib.Lp(1), ib.Lp(2), ib.FourierLp(1)], ids=repr)
def test_a_radius_that_does_not_bind(penalty, factor):
    random, scales = np.random.default_rng(1), np.logspace(-8, 8, 4)
    A = random.standard_normal((40, 4))
    y = A.sum(axis=1) + 2 * random.standard_normal(40) > 0
    rows = convex.signed(A, y)
    free = optimize.minimize(lambda w: np.exp(-rows @ w).sum(), np.zeros(4))
    radius = factor * penalty(free.x / scales)
    (found,) = ib.regularization_path(A * scales, y, penalty, [radius])
    assert np.exp(-rows @ (found.predictor * scales)).sum() == pytest.approx(free.fun, rel=1e-6)


def test_a_huge_ball_around_examples_that_contradict_each_other():
    X = np.random.default_rng(0).standard_normal((10, 30))
    (found,) = ib.regularization_path([*X, X[0]], [*[0, 1] * 5, 1], ib.Lp(2), [1e8])
    assert_allclose(found.dual[[0, -1]], 0.5)


@pytest.mark.parametrize("p", [1 + 1e-12, 1e4, 1e30])
def test_orders_near_the_ends(p):
    X, y = ib.datasets.make_separable(12, 6)
    end = ib.max_margin(X, y, ib.Lp(1 if p < 2 else np.inf)).value
    assert ib.max_margin(X, y, ib.Lp(p)).value == pytest.approx(end, rel=2 / max(p, 1e4 * (p < 2)))


@pytest.mark.parametrize("penalty", [ib.Lp(2), ib.Lp(1)], ids=repr)
def test_a_faulty_library_proves_nothing(monkeypatch, penalty):
    monkeypatch.setattr(
        euclidean.scipy.optimize, "nnls", lambda A, *_, **__: (np.ones(A.shape[1]), 0)
    )
    with pytest.warns(ib.ConvergenceWarning, match="no separator was found, nor any proof"):
        assert not ib.max_margin(*ib.datasets.make_separable(300, 9, margin=0), penalty).converged


def test_a_coefficient_of_a_huge_column_is_no_noise():
    X, penalty = [[1, 0], [1, -1e12]], ib.Lp(0.5)
    assert ib.stationarity(X, [1, 1], [1, 0], penalty).residual < 1e-12
    assert ib.stationarity(X, [1, 1], [1, 0.9e-12], penalty).residual > 1e-7


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
def test_sums_that_cancel_are_exact(scale):
    random = np.random.default_rng(0)
    matrix, vector = scale * random.standard_normal((5, 3000)), random.standard_normal(3000)
    matrix[:, -1] -= matrix @ vector / vector[-1]
    wanted = (campaign.exact(matrix) @ campaign.exact(vector)).astype(float)
    assert_allclose(dot(matrix, vector), wanted, rtol=1e-14)
    assert not np.allclose(matrix @ vector, wanted, rtol=1e-3, atol=0)
