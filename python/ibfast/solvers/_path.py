"""The least loss within a given penalty."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.risk import Risk
from ibfast._problem.rows import Rows
from ibfast._util import checks
from ibfast.solvers._checker.judged import Judged
from ibfast.solvers._checker.path import judge_loss
from ibfast.solvers._decay import in_span
from ibfast.solvers._geometry import Estimate, Geometry, Grouped
from ibfast.solvers._methods.ball import least_loss
from ibfast.solvers._methods.least_risk import unit_ball, within_ball
from ibfast.solvers._methods.quasi import stationary_loss
from ibfast.solvers._penalties.hyperbolic import Gauge, Hyperbolic
from ibfast.solvers._penalties.penalty import Penalty
from ibfast.solvers._penalties.power import Lp
from ibfast.solvers._problem import MarginProblem
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import best_of, solving

_LOSSES = "exponential", "logistic"
_FACTORED = 4096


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
    penalty : Lp, FourierLp, KernelNorm, Schatten, GroupSchatten or Hyperbolic
        Every convex one takes any number of classes. `KernelNorm` is then the cost of outputs that
        share their filters, and a p-norm is of all classes' moduli or singular values together. On
        two classes, `Lp` and `FourierLp` take p < 1; each result is then a stationary point, not
        always the least.
    radii : array_like, shape (R,)
    loss : {"exponential", "logistic"}
    tol : float
        The relative duality gap of the margin whose loss equals the summed loss.
    intercept : bool
        As for `max_margin`. It counts towards the radius.

    Returns
    -------
    list of Solution
        `dual` holds the examples' shares of the loss's gradient, and `loss` its sum. No predictor
        with a loss as low has a penalty below `lower_bound`. Where the radius does not bind, that
        bound may be 0.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(20, 10)
    >>> [round(one.value, 6) for one in ib.regularization_path(X, y, ib.Lp(1), [1, 10])]
    [1.0, 10.0]
    """
    loss, tol = checks.one_of("loss", loss, _LOSSES), checks.tolerance(tol)
    sizes = np.atleast_1d(checks.finite_array("radii", radii))
    if sizes.ndim != 1 or (sizes < 0).any():
        raise ValueError(f"radii is {sizes!s:.60}; expected a list of numbers that are at least 0")
    gauged = penalty if isinstance(penalty, Hyperbolic) else None
    problem = MarginProblem(
        X, y, Lp(1) if gauged else penalty, None, None, intercept, any_classes=True
    )
    count, width = problem.rows.examples.shape
    if not (problem.geometry.convex or _has_groups(problem.geometry, problem.rows)):
        raise ValueError(
            f"penalty is {penalty!r}, which is not convex; the path takes p < 1 only in ib.Lp and "
            "ib.FourierLp, on two classes"
        )
    # Newton's method holds a few copies of X, and more of at most twice as many rows as columns.
    checks.require_memory(
        "the path", (5 * count + 12 * (min(count, 2 * width) + 4)) * width, TAKE_FEWER
    )
    risk, found = Risk(loss, problem.targets), []
    with solving():
        for radius in sizes.tolist():
            norm = Gauge(gauged, problem.plain, radius) if gauged and radius else problem.geometry
            best = _solve(problem, norm, risk, radius, tol)
            solution = best.reported(problem.examples, f"at radius {radius:g}, ")
            found.append(solution._for(X, problem.targets.classes))
    return found


def _has_groups(norm: Geometry, rows: Rows) -> TypeGuard[Grouped]:
    """Whether `least_loss` takes it, which suits many features and uneven scales better."""
    return isinstance(norm, Grouped) and rows.size == rows.examples.shape[1]


def _solve(problem: MarginProblem, norm: Geometry, risk: Risk, radius: float, tol: float) -> Judged:
    rows, check, reach = problem.rows, problem.check, radius * problem.rows.scale
    origin = Estimate(np.zeros(rows.size), np.ones(len(rows)))
    estimates: Iterator[Estimate] = iter(())
    if reach and not _has_groups(norm, rows):
        estimates = _in_any_ball(norm, rows, risk, reach, tol / 4)
    elif reach and isinstance(norm, Grouped):
        estimates = least_loss(norm.like(max(norm.p, 1)), rows.examples, risk.tail, reach, tol / 4)
        if not norm.convex:
            start = next(estimates, origin)
            estimates = stationary_loss(norm, rows.examples, risk.tail, reach, start, tol)
    # A value that comes from a factorisation has more rounding errors.
    shrink = 1 - EPS * (8 / min(norm.p, 1) if isinstance(norm, Grouped) else _FACTORED)

    def judge(found: Estimate) -> Judged:
        beta = radius * found.predictor
        value = norm.value(norm.encode(beta))
        # An interior point stops short of the edge, though a separator gains by growing.
        if value > radius or check.margins(beta).min() > 0:
            beta *= radius / value * shrink
        return judge_loss(check, norm, risk, radius, found._replace(predictor=beta), tol)

    return best_of(estimates, origin, judge, tol)


def _in_any_ball(
    norm: Geometry, rows: Rows, risk: Risk, radius: float, tol: float
) -> Iterator[Estimate]:
    sizes = np.tile(np.abs(rows.examples).mean(axis=0), rows.size // rows.examples.shape[1])
    first = norm.dual_norm(norm.encode(sizes)) or 1.0
    norm, rows, lift = in_span(norm, rows, 2)
    ball = norm.barrier if isinstance(norm, Gauge) else unit_ball(norm, rows.size)
    for found in within_ball(ball, 3 * norm.parts, first, rows, risk, radius):
        dual, gap = np.maximum(found.dual, 0), float(found.gap > tol)
        yield Estimate(lift(found.predictor), dual, None, gap)
