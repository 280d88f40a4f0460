"""Whether a predictor is a stationary point of the max-margin problem."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Family
from ibfast.solvers._methods.quasi import weighted_certificate
from ibfast.solvers._penalties.penalty import Penalty
from ibfast.solvers._problem import MarginProblem
from ibfast.solvers._results import Certificate, Solution
from ibfast.solvers._verdict import solving
from ibfast.solvers._widest import judged_solution

_TOLERANCE = 1e-10  # of the solve that finds a norm's multipliers


def stationarity(
    X: ArrayLike,
    y: ArrayLike,
    beta: ArrayLike,
    penalty: Penalty,
    *,
    intercept: ArrayLike | None = None,
) -> Certificate:
    """Check `beta` against the least penalty with all margins at least 1.

    Only the direction of `beta` matters. For a norm, the residual is the relative duality gap, and
    zero means optimal. For p < 1, let b be the coefficients at a smallest margin of 1, m the
    margins and g the sum of the signed examples times their multipliers a >= 0. The residual is
    the least norm of ``(|b| g - phase(b) |b|**p, sum(a (m - 1)))`` over that of ``|b|**p``. Zero
    then means stationary, which a local maximum is too. For `Schatten`, the singular values weigh g
    from the left and from the right in the same way.

    Parameters
    ----------
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
    beta : array_like
        Of the shape of one example, after an axis of classes if there are several.
    penalty : Lp, FourierLp, KernelNorm or Schatten
    intercept : float or array_like, optional
        The one that goes with `beta`, such as ``run.intercept``, if the problem has one.

    Returns
    -------
    Certificate
        Its residual is infinite if `beta` leaves any margin at or below zero.

    Examples
    --------
    >>> ib.stationarity([[1, 1]], [1], [1, 0], ib.Lp(0.5)).residual < 1e-12
    True
    >>> round(ib.stationarity([[1, 1]], [1], [0.9, 0.1], ib.Lp(0.5)).residual, 3)
    0.21
    """
    problem = MarginProblem(X, y, penalty, None, intercept=intercept is not None)
    with solving():
        return certify(
            problem, problem.coordinates("beta", beta, 0.0 if intercept is None else intercept)
        )


def certify(problem: MarginProblem, beta: Floats, solution: Solution | None = None) -> Certificate:
    """`solution` spares a norm's solve, if its minimiser is known."""
    rows, geometry, tail = problem.rows, problem.geometry, None
    if not problem.check.margins(beta).min() > 0:
        return Certificate(math.inf, rows.by_example(np.zeros(len(rows))))
    if isinstance(geometry, Family) and not geometry.convex:
        found = weighted_certificate(problem.encoded_rows, geometry, geometry.encode(beta))
        dual = rows.by_example(found.dual) / rows.scale**geometry.p
    else:
        solution = solution or judged_solution(problem, _TOLERANCE, None).solution
        dual, tail = solution.dual, solution.dual_tail
    return Certificate(float(np.fmin(problem.check.residual(geometry, beta, dual, tail), 1)), dual)
