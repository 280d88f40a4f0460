"""The linear system of a Newton step, in the space of the stiff rows A:

    (I + h A M A') u = b,    where M = J inv(B) J' is what `Curvature.gram` applies.

Forming A M A' squares the condition number of A. Where rows are dependent, as with tied margins,
or columns differ in scale, that rounds the identity away, and with it the slow directions that the
flow is following. A QR factorisation with pivoting gives A = Q R, where R is a well-conditioned
matrix times a diagonal of falling scales. Then I + h R M R' is only badly *scaled*, which a
symmetric factorisation does not mind. It costs several times as much, so it is used on demand.
"""

import numpy as np

from ibfast._problem.dense import Compressed, Symmetric, pivoted_qr
from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats, require_memory
from ibfast.networks import Curvature

_MOST_CONDITION = 1e9  # leaves seven digits, which is enough for Newton's method
_ROUNDING = 2e-15  # of an entry of R, relative to the largest in its column
_MOST_FAILURES = 10  # of Newton's method, after which its systems are suspected anyway


def require_room(count: int, size: int) -> None:
    """For a `System` on `count` rows of this size."""
    advice = "take fewer examples, features or outputs, or use ib.train"
    require_memory("a step of the flow", 3 * count * size + 2 * min(count, 2 * size) ** 2, advice)


class ScaledRows:
    """``roots[:, None] * rows[chosen]``, which is formed only if that is needed or quick."""

    __array_ufunc__ = None  # so that NumPy leaves products to it

    def __init__(self, rows: Rows, chosen: Indices, roots: Floats) -> None:
        self._rows, self._chosen, self._roots = rows, chosen, roots
        self.shape, self.many = (len(chosen), rows.size), rows.many(len(chosen))

    def __array__(self, *_: object, **__: object) -> Floats:
        return self._roots[:, None] * self._rows[self._chosen]

    def __matmul__(self, predictor: Floats) -> Floats:
        return self._roots * self._rows.margins(predictor)[self._chosen]

    def __rmatmul__(self, values: Floats) -> Floats:
        return self._rows.combine(self._spread(values))

    def compressed(self) -> Compressed:
        if not self.many:
            return Compressed(np.asarray(self))
        return Compressed(self, self._rows.gram(self._spread(self._roots)))  # type: ignore[arg-type]

    def _spread(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._chosen, self._roots * values, len(self._rows)), float)


Stiff = Floats | ScaledRows


class PivotedQr:
    """``original = Q @ rows``, as for `Compressed`. Pivoting sees the columns times `scales`."""

    def __init__(self, original: Floats, scales: Floats | float, independent: bool) -> None:
        self.q, self.rows = pivoted_qr(original * scales)
        # Zero the rounding errors of a large dependent column, which could pass for a small column.
        if not independent:
            self.rows[np.abs(self.rows) < _ROUNDING * np.abs(self.rows).max(axis=0)] = 0
        self.rows /= scales

    def reduce(self, values: Floats) -> Floats:
        return values @ self.q

    def expand(self, values: Floats) -> Floats:
        return self.q @ values


class System:
    """Solves for u = Q y + what lies outside the range of Q, where the matrix is the identity."""

    def __init__(
        self, rows: Stiff, curvature: Curvature, h: float, pivoted: bool, independent: bool
    ) -> None:
        self._reduced: PivotedQr | Compressed
        if pivoted:
            self._reduced = PivotedQr(np.asarray(rows), curvature.scales, independent)
        else:
            self._reduced = rows.compressed() if isinstance(rows, ScaledRows) else Compressed(rows)
        self.rows = np.asarray(self._reduced.rows, np.float64)  # R
        self.curvature, self.h, self._square = curvature, h, len(self.rows) == rows.shape[0]
        matrix = h * curvature.gram(self.rows)
        self._scales = 1 / np.sqrt(1 + np.abs(matrix.diagonal()))
        matrix.flat[:: len(matrix) + 1] += 1
        matrix *= self._scales
        matrix *= self._scales[:, None]
        self._factors = Symmetric(matrix)
        # Otherwise the full Jacobian has a direction that grows faster than the step can follow.
        self.stable = self._factors.negatives == curvature.negatives

    @property
    def accurate(self) -> bool:
        """Whether the condition number is moderate, as estimated from one generic solve."""
        if self._scales.min() ** 2 * _MOST_CONDITION > 1:  # the identity still shows everywhere
            return True
        probe = np.cos(np.arange(len(self.rows)) ** 2)
        return bool(np.abs(self._factors.solve(probe)).max() < _MOST_CONDITION)

    def split(self, values: Floats) -> tuple[Floats, Floats | float]:
        """``Q.T @ values``, and the part of the values that Q does not reach."""
        inside = self._reduced.reduce(values)
        return inside, 0.0 if self._square else values - self.expand(inside)

    def expand(self, values: Floats) -> Floats:
        return self._reduced.expand(values)

    def solve(self, values: Floats) -> Floats:
        """``inv(I + h R M R') @ values``."""
        return np.asarray(self._scales * self._factors.solve(self._scales * values))

    def feedback(self) -> Floats:
        """For each row, the diagonal of h A M A' that is left once all other rows are eliminated.

        It is 1 / d - 1, where d is the diagonal of the system's inverse. This needs `pivoted`.
        """
        assert isinstance(self._reduced, PivotedQr)
        q = self._reduced.q
        scaled = q * self._scales
        inside = np.vecdot(scaled, self._factors.solve(scaled.T).T)
        leverages = np.vecdot(q, q)
        outside = 0 if self._square else np.maximum(1 - leverages, 0)
        return np.asarray(np.abs((leverages - inside) / (outside + inside)))


class Systems:
    """Factors one system after another, the quick way until that proves too coarse.

    If their rows are known to be `independent`, none is taken for rounding, however small it is.
    """

    def __init__(self, independent: bool = False) -> None:
        self.pivoted, self._independent = False, independent
        self._failures = 0
        self.last: System | None = None

    def factor(self, rows: Stiff, curvature: Curvature, h: float) -> System:
        self.last = None
        require_room(*rows.shape)
        system = System(rows, curvature, h, self.pivoted, self._independent)
        # On many rows pivoting is so slow that it waits until Newton's method fails.
        if not (self.pivoted or getattr(rows, "many", False) or system.accurate):
            self.pivoted = True
            system = System(rows, curvature, h, True, self._independent)
        self.last = system
        return system

    def failed(self) -> None:
        """Newton's method did not converge."""
        self._failures += 1
        self.pivoted |= self._failures >= _MOST_FAILURES
