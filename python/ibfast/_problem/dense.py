"""Small dense systems that may be close to singular."""

import numpy as np
from scipy.linalg import lapack

from ibfast._util.checks import Floats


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

    def __init__(self, original: Floats) -> None:
        self.rows = self.original = original
        count, size = original.shape
        if count > 2 * size:
            gram = original.T @ original
            scales = np.sqrt(gram.diagonal())
            scales[scales == 0] = 1
            factor, order, rank, _ = lapack.dpstrf(gram / np.outer(scales, scales))
            rank = max(rank, 1)
            self.rows = np.empty((rank, size))
            self.rows[:, order - 1] = np.triu(factor[:rank])
            self.rows *= scales
            self._leading = order[:rank] - 1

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
