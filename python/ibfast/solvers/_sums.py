"""Sums of products that stay right however much their terms cancel."""

import math

import numpy as np

from ibfast._util.checks import Floats

EPS = float(np.finfo(float).eps)
# A relative error that no tolerance sees. A plain sum is kept where its own error is below this.
NEGLIGIBLE = 1e-13
_CHUNK = 1 << 14  # terms at a time, which stay in the cache


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """Two numbers of 26 bits, whose products are therefore exact."""
    high = ((values.view(np.int64) + (1 << 26)) & -(1 << 27)).view(np.float64)
    return high, values - high


def two_product(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The rounded product, and what the rounding lost (Dekker)."""
    (a, b), (c, d), product = _halves(first), _halves(second), first * second
    return product, ((a * c - product) + a * d + b * c) + b * d


def scaled_dual(dual: Floats, tail: Floats | None, factor: float) -> tuple[Floats, Floats]:
    """Multipliers and their tail times a factor, with no loss of digits."""
    product, lost = two_product(dual, np.array([factor]))
    return product, lost if tail is None else lost + factor * tail


def dot(
    matrix: Floats, vector: Floats, tail: Floats | None = None, size: Floats | float | None = None
) -> Floats:
    """``matrix @ (vector + tail)``, with errors that are negligible beside `size`.

    By default that is the largest result. With a size of 0, every sum is right to its last digits.
    """
    values: Floats = matrix @ vector
    errors = math.sqrt(len(vector)) * EPS / 2 * (np.abs(matrix) @ np.abs(vector))
    size = np.abs(values).max(initial=0) if size is None else size
    doubtful = np.flatnonzero((errors > NEGLIGIBLE * size) & np.isfinite(errors))
    count = max(1, _CHUNK // max(len(vector), 1))
    for first in range(0, len(doubtful), count):
        chosen = doubtful[first : first + count]
        rest = 0.0 if tail is None else matrix[chosen] @ tail
        values[chosen] = _sums(np.hstack(two_product(matrix[chosen], vector)), rest)
    return values


def products(matrix: Floats, vectors: Floats) -> Floats:
    """``matrix @ vectors.T``, with every sum right to its last digits."""
    return np.reshape([dot(matrix, one, size=0) for one in vectors], (len(vectors), len(matrix))).T


def _sums(terms: Floats, rest: Floats | float) -> Floats:
    """Of each row. Terms that are rounded to a coarse grid add exactly (Rump, Ogita and Oishi)."""
    total = np.zeros(len(terms))
    for _ in range(2):
        pivot = np.ldexp(2.0, np.frexp(np.abs(terms).sum(axis=1, keepdims=True))[1])
        coarse = (terms + pivot) - pivot
        total, terms = total + coarse.sum(axis=1), terms - coarse
    return np.asarray(total + (terms.sum(axis=1) + rest))
