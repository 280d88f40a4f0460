"""The least loss within a given penalty."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.losses import Loss, loss_named
from ibfast._util import checks, frames
from ibfast.solvers._checker.judged import Judged
from ibfast.solvers._checker.path import judge_loss
from ibfast.solvers._geometry import Estimate, Grouped
from ibfast.solvers._methods.ball import least_loss
from ibfast.solvers._methods.quasi import stationary_loss
from ibfast.solvers._penalties.penalty import Penalty
from ibfast.solvers._penalties.power import FourierLp, Lp
from ibfast.solvers._problem import Problem
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import best_of, solving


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
        has a penalty below `lower_bound`. Where the radius does not bind, that bound may be 0.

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
    frames.require_same_rows(X, y=y)
    examples = checks.examples(X)
    count, width = len(examples), examples[0].size
    # Newton's method holds a few copies of X, and more of at most twice as many rows as columns.
    checks.require_memory(
        "the path", (5 * count + 12 * (min(count, 2 * width) + 4)) * width, TAKE_FEWER
    )
    problem = Problem(examples, y, penalty, None, outputs=1, intercept=intercept)
    assert isinstance(problem.geometry, Grouped)
    with solving():
        return [_solve(problem, problem.geometry, function, size, tol) for size in sizes.tolist()]


def _solve(problem: Problem, geometry: Grouped, loss: Loss, radius: float, tol: float) -> Solution:
    rows, check, reach = problem.rows, problem.check, radius * problem.rows.scale
    origin = Estimate(np.zeros(rows.size), np.ones(len(rows)))
    estimates: Iterator[Estimate] = iter(())
    if reach and geometry.convex:
        estimates = least_loss(geometry, rows.examples, loss, reach, tol / 4)
    elif reach:
        start = next(least_loss(geometry.like(1), rows.examples, loss, reach, tol / 4), origin)
        estimates = stationary_loss(geometry, rows.examples, loss, reach, start, tol)

    def judge(found: Estimate) -> Judged:
        beta = radius * found.predictor
        value = geometry.value(geometry.encode(beta))
        # An interior point stops short of the edge, though a separator gains by growing.
        if value > radius or check.margins(beta).min() > 0:
            beta *= radius / value * (1 - 8 * EPS / min(geometry.p, 1))
        return judge_loss(check, geometry, loss, radius, found._replace(predictor=beta), tol)

    best = best_of(estimates, origin, judge, tol)
    return best.reported(problem.examples, f"at radius {radius:g}, ")
