"""max_margin, against cvxpy and against its own proof, checked from scratch."""

import pickle
import tracemalloc

import convex
import numpy as np
import pytest
from helpers import assert_interruptible
from numpy.testing import assert_allclose, assert_array_equal

import ibfast as ib

MAIN = [ib.Lp(1), ib.Lp(2), ib.Lp(np.inf), ib.FourierLp(1)]
OTHERS = [ib.Lp(1.5), ib.Lp(4), ib.FourierLp(1.25), ib.FourierLp(2), ib.FourierLp(np.inf)]


def assert_proven(X, y, penalty, solution):
    X, y = np.asarray(X), np.asarray(y)
    rows = convex.signed(X, y)
    assert solution.converged
    assert (rows @ solution.predictor.ravel()).min() >= 1
    assert solution.value == penalty(solution.predictor)
    assert solution.dual.min() >= 0
    assert_array_equal(solution.support, np.flatnonzero(solution.dual))
    bound = solution.dual.sum() / convex.dual_norm(penalty, X.shape[1:], solution.dual @ rows)
    assert solution.lower_bound == pytest.approx(bound, rel=1e-10)
    assert solution.value * (1 - 1e-8) <= solution.lower_bound <= solution.value


@pytest.mark.parametrize("penalty", MAIN + OTHERS, ids=repr)
@pytest.mark.parametrize(("count", "shape"), [(12, 20), (300, 9), (15, (4, 6)), (15, (5, 3))])
def test_agrees_with_cvxpy(penalty, count, shape):
    X, y = ib.datasets.make_separable(count, shape, seed=count)
    solution = ib.max_margin(X, y, penalty)
    assert solution.predictor.shape == X.shape[1:]
    assert solution.value == pytest.approx(convex.least_penalty(X, y, penalty), rel=1e-6)
    assert_proven(X, y, penalty, solution)


@pytest.mark.parametrize("penalty", MAIN, ids=repr)
@pytest.mark.parametrize(
    "case",
    ["images", "repeated rows", "constant columns", "one row", "one column", "uneven rows", "thin"],
)
def test_awkward_data(penalty, case):
    X, y = ib.datasets.make_separable(20, 12)
    X, y = {
        "images": ib.datasets.demo,
        "repeated rows": lambda: (np.tile(X, (9, 1)), np.tile(y, 9)),
        "constant columns": lambda: (np.hstack([X, X, np.ones((20, 2)), np.zeros((20, 1))]), y),
        "one row": lambda: (X[:1], [1]),
        "one column": lambda: ([[2.0], [-5.0]], [1, -1]),
        "uneven rows": lambda: (X * np.logspace(-4, 4, 20)[:, None], y),
        "thin": lambda: ib.datasets.make_separable(20_000, 5, margin=0),
    }[case]()
    assert_proven(X, y, penalty, ib.max_margin(X, y, penalty))


@pytest.mark.parametrize("penalty", [*MAIN, ib.FourierLp(0.5)], ids=repr)
@pytest.mark.parametrize("scale", [1e-200, 1e-8, 1e8, 1e200])
def test_scale_changes_no_direction(penalty, scale):
    X, y = ib.datasets.make_separable(20, 12)
    scaled = ib.max_margin(X * scale, y, penalty).predictor * scale
    assert_allclose(scaled, ib.max_margin(X, y, penalty).predictor, atol=1e-6)


def test_classes_that_barely_differ_are_separated():
    solution = ib.max_margin([[1, 1e-10], [1, -1e-10]], [1, -1], ib.Lp(2), tol=1e-4)
    assert solution.value == pytest.approx(1e10, rel=1e-4)


