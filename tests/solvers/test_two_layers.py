"""Two ReLU layers: exact values, cvxpy over all patterns, and bounds checked by brute force."""

import dataclasses
import itertools
import math

import campaign_networks
import cvxpy as cp
import numpy as np
import pytest
from helpers import flat
from numpy.testing import assert_allclose
from scipy.optimize import linprog, lsq_linear

import ibfast as ib
from ibfast._native import core
from ibfast.solvers._checker import patterns

LINE, PAIR = np.arange(-2.0, 3)[:, None], np.array([[1, 0.25], [-1, 0.25]])


def circle(count):
    angles = 2 * np.pi * np.arange(count) / count
    return np.c_[np.cos(angles), np.sin(angles)], np.arange(count) % 2 * 2 - 1


def plane(count, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, 2))
    return X, np.where(np.sin(2 * X[:, 0]) > X[:, 1], 1, -1)


def outputs(weights, X):
    rows = np.c_[X, np.ones(len(X))][:, : len(weights[0])]
    return np.maximum(rows @ weights[0], 0) @ weights[1]


def realised(rows):
    """By one linear program for each subset."""
    for signs in itertools.product((-1, 1), repeat=len(rows)):
        found = linprog(
            0 * rows[0], np.multiply(signs, -rows.T).T, -np.ones(len(rows)), bounds=(None, None)
        )
        if found.status == 0:
            yield tuple(np.array(signs) > 0)


@pytest.mark.parametrize(
    ("X", "y", "bias", "value"),
    [
        ([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1], False, 2 * 2**0.5),
        (np.eye(9), [1] * 4 + [-1] * 5, False, 2 + 5**0.5),
        (*circle(8), False, 8 + 8 * 2**0.5),
        (LINE, [1, -1, 1, -1, 1], True, 4 + 8 * 2**0.5),
        (PAIR, [1, 1], False, 8 / 17**0.5),
        (1e-6 * PAIR[[0, 1, 1]], [1, 1, 1], False, 8e6 / 17**0.5),
    ],
)
def test_exact_values(X, y, bias, value):
    found = ib.max_margin(X, y, ib.VariationNorm(bias=bias))
    assert found.converged
    assert found.lower_bound <= value * (1 + 1e-14)
    assert found.value == pytest.approx(value, rel=1e-8)
    assert found.value == pytest.approx(flat(found.weights) @ flat(found.weights) / 2)
    assert found.value == pytest.approx(ib.VariationNorm()(found.weights))
    assert (y * outputs(found.weights, X)).min() >= 1
    assert ib.weight_stationarity(ib.MLP(2, bias=bias), found.weights, X, y).residual < 1e-6


def test_exact_fit(tmp_path):
    ib.interpolate(LINE, [0, 2, 5, 9, 14], ib.VariationNorm(bias=True)).save(tmp_path / "fit")
    found = ib.load(tmp_path / "fit")
    assert found.converged
    assert found.value == pytest.approx(65**0.5, rel=1e-8)
    assert_allclose(outputs(found.weights, LINE), [0, 2, 5, 9, 14], atol=1e-7)
    assert ib.interpolate(LINE, np.zeros(5), ib.VariationNorm()).value == 0


