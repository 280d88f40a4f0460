"""The least penalty with all margins at least 1."""

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.rows import Rows
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers._euclidean import separate
from ibfast.solvers._penalty import Family, Geometry, Penalty
from ibfast.solvers._problem import Problem
from ibfast.solvers._quasi import stationary_point
from ibfast.solvers._results import Solution
from ibfast.solvers._working_set import BATCH, lowest, solve_by_rows


def max_margin(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Penalty,
    *,
    tol: float = 1e-8,
    init: ArrayLike | None = None,
    threads: int | None = None,
) -> Solution:
    """Find the predictor of least penalty whose margins are all at least 1.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
        Signals or images. There is no intercept; a column of ones adds one.
    y : array_like, shape (N,)
        Labels: numbers, booleans or strings. The larger of the two is +1.
    penalty : Lp, FourierLp, KernelNorm or Schatten
        `Schatten` takes any number of classes, and each example's must beat every other by 1.
    tol : float
        For a norm, the relative gap between `value` and `lower_bound`. For p < 1, the residual of
        `stationarity`: the result is then a stationary point, not always the least.
    init : array_like, optional
        For p < 1, the predictor to descend from; by default the one for p = 1. A norm needs none.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    Solution

    Raises
    ------
    NotSeparableError
        If no predictor has all margins positive. Its `weights` prove that.

    Examples
    --------
    >>> X = [[0.5, 1.5], [1.5, 0.5], [-0.5, -1.5], [-1.5, -0.5]]
    >>> ib.max_margin(X, [1, 1, -1, -1], ib.Lp(2)).predictor
    array([0.5, 0.5])
    """
    tol = checks.tolerance(tol)
    problem = Problem(X, y, penalty, threads)
    with serial_blas():
        return solve(problem, tol, None if init is None else problem.coordinates("init", init))


def solve(problem: Problem, tol: float, start: Floats | None) -> Solution:
    rows, geometry = problem.rows, problem.geometry
    bound: float | None = None
    if isinstance(geometry, Family) and not geometry.convex:
        separator, _ = solve_convex(rows, type(geometry)(geometry.basis, 1), tol)
        predictor, certificate = stationary_point(rows, geometry, separator, start, tol)
        dual, error = certificate.dual / rows.scale**geometry.p, certificate.residual
        beta = problem.feasible(predictor)
        value, missed = problem.penalty(beta), "stationarity residual"
    else:
        predictor, dual = solve_convex(rows, geometry, tol)
        dual = dual / geometry.dual_norm(rows.combine(dual)) / rows.scale
        beta = problem.feasible(predictor)
        value, missed = problem.penalty(beta), "duality gap"
        bound = min(float(dual.sum()), value)
        error = 1 - bound / value
    if not error <= tol:
        warn_unconverged(
            f"the {missed} is {error:.3g}, above tol={tol:g}; rounding errors prevent more, as "
            "happens when the classes are barely separable or features differ hugely in scale"
        )
    return Solution(beta, value, bound, rows.by_example(dual), bool(error <= tol))


def solve_convex(rows: Rows, geometry: Geometry, tol: float) -> tuple[Floats, Floats]:
    """A predictor that separates, and multipliers, each up to a positive factor."""
    shortest, dual = separate(rows, tol)
    if isinstance(geometry, Family) and geometry.p == 2:
        return shortest, dual
    start = lowest(rows.margins(shortest), int(np.count_nonzero(dual)) + BATCH)
    predictor, dual = solve_by_rows(
        rows, lambda chosen: geometry.solve(rows[chosen], tol), start, tol
    )
    return predictor if rows.margins(predictor).min() > 0 else shortest, dual
