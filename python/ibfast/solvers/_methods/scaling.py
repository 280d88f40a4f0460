"""Linear algebra on matrices whose rows and columns differ by many orders of magnitude."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from ibfast._problem.dense import cholesky, rank_revealing_qr, triangular
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast.solvers._sums import NEGLIGIBLE, dot

_REFINEMENTS = 3  # each gains the digits that the condition number leaves


def equilibrate(matrix: Floats) -> tuple[Floats, Floats]:
    """Powers of two for the rows and the columns, by which the largest entry of each is near 1.

    Geometric means come first, since they undo any scaling exactly. Maxima then forget the tiny
    entries that mislead those.
    """
    exponents, filled = np.frexp(matrix)[1].astype(np.float32), matrix != 0
    rows, columns = np.zeros(len(matrix)), np.zeros(matrix.shape[1])
    for _ in range(4):
        rows = (exponents.sum(1) - filled @ columns) / np.maximum(filled.sum(1), 1)
        columns = (exponents.sum(0) - rows @ filled) / np.maximum(filled.sum(0), 1)
    rows = (exponents - columns).max(1, where=filled, initial=-np.inf)
    rows = np.where(filled.any(1), np.rint(rows), 0)
    columns = (exponents - rows[:, None]).max(0, where=filled, initial=-np.inf)
    return 2.0**-rows, 2.0 ** -np.where(filled.any(0), columns, 0)


class Plane:
    """The equations ``matrix @ x = values``, as ``axes @ x = transform @ values``.

    The axes are orthonormal, so a method that works on them never meets the matrix's condition
    number. Its answers are right in norm, and `correction` restores the digits of tiny entries.
    Where rows depend on each other, the equations hold in the sense of least squares.
    """

    def __init__(self, matrix: Floats) -> None:
        self.span = None  # of the columns, orthonormal; None if that is the whole space
        units, q = unit(matrix), None
        factor = cholesky(units @ units.T) if len(matrix) <= matrix.shape[1] else None
        if factor is None:
            q, matrix = rank_revealing_qr(matrix)
            self.span = q if len(matrix) < len(q) else None
            if not len(matrix):
                self.axes, self.transform = matrix, q.T
                return
            factor = triangular(units := unit(matrix))
        inverse = lapack.dtrtri(factor.T, lower=True)[0]
        self.axes = blas.dtrmm(1, inverse, units.T, side=True, lower=True, trans_a=True).T
        transform = inverse / np.vecdot(matrix, units)
        self.transform = transform if q is None else transform @ q.T

    def correction(self, errors: Floats) -> Floats:
        """The shortest x with ``matrix @ x = errors``."""
        return np.asarray((self.transform @ errors).T @ self.axes)

    def combination(self, vector: Floats) -> Floats:
        """The weights under which the matrix's rows come closest to `vector`."""
        return np.asarray((self.axes @ vector) @ self.transform)


def refined(
    rows: Floats, dual: Floats, pull: Floats, combination: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Multipliers and their tail, whose exact sum over the rows is closer to `pull`.

    Over a large column that sum must cancel to more digits than float64 multipliers have.
    """
    tail, size = np.zeros_like(dual), np.abs(pull).max()
    for _ in range(_REFINEMENTS):
        errors = pull - dot(rows.T, dual, tail, size)
        if np.abs(errors).max() <= NEGLIGIBLE * size:
            break
        tail = tail + combination(errors)
        dual, tail = dual + tail, tail - ((dual + tail) - dual)
    return dual, tail


def refined_shares(rows: Floats, dual: Floats, pull: Floats, size: float) -> tuple[Floats, Floats]:
    """The same where multipliers must keep their signs, so that each moves in proportion.

    Doubling one costs as much as an error of `size` in the sum.
    """
    used = np.flatnonzero(dual)
    q, upper = linalg.qr(dual[used, None] * rows[used], mode="economic", check_finite=False)
    plane, padding = Plane(np.hstack([upper, size * np.eye(len(upper))])), np.zeros(len(upper))

    def combination(errors: Floats) -> Floats:
        return dual[used] * (q @ plane.combination(np.append(errors, padding)))

    result = np.zeros((2, len(dual)))
    result[:, used] = refined(rows[used], dual[used], pull, combination)
    return result[0] * (result[0] > 0), result[1] * (result[0] > 0)