@pytest.mark.parametrize("fits", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_against_cvxpy(seed, fits):
    random = np.random.default_rng(seed)
    X, y = (
        random.standard_normal((7, 2 + seed)) * 3.0 ** random.normal(size=(7, 1)),
        random.standard_normal(7),
    )
    on = np.array([*realised(X)], float).T
    vectors = [cp.Variable((X.shape[1], on.shape[1])) for _ in range(2)]
    values = cp.sum(cp.multiply(on, X @ (vectors[0] - vectors[1])), axis=1)
    met = values == y if fits else cp.multiply(np.sign(y), values) >= 1
    cones = [cp.multiply(2 * on - 1, X @ one) >= 0 for one in vectors]
    cost = sum(cp.sum(cp.norm(one, 2, axis=0)) for one in vectors)
    wanted = cp.Problem(cp.Minimize(cost), [met, *cones]).solve("CLARABEL")
    solve, targets = (ib.interpolate, y) if fits else (ib.max_margin, np.sign(y))
    found = solve(X, targets, ib.VariationNorm(), tol=1e-7)
    assert found.converged
    assert found.value == pytest.approx(wanted, rel=2e-6)


@pytest.mark.parametrize("step", [1e-3, 1, 86400])
def test_years_are_fitted_exactly(step):
    X, y = step * np.arange(2001.0, 2005)[:, None], np.array([0, 1, 1, 0.0])
    found = ib.interpolate(X, y, ib.VariationNorm(bias=True))
    assert found.converged
    assert_allclose(outputs(found.weights, X), y, atol=1e-9)
    assert len(found.weights[1]) <= 4
    if step == 1:  # each of the two kinks costs about its year
        assert found.value == pytest.approx(math.hypot(1, 2002) + math.hypot(1, 2003), rel=1e-6)


@pytest.mark.parametrize("fits", [False, True])
@pytest.mark.parametrize(
    ("X", "bias"),
    [
        ([[1e-6], [1.01e-6], [1e6]], True),
        ([[1e-6, 1], [1.01e-6, 1], [1e6, 1]], False),
        (1.7e9 + 86400 * np.arange(6.0)[:, None], True),
        ([[2001, 3], [2002, 5], [2004, 4], [2003, 1], [2007, 2]], True),
    ],
)
def test_close_examples_are_told_apart(X, bias, fits):
    y = np.array([-1, 1, 1, -1, 1, -1])[: len(X)]
    assert campaign_networks.check_network(np.array(X, float), y, bias, fits, 1e-7) == "solved"


def test_a_result_that_misses_its_targets_says_so():
    X, y = 1e15 + np.arange(4.0)[:, None], [0, 1, 0.3, 0.7]
    with pytest.warns(ib.ConvergenceWarning, match="does not meet the constraints.*perhaps"):
        assert not ib.interpolate(X, y, ib.VariationNorm(bias=True)).converged


def test_copies_are_not_sent_to_a_bias():
    with pytest.raises(ib.NotSeparableError, match=r"rows 0, 2 of X, which are the same example$"):
        ib.max_margin([[1, 2], [3, 1], [1, 2]], [1, 1, -1], ib.VariationNorm())


@pytest.mark.parametrize("field", ["lower_bound", "weights"])
def test_the_campaign_sees_a_wrong_network(monkeypatch, field):
    y = np.array([1, -1, 1, -1, 1])
    found = ib.max_margin(LINE, y, ib.VariationNorm(bias=True))
    wrong = {"lower_bound": found.value * 1.001, "weights": [found.weights[0], -found.weights[1]]}
    found = dataclasses.replace(found, **{field: wrong[field]})
    monkeypatch.setattr(ib, "max_margin", lambda *_, **__: found)
    with pytest.raises(AssertionError):
        campaign_networks.check_network(LINE, y, True, False)


def test_a_hundred_points_in_the_plane():
    X, y = plane(100)
    found = ib.max_margin(X, y, ib.VariationNorm(bias=True), tol=1e-6)
    assert found.converged
    assert found.lower_bound == pytest.approx(found.dual.sum())
    tried = np.random.default_rng(1).standard_normal((3, 200_000))
    hidden = np.maximum(
        np.c_[X, np.ones(100)][found.support] @ (tried / np.linalg.norm(tried, axis=0)), 0
    )
    assert 0.99 < np.abs((found.dual * y)[found.support] @ hidden).max() <= 1


def test_beyond_the_proofs_reach():
    X, y = np.eye(40), np.arange(40) % 2 * 2 - 1
    with pytest.warns(ib.ConvergenceWarning, match="no lower bound is in reach"):
        found = ib.max_margin(X, y, ib.VariationNorm())
    assert (found.lower_bound, found.converged) == (None, False)
    assert found.value == pytest.approx(2 * 20**0.5)
    assert (y * outputs(found.weights, X)).min() >= 1


@pytest.mark.parametrize(
    ("size", "most"), [(2, 2400), (3, 229), (4, 47), (5, 22), (6, 17), (784, 17)]
)
def test_the_stated_reach(size, most):
    assert patterns.in_reach(most, size)
    assert not patterns.in_reach(math.ceil(1.03 * most), size)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_patterns_of_degenerate_points(size, monkeypatch):
    monkeypatch.setattr(patterns, "_all_subsets", lambda *_: False)
    points = np.random.default_rng(size).integers(-1, 2, (7, size)).astype(float)
    points = points[points.any(axis=1)]
    points = np.vstack([points, -0.25 * points[0]])
    assert set(map(tuple, patterns.patterns(points))) == set(realised(points))


@pytest.mark.parametrize("shape", [(9, 2), (5, 8), (30, 4)])
def test_nearest_point_of_a_zonotope(shape):
    random = np.random.default_rng(0)
    generators, points = random.normal(size=shape), 4 * random.normal(size=(20, shape[1]))
    generators[1] = generators[0]
    shares = core.zonotope_shares(points, generators)
    assert 0 <= shares.min() <= shares.max() <= 1
    wanted = [lsq_linear(generators.T, point, (0, 1), "bvls").x for point in points]
    assert_allclose(shares @ generators, wanted @ generators, atol=1e-7)


@pytest.mark.parametrize(
    ("X", "y", "bias"),
    [
        (*circle(6), False),
        ([[1, 2], [3, 1], [1, 2]], [1, 1, -1], True),
        ([[0], [1]], [1, -1], False),
    ],
)
def test_not_separable(X, y, bias):
    with pytest.raises(
        ib.NotSeparableError, match="same example" if bias else "bias=True"
    ) as caught:
        ib.max_margin(X, y, ib.VariationNorm(bias=bias))
    rows = np.c_[X, np.ones(len(X))] if bias else np.array(X)
    hidden = np.maximum(rows @ np.random.default_rng(0).normal(size=(rows.shape[1], 50)), 0)
    assert_allclose(caught.value.weights * y @ hidden, 0, atol=1e-14)
    assert bias or ib.max_margin(X, y, ib.VariationNorm(bias=True)).converged
    with pytest.raises(ValueError, match="no two ReLU layers fit"):
        ib.interpolate(X, y, ib.VariationNorm(bias=bias))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ib.max_margin(X, y, ib.VariationNorm(), intercept=True), "bias=True"),
        (lambda X, y: ib.stationarity(X, y, X[0], ib.VariationNorm()), "weight_stationarity"),
        (lambda X, y: ib.VariationNorm()([X, y]), "layers of shapes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*plane(6))
