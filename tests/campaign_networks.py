"""The campaign for `VariationNorm`, on shifted and scaled data. Outputs and gains are exact."""

import itertools
import math
from fractions import Fraction

import numpy as np
from campaign import SLACK, attempt, exact, multipliers

import ibfast as ib


def draw(seed):
    """Rows of two or three coordinates, a bias included, so that every neuron can be tried."""
    random = np.random.default_rng(seed)
    bias, size = random.random() < 0.8, random.choice([2, 2, 3])
    shape = random.integers(2, 26 if size == 2 else 9), size - bias
    X = random.standard_normal(shape) if random.random() < 0.5 else random.integers(-20, 21, shape)
    kind = random.choice(["plain", "shifted", "shifted", "scaled", "both", "outlier"])
    if kind in ("shifted", "both"):
        X = X + np.rint(10 ** random.uniform(1, 5, shape[1]))
    if kind in ("scaled", "both"):
        X = X * 10 ** random.uniform(-6, 6, shape[1])
    if kind == "outlier":
        X = X * np.where(np.arange(len(X)) == 0, 1e3, 1e-3)[:, None] ** random.choice([1, 2])
    y = np.sin(3 * X[:, 0] / (X[:, 0].std() or 1)) if random.random() < 0.7 else None
    y = random.standard_normal(len(X)) if y is None else y
    if fits := random.random() < 0.5:
        y = y * 10 ** random.uniform(-3, 3)
    return X.astype(float), y if fits else np.where(y > 0, 1, -1), bool(bias), fits


def whole(values):
    """Fractions of floats as integers, with their common denominator."""
    denominator = max(one.denominator for one in values.flat)
    return np.vectorize(int, otypes=[object])(values * denominator), denominator


def largest_gain(rows, coefficients):
    """Over unit vectors u, of ``|coefficients @ relu(rows @ u)|``.

    The best u is along the sum over its active rows, projected on the kinks that it lies on.
    """
    (rows, first), (coefficients, second) = whole(exact(rows)), whole(coefficients)
    if rows.shape[1] == 2:
        corners = rows[:, ::-1] * [1, -1]
        across, along = corners @ rows.T, rows @ rows.T
        sides = itertools.product((1, -1), repeat=2)
        active = np.vstack([np.where(across == 0, a * along, b * across) > 0 for a, b in sides])
        tried = [corners, active * coefficients @ rows]
    else:
        sums = np.array([*itertools.product((0, 1), repeat=len(rows))]) * coefficients @ rows
        tried = [sums, *(sums * (x @ x) - np.outer(sums @ x, x) for x in rows)]
        tried += [
            np.roll(a, 1) * np.roll(rows, -1, 1) - np.roll(a, -1) * np.roll(rows, 1, 1)
            for a in rows
        ]
    tried = np.vstack([*tried, *(-one for one in tried)])
    gains = np.maximum(tried @ rows.T, 0) @ coefficients
    squares = (tried * tried).sum(axis=1) * (first * second) ** 2
    return math.sqrt(max((g * g / s for g, s in zip(gains, squares, strict=True) if s), default=0))


def assert_contradiction(X, y, bias, message):
    """Some rows are the same, or without a bias on one line, just as the message says."""
    named = [int(word) for word in message.replace(",", " ").split() if word.isdigit()]
    if "same example" in message:
        assert (X[named[0]] == X[named[1]]).all()
        assert y[named[0]] != y[named[1]]
        return
    assert not bias
    for row in X[named]:
        first, second = row[:, None] * X[:, None], X[:, :, None] * row
        parallel = (abs(first - second) <= 1e-13 * abs(first)).all(axis=(1, 2))
        assert parallel.sum() > 1


def check_network(X, y, bias, fits, tol=1e-8):
    solve = ib.interpolate if fits else ib.max_margin
    try:
        solution, feasible = attempt(solve, X, y, ib.VariationNorm(bias=bias), tol=tol)
    except ValueError as error:
        message = str(error)
    else:
        rows, (first, second) = np.c_[X, np.ones((len(X), int(bias)))], solution.weights
        outputs = np.maximum(exact(rows) @ exact(first), Fraction(0)) @ exact(second)
        if feasible and fits:
            assert abs(outputs - exact(y)).max() <= SLACK * tol * abs(y).max()
        elif feasible:
            assert (y * outputs).min() >= 1
        assert math.isclose(solution.value, ((first**2).sum() + second @ second) / 2)
        if solution.lower_bound:
            signed = multipliers(solution) * (1 if fits else y)
            assert fits or solution.dual.min() >= 0
            bound = float(signed @ exact(y)) / largest_gain(rows, signed)
            assert solution.lower_bound <= bound * (1 + 1e-12)
        if not solution.converged:
            return "stalled" if feasible else "infeasible"
        assert solution.lower_bound >= solution.value * (1 - SLACK * tol)
        return "solved"
    assert "no two ReLU layers" in message
    assert_contradiction(X, y, bias, message)
    return "refused"


def outcome(seed):
    return "VariationNorm", check_network(*draw(seed))
