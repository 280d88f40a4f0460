"""Whether a predictor is a stationary point of the max-margin problem."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.rows import Rows
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast.solvers._max_margin import solve_convex
from ibfast.solvers._penalty import Family, Geometry, Penalty
from ibfast.solvers._problem import Problem
from ibfast.solvers._quasi import weighted_certificate
from ibfast.solvers._results import Certificate


def stationarity(X: ArrayLike, y: ArrayLike, beta: ArrayLike, penalty: Penalty) -> Certificate:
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
        Of the shape of one example, after an axis of classes for `Schatten`.
    penalty : Lp, FourierLp, KernelNorm or Schatten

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
    problem = Problem(X, y, penalty, None)
    with serial_blas():
        return certify(problem.rows, problem.geometry, problem.coordinates("beta", beta))


def certify(
    rows: Rows, geometry: Geometry, predictor: Floats, dual: Floats | None = None
) -> Certificate:
    """`dual` spares a norm's solve, if the multipliers of its minimiser are known."""
    margins = rows.margins(predictor)
    if not margins.min() > 0:
        return Certificate(math.inf, rows.by_example(np.zeros(len(rows))))
    if isinstance(geometry, Family) and not geometry.convex:
        found = weighted_certificate(rows, geometry, predictor)
        return Certificate(found.residual, rows.by_example(found.dual) / rows.scale**geometry.p)
    dual = solve_convex(rows, geometry, 1e-10)[1] if dual is None else rows.by_row(dual)
    dual = dual / geometry.dual_norm(rows.combine(dual)) / rows.scale
    residual = geometry.residual(predictor, margins, dual, rows.combine(dual))
    return Certificate(residual, rows.by_example(dual))
