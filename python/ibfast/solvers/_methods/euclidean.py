"""The hard-margin SVM without an intercept, by an active-set method."""

from collections.abc import Iterator

import numpy as np
import scipy  # whose submodules load on first use
from scipy import linalg
from scipy.linalg import lapack

from ibfast._problem.dense import cholesky, triangular
from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate
from ibfast.solvers._methods.working_set import BATCH, WorkingSet, lowest, solve_by_rows
from ibfast.solvers._sums import EPS

# The convex hull of unit rows cannot be told from zero when it comes this close.
_TOUCHING = 16 * EPS
_MOST_FITS = 8  # each lowers c at least a thousandfold


class InfeasibleError(Exception):
    """No separator was found. The rows sum to nearly zero under these weights."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights


def shortest_for_all(rows: Rows, tol: float) -> Estimate:
    """`shortest`, on a working set."""

    def solve(chosen: Indices) -> Iterator[Estimate]:
        try:
            yield Estimate(*shortest(rows[chosen]))
        except InfeasibleError as failure:
            raise InfeasibleError(WorkingSet(len(rows), chosen).spread(failure.weights)) from None

    margins = rows.margins(rows.combine(1 / np.where(rows.norms > 0, rows.norms, np.inf)))
    return next(solve_by_rows(rows, solve, lowest(margins, 2 * BATCH), tol))


def shortest(rows: Floats) -> tuple[Floats, Floats]:
    """The shortest predictor with margins of 1, and its multipliers, or else `InfeasibleError`.

    This is least-distance programming (Lawson and Hanson). With unit rows U and bounds b, the fit
    of (U.T @ u, c b @ u) to (0, 1) over u >= 0 gives the multipliers for any c > 0. It is accurate
    only if c is near the margin, so c follows that.
    """
    norms = np.linalg.norm(rows, axis=1)
    if not norms.all():
        raise InfeasibleError(1.0 * (np.arange(len(rows)) == norms.argmin()))
    units, bounds = rows / norms[:, None], norms.min() / norms
    triangle = triangular(units)
    target = np.append(np.zeros(len(triangle)), 1)
    margin = 1.0
    for _ in range(_MOST_FITS):
        fit = nonnegative_fit(np.vstack([triangle, margin * bounds]), target)
        distance = length(triangle @ fit)
        if distance <= _TOUCHING * fit.sum():
            raise InfeasibleError(fit / norms)
        if distance >= 1e-3 * margin * (bounds @ fit):
            break
        margin = distance / (bounds @ fit)
    if distance > 0.03 * fit.sum():
        predictor = fit @ units * (bounds @ fit / distance**2)
    else:
        # The sum would lose twice the digits that solving for the active margins does.
        active = np.flatnonzero(fit)
        predictor = _shortest_solution(units[active], triangle[:, active], bounds[active])
    if not (units @ predictor > _TOUCHING * (np.abs(units) @ np.abs(predictor))).all():
        raise InfeasibleError(fit / norms)
    return predictor / norms.min(), fit / norms


def _shortest_solution(rows: Floats, columns: Floats, bounds: Floats) -> Floats:
    """Of ``rows @ x = bounds``. The few `columns` have the same inner products as the rows."""
    if (factor := cholesky(columns.T @ columns)) is None:
        return np.asarray(linalg.lstsq(rows, bounds, lapack_driver="gelsy")[0])
    solution = np.zeros(rows.shape[1])
    for _ in range(2):  # iterative refinement wins back what the normal equations lose
        solution += lapack.dpotrs(factor, bounds - rows @ solution)[0] @ rows
    return solution


def nonnegative_fit(matrix: Floats, target: Floats) -> Floats:
    try:
        return np.asarray(scipy.optimize.nnls(matrix, target, maxiter=50 * matrix.shape[1] + 50)[0])
    except RuntimeError:  # rounding made it cycle; callers judge the fit for themselves
        return np.zeros(matrix.shape[1])
