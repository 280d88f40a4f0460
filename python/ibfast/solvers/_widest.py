"""The least penalty of a linear predictor with margins of 1: from the methods to the checker."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._checker.judged import Judged
from ibfast.solvers._geometry import Estimate, Family, Geometry
from ibfast.solvers._methods.margins import widest
from ibfast.solvers._methods.quasi import stationary_point
from ibfast.solvers._methods.working_set import BATCH, first_within, lowest, solve_by_rows
from ibfast.solvers._problem import MarginProblem, intercept_advice
from ibfast.solvers._separation import separator
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import best_of

# Margins exceed 1 by these shares of their terms and of themselves, so that they are at least 1 in
# any order of summation.
_ALLOWANCE, _EXCESS = 2 * EPS, 32 * EPS
_WAY_ON = ". ib.compare has an answer for classes that overlap"


def judged_solution(problem: MarginProblem, tol: float, start: Floats | None) -> Judged:
    rows, geometry = problem.rows, problem.geometry
    advice = intercept_advice(problem.penalty, problem.plain)
    first = separator(rows, problem.check, tol, advice, _WAY_ON)
    fallback = first or Estimate(np.zeros(rows.size), np.zeros(len(rows)))
    estimates: Iterator[Estimate] = iter(())
    if first and isinstance(geometry, Family) and not geometry.convex:
        estimates = _stationary(problem, geometry, first, start, tol)
    elif first:
        estimates = _convex(problem, geometry, first, tol)
    return best_of(estimates, fallback, lambda found: _judge(problem, found, tol), tol)


def _convex(
    problem: MarginProblem, norm: Geometry, first: Estimate, tol: float
) -> Iterator[Estimate]:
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
    problem: MarginProblem, geometry: Family, first: Estimate, start: Floats | None, tol: float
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


def _judge(problem: MarginProblem, found: Estimate, tol: float) -> Judged:
    """Bring an estimate to the caller's units, and let the checker measure what is returned."""
    rows, geometry = problem.rows, problem.geometry
    beta = _feasible(rows, found.predictor) / rows.scale
    dual = rows.by_example(found.dual)
    tail = None if found.tail is None else rows.by_example(found.tail)
    if isinstance(geometry, Family) and not geometry.convex:
        dual = dual / rows.scale**geometry.p
    return problem.check.judge_margins(problem.penalty, geometry, Estimate(beta, dual, tail), tol)
