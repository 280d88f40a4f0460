"""Second derivatives of a network, in the form that an implicit step of the flow needs.

With J the predictor's Jacobian and C the Hessian of ``<upstream, predictor>``, each class here
stands for B = I - C at given weights.
"""

import abc
from collections.abc import Callable

import numpy as np

from ibfast._native import core
from ibfast._problem.dense import Symmetric
from ibfast._problem.groups import Indices
from ibfast._util.checks import Floats, require_memory

_LEAST_SCALE = 1e-100  # of a coordinate that cannot move, so that one may still divide by it


def _roots(diagonal: Floats) -> Floats:
    return np.sqrt(np.abs(diagonal)) + _LEAST_SCALE


class Curvature(abc.ABC):
    negatives = 0  # among the eigenvalues of B

    @property
    def scales(self) -> Floats | float:
        """About the root of the diagonal of ``J @ inv(B) @ J.T``, up to a common factor."""
        return 1.0

    @abc.abstractmethod
    def solve(self, values: Floats) -> Floats:
        """``inv(B) @ values``."""

    @abc.abstractmethod
    def gram(self, rows: Floats) -> Floats:
        """``rows @ J @ inv(B) @ J.T @ rows.T``."""


class BlockDiagonal(Curvature):
    """For layers that multiply group by group."""

    def __init__(self, map: "core.Map", pairs: int, weights: Floats, upstream: Floats) -> None:
        self._map, self._weights = map, weights
        self._factors = core.ProductCurvature(pairs, weights, upstream)
        self.negatives = self._factors.negatives
        # J inv(B) J' has blocks of 2 x 2 at most, so two products reveal it.
        self._real, self._imaginary = slice(pairs), slice(pairs, 2 * pairs)
        probe = np.ones(len(upstream))
        probe[self._imaginary] = 0
        self._diagonal, self._across = self._middle(probe), None
        if pairs:
            self._across = self._diagonal[self._imaginary].copy()
            self._diagonal[self._imaginary] = self._middle(1 - probe)[self._imaginary]

    def solve(self, values: Floats) -> Floats:
        return self._factors.solve(values)

    @property
    def scales(self) -> Floats:
        return _roots(self._diagonal)

    def gram(self, rows: Floats) -> Floats:
        product = rows * self._diagonal
        if self._across is not None:
            product[:, self._real] += rows[:, self._imaginary] * self._across
            product[:, self._imaginary] += rows[:, self._real] * self._across
        return product @ rows.T

    def _middle(self, vector: Floats) -> Floats:
        move = self.solve(self._map.pull_back(self._weights, vector))
        return self._map.push_forward(self._weights, move)


class Entrywise(Curvature):
    """For a diagonal B. Both arrays are (layers, coordinates), and `slopes` holds J."""

    def __init__(self, slopes: Floats, diagonal: Floats) -> None:
        self._diagonal, self._middle = diagonal.ravel(), (slopes**2 / diagonal).sum(axis=0)
        self.negatives = int((diagonal < 0).sum())

    def solve(self, values: Floats) -> Floats:
        return values / self._diagonal

    @property
    def scales(self) -> Floats:
        return _roots(self._middle)

    def gram(self, rows: Floats) -> Floats:
        return np.asarray((rows * self._middle) @ rows.T)


class Bilinear(Curvature):
    """For two layers, where C takes each to the other.

    Eliminating one leaves I - C @ C on the other, `part`. `inner` solves with that, for any number
    of layers at once, and it has as many negative eigenvalues as B.
    """

    def __init__(
        self,
        map: "core.Map",
        weights: Floats,
        upstream: Floats,
        part: slice,
        inner: Callable[[Floats], Floats],
        negatives: int,
    ) -> None:
        self._map, self._weights, self._upstream = map, weights, upstream
        self._part, self._inner, self.negatives = part, inner, negatives

    def solve(self, values: Floats) -> Floats:
        rest, folded = self._fold(values)
        solved = np.zeros_like(rest)
        solved[self._part] = self._inner(folded).ravel()
        return rest + solved + self._map.pull_back(solved, self._upstream)

    def gram(self, rows: Floats) -> Floats:
        parts = [self._fold(self._map.pull_back(self._weights, row)) for row in rows]
        rest, folded = (np.array(column) for column in zip(*parts, strict=True))
        return np.asarray(rest @ rest.T + folded @ self._inner(folded).reshape(folded.shape).T)

    def _fold(self, values: Floats) -> tuple[Floats, Floats]:
        """The values outside the part, and what they leave for it."""
        rest = values.copy()
        rest[self._part] = 0
        return rest, (values + self._map.pull_back(rest, self._upstream))[self._part]


class GaussNewton(Curvature):
    """Leaves C out. That serves where no direction bends much faster than the weights move."""

    def __init__(self, jacobian_rows: Callable[[Floats], Floats]) -> None:
        self._jacobian_rows = jacobian_rows

    def solve(self, values: Floats) -> Floats:
        return values

    def gram(self, rows: Floats) -> Floats:
        jacobian_rows = self._jacobian_rows(rows)
        return jacobian_rows @ jacobian_rows.T


class DenseCurvature(Curvature):
    """For any network: C as a dense matrix, from one Hessian product per weight.

    Where C is known to be zero between some `parts` of the weights, those share their products.
    """

    FEW = 256  # weights, up to which it repays its cost

    def __init__(
        self,
        vjp: Callable[[Floats, Floats], Floats],
        hvp: Callable[[Floats, Floats, Floats], Floats],
        weights: Floats,
        upstream: Floats,
        parts: list[Indices] | None = None,
    ) -> None:
        self._vjp, self._weights = vjp, weights
        self._parts = parts or [np.arange(len(weights))]
        require_memory("the flow", 4 * max(map(len, self._parts)) * len(weights))
        products = np.zeros((max(map(len, self._parts)), len(weights)))
        for part in self._parts:
            products[np.arange(len(part)), part] = 1
        for row in products:
            row[:] = hvp(weights, row, upstream)
        self._factors = []
        for part in self._parts:
            matrix = products if parts is None else products[: len(part), part]
            matrix = (matrix + matrix.T) / -2
            matrix.flat[:: len(part) + 1] += 1
            self._factors.append(Symmetric(matrix))
        self.negatives = sum(factors.negatives for factors in self._factors)

    def solve(self, values: Floats) -> Floats:
        solved = np.empty_like(values)
        for part, factors in zip(self._parts, self._factors, strict=True):
            solved[part] = factors.solve(values[part])
        return solved

    def gram(self, rows: Floats) -> Floats:
        jacobian_rows = np.array([self._vjp(self._weights, row) for row in rows])
        return jacobian_rows @ self.solve(jacobian_rows.T)
