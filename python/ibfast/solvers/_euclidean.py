"""The hard-margin SVM without an intercept, which also decides whether data is separable."""

import numpy as np
from scipy import linalg, optimize

from ibfast._problem.groups import Indices
from ibfast._problem.labels import listing
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast._util.errors import NotSeparableError
from ibfast.solvers._working_set import BATCH, lowest, solve_by_rows

# Unit rows whose convex hull comes this close to zero are taken to surround it.
_TOUCHING = 1e-13


class Surrounded(Exception):
    """The rows sum to zero under these weights."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights


def separate(rows: Rows, tol: float) -> tuple[Floats, Floats]:
    """The shortest predictor with margins of 1, and its multipliers, or NotSeparableError."""

    def solve(chosen: Indices) -> tuple[Floats, Floats]:
        try:
            return shortest(rows[chosen])
        except Surrounded as proof:
            raise _refusal(rows, chosen, proof.weights) from None

    if not rows.norms.all():
        raise _refusal(rows, np.flatnonzero(rows.norms == 0)[:1], np.ones(1))
    margins = rows.margins(rows.combine(1 / rows.norms))
    return solve_by_rows(rows, solve, lowest(margins, 2 * BATCH), tol)


def shortest(rows: Floats) -> tuple[Floats, Floats]:
    """Least-distance programming (Lawson and Hanson), on rows that are not zero.

    With unit rows U and bounds b, the fit of (U.T @ u, c b @ u) to (0, 1) over u >= 0 gives
    the multipliers for any c > 0. It is accurate only if c is near the margin, so c follows that.
    """
    norms = np.linalg.norm(rows, axis=1)
    units, bounds = rows / norms[:, None], norms.min() / norms
    triangle = triangular(units)
    target = np.append(np.zeros(len(triangle)), 1)
    margin = 1.0
    while True:
        fit = nonnegative_fit(np.vstack([triangle, margin * bounds]), target)
        distance = length(triangle @ fit)
        if distance <= _TOUCHING * fit.sum():
            raise Surrounded(fit / norms)
        if distance >= 1e-3 * margin * (bounds @ fit):
            break
        margin = distance / (bounds @ fit)
    if distance > 0.03 * fit.sum():
        predictor = fit @ units * (bounds @ fit / distance**2)
    else:
        # The sum would lose twice the digits that solving for the active margins does.
        active = np.flatnonzero(fit)
        predictor = linalg.lstsq(units[active], bounds[active], lapack_driver="gelsy")[0]
    if not (units @ predictor).min() > 0:
        raise Surrounded(fit / norms)
    return predictor / norms.min(), fit / norms


def triangular(rows: Floats) -> Floats:
    """A small matrix whose columns have the same inner products as these unit rows."""
    if len(rows) <= rows.shape[1]:
        factor, failed = linalg.lapack.dpotrf(rows @ rows.T)
        if not failed and linalg.lapack.dtrcon(factor)[0] > 1e-3:
            return np.asarray(factor)  # four times as quick, and here as good
    return np.asarray(np.linalg.qr(rows.T, mode="r"))


def nonnegative_fit(matrix: Floats, target: Floats) -> Floats:
    return np.asarray(optimize.nnls(matrix, target, maxiter=50 * matrix.shape[1] + 50)[0])


def _twins(rows: Rows) -> Indices | None:
    """Two rows that are each other's negative, found by their equal projections."""
    keys = rows.margins(np.cos(np.arange(rows.size) ** 2))
    _, first, second = np.intersect1d(keys, -keys, return_indices=True)
    pairs = (np.array(pair) for pair in zip(first, second, strict=True))
    return next((pair for pair in pairs if not rows[pair].sum(axis=0).any()), None)


def _refusal(rows: Rows, chosen: Indices, weights: Floats) -> NotSeparableError:
    proof = np.zeros(len(rows))
    sizes = weights * rows.norms[chosen]
    twins = _twins(rows) if len(chosen) > 1 else None
    if twins is None:
        proof[chosen] = np.where(sizes >= 1e-14 * sizes.max(), weights, 0)
    else:
        proof[twins] = 1
    proof = rows.by_example(proof)
    guilty = np.unique(np.nonzero(proof)[0])
    if len(guilty) == 1:
        cause = f"row {guilty[0]} of X is all zeros; a column of ones adds an intercept"
    elif twins is not None:
        cause = f"rows {guilty[0]} and {guilty[1]} of X are the same example with both labels"
    else:
        cause = (
            f"no plane through the origin splits rows {listing(guilty)} of X; there is no "
            "intercept, but a column of ones adds one"
        )
    return NotSeparableError(f"the classes are not separable: {cause}", proof / proof.sum())
