"""regularization_path, against cvxpy and its two ends."""

import campaign
import convex
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

import ibfast as ib


def total_loss(X, y, solution, loss):
    return reference.loss_and_slopes(convex.signed(X, y) @ solution.predictor.ravel(), loss)[0]


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize("penalty", [ib.Lp(2), ib.Lp(np.inf), ib.FourierLp(1), ib.Lp(3)], ids=repr)
@pytest.mark.parametrize("separable", [True, False])
def test_agrees_with_cvxpy(separable, penalty, loss):
    X, y = ib.datasets.make_separable(40, (2, 4))
    y[:6] *= 1 if separable else -1
    radii = [0.3, 3] if separable else [0.3, 0, 100]
    path = ib.regularization_path(X, y, penalty, radii, loss=loss)
    for radius, solution in zip(radii, path, strict=True):
        assert solution.converged
        assert solution.lower_bound <= solution.value <= radius
        expected = convex.least_loss(X, y, penalty, radius, loss)
        assert total_loss(X, y, solution, loss) == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("penalty", [ib.Lp(2), ib.FourierLp(1)], ids=repr)
def test_tends_to_the_widest_margin(penalty):
    X, y = ib.datasets.make_separable()
    limit = ib.max_margin(X, y, penalty)
    path = ib.regularization_path(X, y, penalty, [1e1, 1e3, 1e6, 1e14])
    errors = [abs(one.predictor / one.value - limit.predictor / limit.value).max() for one in path]
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    assert errors[3] < 1e-5


def test_below_one_it_is_stationary():
    X, y = ib.datasets.make_separable(20, 8)
    (solution,) = ib.regularization_path(X, y, ib.Lp(0.5), [20])
    beta, rows = solution.predictor, convex.signed(X, y)
    used = abs(beta) > 1e-9
    ratios = (np.exp(-rows @ beta) @ rows * np.sign(beta) * abs(beta) ** 0.5)[used]
    assert 1 < used.sum() < 8
    assert solution.value == pytest.approx(20, rel=1e-6)
    assert_allclose(ratios, abs(ratios.mean()), rtol=1e-3)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
@pytest.mark.parametrize("small", [1, 1e-6, 1e-9, 1e-12])
def test_the_bound_holds_where_the_radius_hardly_binds(small, loss):
    X = np.array([[-3, 1], [-2, -1], [-1, 3], [3, 1], [-1, -1], [1, 2]]) * [1, small]
    y = np.array([1, -1, 1, 1, -1, -1])
    (found,) = ib.regularization_path(X, y, ib.Lp(2), [10], loss=loss)
    assert found.converged
    campaign.assert_path_bound(convex.signed(X, y), ib.Lp(2), loss, found)
    if (small, loss) == (1e-9, "exponential"):
        rival = np.array([0.0401476, 0.5])
        lower = np.exp(-y * (X @ rival)).sum() <= total_loss(X, y, found, loss)
        assert not lower or found.lower_bound <= np.linalg.norm(rival)


@pytest.mark.parametrize("loss", ["exponential", "logistic"])
def test_the_bound_is_tight_where_the_radius_binds(loss):
    X, y = ib.datasets.make_separable(20, 10)
    for found in ib.regularization_path(X, y, ib.Lp(1), [0.01, 1, 30, 1e6], loss=loss):
        assert found.lower_bound == pytest.approx(found.value, rel=1e-4)