@pytest.mark.parametrize("penalty", [*MAIN, ib.Lp(0.5)], ids=repr)
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1], [3]], [-1, 1], "intercept=True adds"),
        ([[1, 0], [2, 5], [0, 1], [2, 5]], [1, 1, 1, -1], "rows 1 and 3 of X are the same"),
        ([[1, 0], [0, 1], [0, 0]], [1, -1, 1], "row 2 of X is all zeros"),
        (np.random.default_rng(0).normal(size=(500, 30)), [1, -1] * 250, "no plane"),
    ],
)
def test_overlap_is_proven(penalty, X, y, cause):
    with pytest.raises(ib.NotSeparableError, match=cause) as caught:
        ib.max_margin(X, y, penalty)
    weights = pickle.loads(pickle.dumps(caught.value)).weights
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert_allclose(weights @ convex.signed(X, np.array(y)), 0, atol=1e-12)


@pytest.mark.parametrize("penalty", [ib.Lp(0.5), ib.FourierLp(2 / 3), ib.FourierLp(0.2)], ids=repr)
def test_below_one_it_descends_to_a_stationary_point(penalty):
    X, y = ib.datasets.make_separable(20, (5, 6))
    solution = ib.max_margin(X, y, penalty)
    assert solution.lower_bound is None
    assert solution.value <= penalty(ib.max_margin(X, y, type(penalty)(1)).predictor)
    # The unweighted condition, on the coefficients that are not zero.
    matrix, rows = convex.transform(penalty, (5, 6)), convex.signed(X, y)
    spectrum, pull = matrix @ solution.predictor.ravel(), matrix @ (solution.dual @ rows)
    used = abs(spectrum) > 1e-12
    assert_allclose(pull[used], spectrum[used] * abs(spectrum[used]) ** (penalty.p - 2), rtol=1e-6)
    assert_allclose(rows[solution.support] @ solution.predictor.ravel(), 1, rtol=1e-8)


@pytest.mark.parametrize(
    ("init", "expected"), [(None, [0.5, 0]), ([0.01, 1], [0, 1]), ([-1, 0], [0.5, 0])]
)
def test_init_picks_the_stationary_point(init, expected):
    solution = ib.max_margin([[2, 1]], [1], ib.Lp(0.5), init=init)
    assert_allclose(solution.predictor, expected, atol=1e-12)


def test_a_missed_tolerance_is_reported():
    with pytest.warns(ib.ConvergenceWarning, match="duality gap"):
        assert not ib.max_margin(*ib.datasets.make_separable(), ib.Lp(1), tol=1e-20).converged


def test_memory_is_linear_in_the_data():
    X, y = ib.datasets.make_separable(30_000, 16)
    tracemalloc.start()
    ib.max_margin(X, y, ib.FourierLp(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes


def test_threads_and_saving(tmp_path):
    X, y = ib.datasets.make_separable(3000, 200, margin=1)
    one, two = (ib.max_margin(X, y, ib.Lp(2), threads=count) for count in (1, 2))
    two.save(tmp_path / "solution.npz")
    np.testing.assert_equal(vars(ib.load(tmp_path / "solution.npz")), vars(one))


def test_interrupt():
    X, y = ib.datasets.make_separable(1500, 600, margin=0)
    assert_interruptible(lambda: ib.max_margin(X, y, ib.Lp(3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.Lp(0), "p is 0"),
        (lambda: ib.FourierLp(np.nan), "p is nan"),
        (lambda: ib.max_margin([[1]], [1], "l1"), "penalty is 'l1'"),
        (lambda: ib.max_margin([[1]], [1], ib.Lp(1), tol=0), "tol is 0"),
        (lambda: ib.max_margin([[1]], [1], ib.Lp(0.5), init=[1, 2]), "init has shape"),
        (lambda: ib.regularization_path([[1]], [1], ib.Lp(1), [1, -1]), "radii is"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_real_targets_are_not_taken_for_classes():
    with pytest.raises(ValueError, match=r"3 different values.*ib.interpolate"):
        ib.max_margin(np.eye(3), [0.1, 0.5, 0.7], ib.Lp(1))
    assert ib.max_margin(np.eye(3), [1.0, 5.0, 7.0], ib.Lp(1)).predictor.shape == (3, 3)
