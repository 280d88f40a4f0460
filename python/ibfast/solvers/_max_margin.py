"""The least penalty with all margins at least 1."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Family, Geometry
from ibfast.solvers._methods.margins import widest
from ibfast.solvers._methods.quasi import stationary_point
from ibfast.solvers._methods.working_set import BATCH, first_within, lowest, solve_by_rows
from ibfast.solvers._penalties.penalty import Penalty
from ibfast.solvers._penalties.variation import VariationNorm
from ibfast.solvers._problem import Problem
from ibfast.solvers._results import Solution
from ibfast.solvers._separation import separator
from ibfast.solvers._sums import EPS
from ibfast.solvers._two_layers import TwoLayers, refuse_intercept
from ibfast.solvers._verdict import Judged, best_of, scaled_dual, solving, verdict, warn_missed

# Margins exceed 1 by these shares of their terms and of themselves, so that they are at least 1 in
# any order of summation.
_ALLOWANCE, _EXCESS = 2 * EPS, 32 * EPS


def max_margin(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Penalty | VariationNorm,
    *,
    tol: float = 1e-8,
    init: ArrayLike | None = None,
    intercept: bool = False,
    threads: int | None = None,
) -> Solution:
    """Find the predictor of least penalty whose margins are all at least 1.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
        Signals or images.
    y : array_like, shape (N,)
        Labels: numbers, booleans or strings. The larger of two is +1.
    penalty : Lp, FourierLp, KernelNorm, Schatten, GroupSchatten or VariationNorm
        `Schatten` and `Lp` take any number of classes. The predictor then has a row for each, and
        each example's class must beat every other by 1.
    tol : float
        For a norm, the relative gap between `value` and `lower_bound`. For p < 1, the residual of
        `stationarity`: the result is then a stationary point, not always the least.
    init : array_like, optional
        For p < 1, the predictor to descend from; by default the one for p = 1. A norm needs none.
    intercept : bool
        Add a constant input of 1, outside any transform. Its coefficient is penalised like the
        others, and is returned as `intercept`.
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
    >>> found = ib.max_margin([[1], [3]], [-1, 1], ib.Lp(2), intercept=True)
    >>> found.predictor, round(found.intercept, 6)
    (array([1.]), -2.0)
    """
    tol = checks.tolerance(tol)
    if isinstance(penalty, VariationNorm):
        refuse_intercept(intercept)
        with solving():
            return TwoLayers.separating(checks.examples(X), y, penalty).solve(tol)
    problem = Problem(X, y, penalty, threads, intercept=intercept)
    with solving():
        return solve(problem, tol, None if init is None else problem.coordinates("init", init))


def solve(problem: Problem, tol: float, start: Floats | None) -> Solution:
    solution, error = judged_solution(problem, tol, start)
    if not solution.converged:
        missed = "duality gap" if problem.geometry.convex else "stationarity residual"
        cause = "" if error < math.inf else "no separator was found, nor any proof of overlap; "
        warn_missed(missed, error, tol, problem.examples, cause)
    return solution


def judged_solution(problem: Problem, tol: float, start: Floats | None) -> Judged:
    rows, geometry = problem.rows, problem.geometry
    first = separator(rows, problem.check, tol)
    fallback = first or Estimate(np.zeros(rows.size), np.zeros(len(rows)))
    estimates: Iterator[Estimate] = iter(())
    if first and isinstance(geometry, Family) and not geometry.convex:
        estimates = _stationary(problem, geometry, first, start, tol)
    elif first:
        estimates = _convex(problem, geometry, first, tol)
    return best_of(estimates, fallback, lambda found: _judge(problem, found, tol), tol)


def _convex(problem: Problem, norm: Geometry, first: Estimate, tol: float) -> Iterator[Estimate]:
    if isinstance(norm, Family) and norm.p == 2 and first.gap == 0:
        yield first
    rows, margins = problem.rows, problem.rows.margins(first.predictor)
    guess = first.predictor / margins.min()

    def solve(chosen: Indices) -> Iterator[Estimate]:
        nonlocal guess
        for found in widest(norm, rows[chosen], guess, tol):
            guess = found.predictor
            yield found

    start = np.union1d(np.flatnonzero(first.dual), lowest(margins, (first.dual > 0).sum() + BATCH))
    yield from solve_by_rows(rows, solve, start, tol)


def _stationary(
    problem: Problem, geometry: Family, first: Estimate, start: Floats | None, tol: float
) -> Iterator[Estimate]:
    found = first_within(_convex(problem, geometry.like(1), first, tol), tol) or first
    predictor, certificate = stationary_point(
        problem.encoded_rows,
        geometry,
        geometry.encode(found.predictor),
        None if start is None else geometry.encode(start),
        tol,
    )
    yield Estimate(geometry.decode(predictor), certificate.dual)


def _feasible(rows: Rows, predictor: Floats) -> Floats:
    """At a smallest margin of 1."""
    margins = rows.margins(predictor)
    near = np.flatnonzero(margins - _ALLOWANCE * rows.norms * length(predictor) <= margins.min())
    least = (margins[near] - _ALLOWANCE * (np.abs(rows[near]) @ np.abs(predictor))).min()
    return predictor * ((1 + _EXCESS) / least) if least > 0 else predictor


def _judge(problem: Problem, found: Estimate, tol: float) -> Judged:
    """Bring an estimate to the caller's units, and let the checker measure what is returned."""
    rows, check, geometry = problem.rows, problem.check, problem.geometry
    beta = _feasible(rows, found.predictor) / rows.scale
    dual = rows.by_example(found.dual)
    tail = None if found.tail is None else rows.by_example(found.tail)
    value, bound = geometry.value(geometry.encode(beta)), None
    if isinstance(geometry, Family) and not geometry.convex:
        dual, error = dual / rows.scale**geometry.p, check.residual(geometry, beta, dual)
    else:
        pull = check.pull(dual, tail)
        factor, bound = problem.penalty._dual_bound(problem.plain, float(dual.sum()), pull)
        dual, tail = scaled_dual(dual, tail, factor)
        error = abs(1 - bound / value) if value and dual.min() >= 0 else math.inf
    error = error if check.margins(beta).min() >= 1 else math.inf
    return verdict(problem.plain, beta, value, bound, (dual, tail), error, tol)
