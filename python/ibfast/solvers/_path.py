"""The least loss within a given penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ibfast._problem.losses import EXPONENTIAL, Loss, log_sum_exp, loss_named
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Grouped
from ibfast.solvers._methods.ball import least_loss
from ibfast.solvers._methods.quasi import stationary_loss
from ibfast.solvers._penalties.penalty import Penalty
from ibfast.solvers._penalties.power import FourierLp, Lp
from ibfast.solvers._problem import Problem
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import Judged, best_of, scaled_dual, solving, verdict, warn_missed

_EXPONENTIAL_BELOW = -40  # the log loss below which the logistic loss is exponential, to rounding
_UNRESOLVED = 1e4 * EPS**2  # the share of its terms to which multipliers and their tail sum


def regularization_path(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Penalty,
    radii: ArrayLike,
    *,
    loss: str = "exponential",
    tol: float = 1e-6,
    intercept: bool = False,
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
    intercept : bool
        As for `max_margin`. It counts towards the radius.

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
    if not isinstance(penalty, Lp | FourierLp):
        raise TypeError(f"penalty is {penalty!r:.60}; expected ib.Lp(p) or ib.FourierLp(p)")
    problem = Problem(X, y, penalty, None, outputs=1, intercept=intercept)
    assert isinstance(problem.geometry, Grouped)
    with solving():
        return [_solve(problem, problem.geometry, function, size, tol) for size in sizes.tolist()]


def _solve(problem: Problem, geometry: Grouped, loss: Loss, radius: float, tol: float) -> Solution:
    rows, reach = problem.rows, radius * problem.rows.scale
    origin = Estimate(np.zeros(rows.size), np.ones(len(rows)))
    estimates: Iterator[Estimate] = iter(())
    if reach and geometry.convex:
        estimates = least_loss(geometry, rows.examples, loss, reach, tol / 4)
    elif reach:
        start = next(least_loss(geometry.like(1), rows.examples, loss, reach, tol / 4), origin)
        estimates = stationary_loss(geometry, rows.examples, loss, reach, start, tol)
    solution, error = best_of(
        estimates, origin, lambda found: _judge(problem, geometry, loss, radius, found, tol), tol
    )
    if not solution.converged:
        warn_missed(f"gap at radius {radius:g}", error, tol, problem.examples)
    return solution


def _judge(
    problem: Problem, geometry: Grouped, loss: Loss, radius: float, found: Estimate, tol: float
) -> Judged:
    """By Fenchel's inequality, on the caller's data. For p < 1 the ball is its tangent's."""
    check, beta = problem.check, radius * found.predictor
    # An interior point stops short of the edge, though a predictor that separates gains by growing.
    if (value := geometry.value(geometry.encode(beta))) > radius or check.margins(beta).min() > 0:
        beta *= radius / value * (1 - 8 * EPS / min(geometry.p, 1))
    predictor, margins = geometry.encode(beta), check.margins(beta)
    dual, tail = scaled_dual(found.dual, found.tail, 1 / (found.dual.sum() or 1))
    sizes = check.terms(dual)
    pull = check.pull(dual, tail, 1 / radius if radius else None)
    pull = geometry.encode(np.where(np.abs(pull) > _UNRESOLVED * sizes, pull, 0))
    value, gain, bound = geometry.value(predictor), float(dual @ margins), None
    if geometry.convex:
        steepest = geometry.dual_norm(pull)
        bound = gain / (steepest or math.inf)
    elif value:
        norm, columns, units = geometry.inner_ball(predictor / radius)
        steepest = norm.dual_norm(pull[columns] * units)
    else:
        steepest = geometry.like(1).dual_norm(pull)
    gap = _margin_gap(loss, margins, dual, radius * steepest - gain)
    # Margins matter on the scale of 1, unless the ball is too small for that or they are larger.
    error = gap / (max(gain, min(1, radius * float(sizes.max()))) or 1)
    error = error if value <= radius else math.inf
    return verdict(problem.plain, beta, value, bound, (dual, tail), error, tol)


def _margin_gap(loss: Loss, margins: Floats, shares: Floats, linear: float) -> float:
    """The most that the smoothed margin can gain, if ``shares @ margins`` can gain `linear`."""
    log_slopes, log_loss = loss.log_slopes(margins), loss.log_total(margins)
    log_sum = log_sum_exp(log_slopes)
    if loss is EXPONENTIAL or log_loss < _EXPONENTIAL_BELOW:
        return linear + _divergence(shares, log_slopes - log_sum)
    # The logistic loss's multipliers are chances, so each has a complement that counts too.
    total = min(math.exp(log_sum), 1 / shares.max())
    chances = total * shares
    gap = total * linear + _divergence(chances, log_slopes)
    gap += _divergence(np.maximum(1 - chances, 0), log_slopes + margins)
    return gap / -math.expm1(-math.exp(log_loss))


def _divergence(first: Floats, log_second: Floats) -> float:
    """Kullback and Leibler's. The chi-squared one bounds it, and cancels less when it is tiny."""
    second = np.exp(log_second)
    exact = special.xlogy(first, first) - first * log_second - first + second
    return float(np.fmin(exact, (first - second) ** 2 / second).sum())
