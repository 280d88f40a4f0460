"""Splits the rows into those that can be separated and those that overlap, by facial reduction.

Rows that sum to zero under positive weights have margins of zero under any predictor that gets no
row wrong, and so has every row in their span. The others are projected off that span, and tried
again, until they can be separated. Each round raises the span's rank, usually to its last.
"""

import dataclasses

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.groups import Indices
from ibfast._problem.rows import ChosenRows, Rows
from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._methods import central_path
from ibfast.solvers._methods.euclidean import InfeasibleError, shortest_for_all
from ibfast.solvers._methods.least_risk import solve_within
from ibfast.solvers._methods.scaling import equilibrate
from ibfast.solvers._sums import EPS

_DEPENDENT = 1e-11  # the share of a row that may lie outside a span that it belongs to
_HEAVY = 1e-6  # a row's share of a proof, above which it is no rounding error
_NOISE = 100  # rounding errors, times the condition number, up to which a coefficient is zero
_ANY = 0.5  # a tolerance that asks for little more than positive margins
_CHUNK = 1 << 20  # entries of the rows that are formed at a time
_SAMPLE = 8  # rows for each dimension of the span, among which its anchors are chosen


@dataclasses.dataclass(frozen=True)
class Kernel:
    """The predictors p with margins of zero on some rows: ``p[bound] = table @ p[free]``."""

    bound: Indices
    free: Indices
    table: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Kernel":
        upper, order = linalg.qr(rows, mode="r", pivoting=True, check_finite=False)
        sizes = np.abs(upper.diagonal())
        rank = int((sizes > _DEPENDENT * sizes[0]).sum())
        table = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
        table[np.abs(table) * sizes[rank - 1] < _NOISE * EPS * sizes[0]] = 0
        return cls(order[:rank].astype(np.intp), order[rank:].astype(np.intp), table)

    def lift(self, values: Floats) -> Floats:
        predictor = np.empty(len(self.bound) + len(self.free))
        predictor[self.bound], predictor[self.free] = self.table @ values, values
        return predictor

    def restrict(self, rows: Floats) -> Floats:
        """The transpose of `lift`, along the last axis."""
        return rows[..., self.free] + rows[..., self.bound] @ self.table


@dataclasses.dataclass(frozen=True)
class Split:
    separable: NDArray[np.bool_]
    kernel: Kernel  # of the other rows
    anchors: Indices  # independent ones among those, with the same span
    separator: Floats  # in the kernel, with positive margins on the separable rows


class _NullSpaceRows(ChosenRows):
    """As rows for the free coordinates of a kernel."""

    def __init__(self, rows: Rows, chosen: Indices, kernel: Kernel) -> None:
        super().__init__(rows, chosen)
        self._kernel, self.size, self.norms = kernel, len(kernel.free), np.zeros(len(chosen))
        for part in _chunks(np.arange(len(chosen) * bool(self.size)), rows.size):
            self.norms[part] = np.linalg.norm(self[part], axis=1)

    def __getitem__(self, chosen: Indices) -> Floats:
        return self._kernel.restrict(super().__getitem__(chosen))

    def margins(self, predictor: Floats) -> Floats:
        return super().margins(self._kernel.lift(predictor))

    def combine(self, weights: Floats) -> Floats:
        return self._kernel.restrict(super().combine(weights))


def _chunks(chosen: Indices, size: int) -> list[Indices]:
    return np.array_split(chosen, 1 + len(chosen) // max(_CHUNK // size, size))


def split_rows(given: Rows, proof: Floats) -> Split:
    """The rows sum to about zero under the weights of `proof`."""
    require_memory("classes that overlap", 6 * given.size * min(given.size, len(given)), TAKE_FEWER)
    by_example, by_column = equilibrate(given.examples)
    rows = given.mapped(lambda examples: examples * by_example[:, None] * by_column)
    separable, span = np.ones(len(rows), bool), np.zeros((0, rows.size))
    entering = proofs = _heavy(proof / given.spread(by_example) * rows.norms, proof)
    while True:
        separable[entering] = False
        for part in _chunks(entering, rows.size):
            span = np.asarray(np.linalg.qr(np.vstack([span, unit(rows[part])]), mode="r"))
        kernel, rest = Kernel.of(span), np.flatnonzero(separable)
        others, separator = _NullSpaceRows(rows, rest, kernel), np.zeros(len(kernel.free))
        if len(entering := rest[others.norms <= _DEPENDENT * rows.norms[rest]]):
            if len(kernel.free):
                continue
            separable[:] = False
        if not separable.any():
            break
        try:
            separator, weights = shortest_for_all(others, _ANY)[:2]
            if _DEPENDENT * length(separator) * (weights @ rows.norms[rest]) < weights.sum():
                break
        except InfeasibleError as failure:
            weights = failure.weights
        entering = rest[_heavy(weights * rows.norms[rest], weights)]
        proofs = np.append(proofs, entering)
    rank, overlap = len(kernel.bound), np.flatnonzero(~separable)
    sample = np.union1d(proofs, overlap[:: 1 + len(overlap) // (_SAMPLE * rank + 1)])
    order = linalg.qr(unit(rows[sample]).T, mode="r", pivoting=True, check_finite=False)[1]
    units = np.tile(by_column, rows.size // len(by_column))
    table = kernel.table * units[kernel.bound, None] / units[kernel.free]
    anchors, separator = sample[order[:rank]], units * kernel.lift(separator)
    return Split(separable, dataclasses.replace(kernel, table=table), anchors, separator)


def _heavy(shares: Floats, weights: Floats) -> Indices:
    """A row of zeros is a proof on its own."""
    return np.flatnonzero((shares >= _HEAVY * shares.max()) & ((weights > 0) | ~weights.any()))


class _AnalyticCentre(central_path.BarrierPoint):
    """``-sum(log(1 + factors * margins))``."""

    def __init__(self, rows: Rows, split: Split, factors: Floats) -> None:
        self._rows, self._free = rows, split.kernel.bound
        self.weights, self.gradient = factors, -rows.combine(factors)

    def newton(self) -> Floats:
        gram = self._rows.gram(self.weights**2)
        self.move = solve_within(gram, self._free, -self.gradient)
        return self.move

    def tangent(self) -> Floats:
        return np.zeros_like(self.move)


def even_proof(rows: Rows, split: Split) -> Floats:
    """Weights under which the rows that overlap sum to about zero, and none is negligible.

    A loss's slopes would not do, since those of examples far from the boundary vanish.
    """
    factors = ~split.separable * rows.spread(equilibrate(rows.examples)[0])

    def barrier(predictor: Floats, level: float) -> _AnalyticCentre | None:
        room = 1 + factors * rows.margins(predictor)
        return _AnalyticCentre(rows, split, factors / room) if room.min() > 0 else None

    for _, centre in central_path.centres(barrier, np.zeros(rows.size), 1.0, 1.0, len(rows)):
        return centre.weights * (1 - centre.weights * rows.margins(centre.move))
    return factors
