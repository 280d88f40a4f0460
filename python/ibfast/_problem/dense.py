"""Factorisations of dense matrices that may be badly scaled or close to singular."""

import math

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from ibfast._problem.groups import Indices
from ibfast._util.checks import Floats, require_memory

# Cholesky's method on a Gram matrix is several times as quick as QR, but squares the condition
# number. For unit rows, these are the least singular values at which it loses nothing that a
# tolerance sees, and at which it still gives a useful Newton step.
_WELL_CONDITIONED, _FOR_NEWTON = 1e-3, 1e-6
_SVD_ROUNDING = 16 * np.finfo(float).eps  # of the largest singular value
TAKE_FEWER = "take fewer examples or features"  # the advice where a solver lacks memory


def pivoted_qr(matrix: Floats) -> tuple[Floats, Floats]:
    """Q and R with ``matrix = Q @ R``, which err in each row only on that row's own scale.

    That holds for Householder's method with column pivoting once the largest rows come first.
    """
    order = np.argsort(-np.abs(matrix).max(axis=1, initial=0), kind="stable")
    q, r, pivots = linalg.qr(matrix[order], mode="economic", pivoting=True, check_finite=False)
    return np.asarray(q[np.argsort(order)]), np.asarray(r[:, np.argsort(pivots)])


def rank_revealing_qr(matrix: Floats) -> tuple[Floats, Floats]:
    """Q and R with ``matrix = Q @ R``, as many rows in R as the rank, and those of falling size.

    It is Householder's method, pivoting on the largest column. What remains of a column counts as
    zero once it is within that column's own rounding errors. So a small column is never lost, and
    the noise of a large one never passes for data.
    """
    require_memory("a least-squares fit", 5 * matrix.size, TAKE_FEWER)
    sizes = 2.0 ** np.frexp(np.abs(matrix).max(axis=0))[1]
    work, first = matrix / sizes, None
    noise = (16 + math.sqrt(max(work.shape))) * np.finfo(float).eps * np.linalg.norm(work, axis=0)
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
    q = work[:rank, width:].T
    return q if first is None else first @ q, work[:rank, :width] * sizes


def singular(matrices: Floats) -> tuple[Floats, Floats, Floats]:
    """The SVD, also of a stack, with rounding noise set to zero, since a root would magnify it."""
    left, values, right = np.linalg.svd(matrices, full_matrices=False)
    return left, np.where(values > _SVD_ROUNDING * values.max(), values, 0), right


def cholesky(gram: Floats, least: float = _WELL_CONDITIONED) -> Floats | None:
    """The upper factor of a matrix with unit diagonal, if its singular values exceed `least`.

    Inverse iteration estimates that. LAPACK's estimate, in the 1-norm, is far too low if large.
    """
    factor, failed = lapack.dpotrf(gram)
    if failed:
        return None
    once = lapack.dpotrs(factor, np.cos(np.arange(len(gram)) ** 2))[0]
    twice = lapack.dpotrs(factor, once)[0]
    return factor if once @ once > least**4 * (twice @ twice) else None


def triangular(rows: Floats) -> Floats:
    """An upper triangle whose columns have the same inner products as these unit rows."""
    factor = cholesky(rows @ rows.T) if len(rows) <= rows.shape[1] else None
    return np.asarray(np.linalg.qr(rows.T, mode="r")) if factor is None else factor


def _pivoted_cholesky(gram: Floats) -> tuple[Floats, Indices]:
    """R with ``R.T @ R = gram`` and a row for each pivot, at least one, and the pivots' columns."""
    scales = np.sqrt(np.maximum(gram.diagonal(), 0))
    scales[scales == 0] = 1
    factor, order, rank, _ = lapack.dpstrf(gram / np.outer(scales, scales))
    rows = np.empty((max(rank, 1), len(gram)))
    rows[:, order - 1] = np.triu(factor[: len(rows)])
    rows *= scales
    return rows, order[: len(rows)] - 1


def gram_root(gram: Floats) -> Floats:
    """R with ``R @ R.T = gram``, each row to its own relative accuracy."""
    return _pivoted_cholesky(gram)[0].T


class NormalEquations:
    """The matrix ``A @ A.T + diag(diagonal)``, with A given in blocks of columns.

    It is factored by Cholesky's method or, where that would lose too many digits, by QR of A.
    """

    def __init__(self, blocks: list[Floats], diagonal: Floats | None = None) -> None:
        gram = np.asarray(sum(block @ block.T for block in blocks))
        gram.flat[:: len(gram) + 1] += 0 if diagonal is None else diagonal
        self._scales = scales = 1 / np.sqrt(gram.diagonal())
        self._factor = cholesky((gram * scales).T * scales, _FOR_NEWTON)
        if self._factor is None:
            blocks = blocks if diagonal is None else [*blocks, np.diag(np.sqrt(diagonal))]
            self._factor = np.asarray(np.linalg.qr(np.hstack(blocks).T * scales, mode="r"))

    def solve(self, values: Floats) -> Floats:
        return np.asarray(self._scales * lapack.dpotrs(self._factor, self._scales * values)[0])


class Symmetric:
    """A symmetric matrix, definite or not, in factored form. Only its lower triangle is read.

    The diagonal grows by a few rounding errors, so that repeated rows leave it invertible. If it is
    singular even so, solutions are not finite.
    """

    def __init__(self, matrix: Floats) -> None:
        matrix.flat[:: len(matrix) + 1] *= 1 + 4e-15
        self._factor, failed = lapack.dpotrf(matrix.T, clean=False)
        self._pivots = None
        self.negatives = 0  # among its eigenvalues
        if failed:
            self._factor, self._pivots, _ = lapack.dsytrf(matrix.T, lwork=64 * len(matrix))
            # A 2 x 2 pivot has two negative indices and one negative eigenvalue.
            single = self._pivots > 0
            self.negatives = int((self._factor.diagonal()[single] < 0).sum() + (~single).sum() // 2)

    def solve(self, values: Floats) -> Floats:
        if self._pivots is None:
            return np.asarray(lapack.dpotrs(self._factor, values)[0])
        return np.asarray(lapack.dsytrs(self._factor, self._pivots, values)[0])


class Compressed:
    """At most twice as many rows as columns, with the same Gram matrix.

    ``original = Q @ rows``, where Q has orthonormal columns.
    """

    def __init__(self, original: Floats, gram: Floats | None = None) -> None:
        """Given its `gram`, the original may be any operator that has a shape and products."""
        self.rows = self.original = original
        count, size = original.shape
        if count > 2 * size:
            gram = original.T @ original if gram is None else gram
            self.rows, self._leading = _pivoted_cholesky(gram)

    def reduce(self, values: Floats) -> Floats:
        """``Q.T @ values``."""
        if self.rows is self.original:
            return values
        sums = (values @ self.original)[self._leading]
        return np.asarray(lapack.dtrtrs(self.rows[:, self._leading], sums, trans=1)[0])

    def expand(self, values: Floats) -> Floats:
        """``Q @ values``."""
        if self.rows is self.original:
            return values
        direction = np.zeros(self.rows.shape[1])
        direction[self._leading] = lapack.dtrtrs(self.rows[:, self._leading], values)[0]
        return self.original @ direction
