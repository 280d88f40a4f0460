"""The least loss within a given penalty."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.groups import Groups
from ibfast._problem.losses import Loss, loss_named
from ibfast._problem.vectors import conjugate, length, power_norm
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers._barrier import centres
from ibfast.solvers._penalty import Penalty
from ibfast.solvers._power import PowerGeometry
from ibfast.solvers._problem import Problem
from ibfast.solvers._results import Solution

_MOST_ROUNDS = 500


def regularization_path(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Penalty,
    radii: ArrayLike,
    *,
    loss: str = "exponential",
    tol: float = 1e-6,
) -> list[Solution]:
    """For each radius, find the least loss among predictors whose penalty is at most that.

    On separable data the direction tends to that of `max_margin` as the radius grows. The classes
    may also overlap, and then a large radius does not bind.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
    penalty : Lp or FourierLp
        For p < 1 each result is a stationary point, not always the least.
    radii : array_like, shape (R,)
    loss : {"exponential", "logistic"}
    tol : float
        The relative duality gap of the margin whose loss equals the summed loss.

    Returns
    -------
    list of Solution
        `dual` holds the examples' shares of the loss's gradient. No predictor with a loss as low
        has a penalty below `lower_bound`.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(20, 10)
    >>> [round(one.value, 6) for one in ib.regularization_path(X, y, ib.Lp(1), [1, 10])]
    [1.0, 10.0]
    """
    function, tol = loss_named(loss), checks.tolerance(tol)
    sizes = np.atleast_1d(checks.finite_array("radii", radii))
    if sizes.ndim != 1 or (sizes < 0).any():
        raise ValueError(f"radii is {sizes!s:.60}; expected a list of numbers that are at least 0")
    problem = Problem(X, y, penalty, None)
    if not isinstance(problem.geometry, PowerGeometry):
        raise TypeError(f"penalty is {penalty!r}; expected ib.Lp(p) or ib.FourierLp(p)")
    with serial_blas():
        return [_solve(problem, problem.geometry, function, size, tol) for size in sizes.tolist()]


def _solve(
    problem: Problem, geometry: PowerGeometry, loss: Loss, radius: float, tol: float
) -> Solution:
    rows, groups, gains = problem.rows, geometry.groups, geometry.gains
    matrix, reach = rows.examples / gains, radius * rows.scale
    if reach == 0:
        scaled, weights, error = np.zeros(len(gains)), np.ones(len(rows)), 0.0
    elif geometry.convex:
        scaled, weights, error = _convex(matrix, groups, geometry.p, loss, reach, tol)
    else:
        scaled, weights, error = _concave(matrix, groups, geometry.p, loss, reach, tol)
    predictor, weights = radius * scaled / gains, weights / weights.sum()
    value, bound = geometry.value(predictor), None
    if geometry.convex:
        pull = rows.combine(weights)
        bound = min(max(float(pull @ predictor) / (geometry.dual_norm(pull) or 1), 0.0), value)
    if not error <= tol:
        warn_unconverged(f"at radius {radius:g} the gap is {error:.3g}, above tol={tol:g}")
    return Solution(problem.basis.decode(predictor), value, bound, weights, bool(error <= tol))


def _convex(
    rows: Floats, groups: Groups, p: float, loss: Loss, radius: float, tol: float
) -> tuple[Floats, Floats, float]:
    """A predictor in the unit ball, the examples' weights, and the relative gap."""
    best, worse = (np.zeros(rows.shape[1]), np.ones(len(rows)), math.inf), 0
    steepest = power_norm(groups.norms(np.abs(rows).mean(axis=0)), conjugate(p))
    for predictor, weights in centres(rows, groups, p, loss, radius):
        pull = weights @ rows
        most = power_norm(groups.norms(pull), conjugate(p))
        # The Frank-Wolfe gap holds at the loss's own weights. Others, which rounding disturbs
        # less, pay their chi-squared divergence from those.
        margins = radius * (rows @ predictor)
        own = loss.smoothed(margins)
        price = np.square((weights - own.weights) / np.maximum(own.roots, 1e-100)).sum()
        gap = (radius * (most - pull @ predictor)) * (most > 1e-13 * steepest) + price
        # The smoothed margin is below the smallest, which serves where the loss is very sharp.
        gap = min(gap, radius * most / weights.sum() - loss.inverse(loss.log_total(margins)))
        error = gap / (max(radius * most, min(1, radius * steepest)) or 1)
        worse = worse + 1 if best[2] <= error and best[2] < 1e-4 else 0
        best = min(best, (predictor, weights, float(error)), key=lambda found: found[2])
        if error <= tol / 4 or worse == 3:
            break
    return best


def _concave(
    rows: Floats, groups: Groups, p: float, loss: Loss, radius: float, tol: float
) -> tuple[Floats, Floats, float]:
    """The same for p < 1, where the ball's tangent at each point lies inside the ball."""
    predictor, weights, error = _convex(rows, groups, 1, loss, radius, tol)
    total = (groups.norms(predictor) ** p).sum()
    if total <= 1:
        return predictor, weights, error
    predictor, value = predictor / total ** (1 / p), math.inf
    for _ in range(_MOST_ROUNDS):
        sizes = groups.norms(predictor)
        used = sizes**p > 1e-9 * (sizes**p).max()
        kept, columns = groups.only(used)
        room = (1 - (1 - p) * (sizes[used] ** p).sum()) / p
        units = room * sizes[used][kept.labels] ** (1 - p)
        scaled, weights, error = _convex(rows[:, columns] * units, kept, 1, loss, radius, tol / 100)
        earlier, predictor = predictor, np.zeros_like(predictor)
        predictor[columns] = scaled * units
        last, value = value, loss.log_total(radius * (rows @ predictor))
        if length(predictor - earlier) <= tol * length(earlier) or value >= last:
            return predictor, weights, error
    return predictor, weights, math.inf
