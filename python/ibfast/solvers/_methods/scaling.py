"""Linear algebra on matrices whose rows and columns differ by many orders of magnitude."""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._sums import EPS, NEGLIGIBLE, dot

# Cholesky's method on the Gram matrix is several times as quick as QR. With unit rows and no
# singular value below this, it loses nothing that a tolerance sees.
_WELL_CONDITIONED = 1e-3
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


def triangulate(matrix: Floats) -> tuple[Floats, Floats]:
    """Q and R with ``matrix = Q @ R``, as many rows in R as the rank, and those of falling size.

    It is Householder's method, pivoting on the largest column. What remains of a column counts as
    zero once it is within that column's own rounding errors. So a small column is never lost, and
    the noise of a large one never passes for data.
    """
    require_memory("a least-squares fit", 5 * matrix.size)
    sizes = 2.0 ** np.frexp(np.abs(matrix).max(axis=0))[1]
    work, first = matrix / sizes, None
    noise = (16 + math.sqrt(max(work.shape))) * EPS * np.linalg.norm(work, axis=0)
    if len(work) > work.shape[1]:
        first, work = linalg.qr(work, mode="economic", check_finite=False)
    rank, width = 0, work.shape[1]
    work = np.hstack([work, np.eye(len(work))])
    while rank < len(work):
        rest = work[rank:]
        norms = np.sqrt(np.einsum("ij,ij->j", rest[:, :width], rest[:, :width]))
        spent = norms <= noise
        if spent.all():
            break
        rest[:, np.flatnonzero(spent & (norms > 0))] = 0
        pivot = int(np.argmax(np.where(spent, 0, norms * sizes)))
        normal = rest[:, pivot].copy()
        normal[0] += math.copysign(norms[pivot], normal[0])
        blas.dger(-2 / (normal @ normal), normal @ rest, normal, a=rest.T, overwrite_a=True)
        noise = np.hypot(noise, noise[pivot] * rest[0, :width] / norms[pivot])
        rank += 1
    turn = work[:rank, width:].T
    return turn if first is None else first @ turn, work[:rank, :width] * sizes


class Plane:
    """The equations ``matrix @ x = values``, as ``axes @ x = transform @ values``.

    The axes are orthonormal, so a method that works on them never meets the matrix's condition
    number. Its answers are right in norm, and `correction` restores the digits of tiny entries.
    Where rows depend on each other, the equations hold in the sense of least squares.
    """

    def __init__(self, matrix: Floats) -> None:
        self.span = None  # of the columns, orthonormal; None if that is the whole space
        found = _orthonormal(matrix, always=False) if len(matrix) <= matrix.shape[1] else None
        if found is None:
            turn, graded = triangulate(matrix)
            axes, transform = _orthonormal(graded, always=True) or (graded, np.eye(len(graded)))
            found = axes, transform @ turn.T
            self.span = turn if len(graded) < len(matrix) else None
        self.axes, self.transform = found

    def correction(self, errors: Floats) -> Floats:
        """The shortest x with ``matrix @ x = errors``."""
        return np.asarray((self.transform @ errors).T @ self.axes)

    def combination(self, vector: Floats) -> Floats:
        """The weights under which the matrix's rows come closest to `vector`."""
        return np.asarray((self.axes @ vector) @ self.transform)


def cholesky(gram: Floats, least: float) -> Floats | None:
    """The upper factor of a matrix with unit diagonal, if its singular values exceed `least`.

    Inverse iteration estimates that. LAPACK's estimate, in the 1-norm, is far too low if large.
    """
    factor, failed = lapack.dpotrf(gram)
    if failed:
        return None
    once = lapack.dpotrs(factor, np.cos(np.arange(len(gram)) ** 2))[0]
    twice = lapack.dpotrs(factor, once)[0]
    return factor if once @ once > least**4 * (twice @ twice) else None


def _orthonormal(matrix: Floats, always: bool) -> tuple[Floats, Floats] | None:
    """Orthonormal rows and the matrix that gives them: `always`, or if well conditioned."""
    if not (len(matrix) and matrix.any(axis=1).all()):
        return None
    units = unit(matrix)
    if (factor := cholesky(units @ units.T, _WELL_CONDITIONED)) is None:
        if not always:
            return None
        factor = np.asarray(np.linalg.qr(units.T, mode="r"))
    inverse = lapack.dtrtri(factor.T, lower=True)[0]
    axes = blas.dtrmm(1, inverse, units.T, side=True, lower=True, trans_a=True).T
    return axes, inverse / np.vecdot(matrix, units)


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
    turn, upper = linalg.qr(dual[used, None] * rows[used], mode="economic", check_finite=False)
    plane, padding = Plane(np.hstack([upper, size * np.eye(len(upper))])), np.zeros(len(upper))

    def combination(errors: Floats) -> Floats:
        return dual[used] * (turn @ plane.combination(np.append(errors, padding)))

    result = np.zeros((2, len(dual)))
    result[:, used] = refined(rows[used], dual[used], pull, combination)
    return result[0] * (result[0] > 0), result[1] * (result[0] > 0)
