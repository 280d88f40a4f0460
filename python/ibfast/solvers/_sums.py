"""Sums of products that stay right however much their terms cancel."""

import math

import numpy as np

from ibfast._util.checks import Floats

EPS = float(np.finfo(float).eps)
# A relative error that no tolerance sees. A plain sum is kept where its own error is below this.
NEGLIGIBLE = 1e-13
_CHUNK = 1 << 16  # terms held as Python numbers at a time


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """Two numbers of 26 bits, whose products are therefore exact."""
    fractions, exponents = np.frexp(values)
    high = np.ldexp(np.rint(fractions * 2**26), exponents - 26)
    return high, values - high


def two_product(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The rounded product, and what the rounding lost (Dekker)."""
    (a, b), (c, d), product = _halves(first), _halves(second), first * second
    return product, ((a * c - product) + a * d + b * c) + b * d


def dot(
    matrix: Floats, vector: Floats, tail: Floats | None = None, size: Floats | float | None = None
) -> Floats:
    """``matrix @ (vector + tail)``, with errors that are negligible beside `size`.

    By default that is the largest result. With a size of 0, every sum is correctly rounded.
    """
    values: Floats = matrix @ vector
    errors = math.sqrt(len(vector)) * EPS / 2 * (np.abs(matrix) @ np.abs(vector))
    size = np.abs(values).max(initial=0) if size is None else size
    doubtful = np.flatnonzero((errors > NEGLIGIBLE * size) & np.isfinite(errors))
    count = max(1, _CHUNK // max(len(vector), 1))
    for first in range(0, len(doubtful), count):
        chosen = doubtful[first : first + count]
        terms = [*two_product(matrix[chosen], vector)]
        if tail is not None:
            terms.append((matrix[chosen] @ tail)[:, None])
        values[chosen] = [math.fsum(row) for row in np.hstack(terms).tolist()]
    return values
