"""The one judge of success. It reads only the caller's data and the answer that would be returned.

It shares no state with any method, and calls no solver. Its sums are exact wherever rounding could
change a verdict. Each measure of error is NaN or infinite, and so fails, if its input is unsound.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import NOISE, Family, Geometry
from ibfast.solvers._sums import EPS, dot

_CHUNK = 1 << 16  # values converted at a time
# Classes overlap if they do so exactly once each entry of X changes by at most this share.
_OVERLAP = 1e-14


class Checker:
    """It has a row for each example or, with several classes, for each example and rival class.

    With an `intercept`, each example gains a last entry of 1, and so does each output's predictor.
    """

    def __init__(self, examples: NDArray[Any], targets: Targets, intercept: bool = False) -> None:
        self._examples, self._targets, self.intercept = examples, targets, intercept
        self._rivals = np.ones((len(examples), targets.outputs), bool)
        if targets.labels is not None:
            self._rivals[np.arange(len(examples)), targets.labels] = False

    def margins(self, beta: Floats) -> Floats:
        """Each row's. Any that could be the least is exact."""
        beta, labels, largest, parts = beta.ravel(), self._targets.labels, 0.0, []
        for block in self._blocks():
            parts.append(block @ beta.reshape(self._targets.outputs, -1).T)
            largest = max(largest, abs(float(block.flat[blas.idamax(block.ravel())])))
        scores = np.vstack(parts) * self._targets.signs[:, None]
        scores = scores if labels is None else scores[~self._rivals][:, None] - scores
        margins: Floats = scores[self._rivals]
        doubt = 2 * len(beta) * EPS * largest * np.abs(beta).sum()
        near = np.flatnonzero(margins <= margins.min() + doubt)
        for chosen in np.array_split(near, 1 + len(near) * len(beta) // _CHUNK):
            margins[chosen] = dot(self._rows(chosen), beta, size=np.abs(margins[chosen]))
        return margins

    def pull(self, dual: Floats, tail: Floats | None = None, size: float | None = None) -> Floats:
        """The rows' sum under multipliers of shape (N,) or (N, outputs). `size` is as in `dot`."""
        weights = self._by_row(dual)
        used = np.flatnonzero(weights)
        rest = None if tail is None else self._by_row(tail)[used]
        return dot(self._rows(used).T, weights[used], rest, size)

    def terms(self, dual: Floats) -> Floats:
        """The same sum without any signs."""
        weights = np.abs(self._by_row(dual))
        return np.asarray(weights[weights != 0] @ np.abs(self._rows(np.flatnonzero(weights))))

    def residual(
        self, geometry: Geometry, beta: Floats, dual: Floats, tail: Floats | None = None
    ) -> float:
        """The relative duality gap or, for p < 1, the residual of `stationarity`.

        Only the directions of `beta` and of the multipliers matter.
        """
        margins, weights = self.margins(beta), self._by_row(dual)
        if not (margins.min() > 0 and weights.min() >= 0):
            return math.inf
        predictor, pull = geometry.encode(beta.ravel()), geometry.encode(self.pull(dual, tail))
        residual = geometry.residual(predictor, margins, weights, pull)
        if isinstance(geometry, Family) and not geometry.convex:
            # Beside a huge column, a tiny coefficient is no noise. The margin then shows that.
            pruned = geometry.pruned(predictor, NOISE)
            others = self.margins(geometry.decode(pruned))
            if (change := abs(others.min() / margins.min() - 1)) < min(residual, 1):
                return min(residual, max(change, geometry.residual(pruned, others, weights, pull)))
        return residual

    def overlap(self, proof: Floats) -> bool:
        """Whether the rows sum to zero under these weights, in every column on its own scale."""
        cancelled = np.abs(self.pull(proof, size=0)) <= _OVERLAP * self.terms(proof)
        return bool(proof.min() >= 0 and self._by_row(proof).max() > 0 and cancelled.all())

    def misfit(self, beta: Floats, wanted: Floats) -> float:
        """The largest miss of a real target, relative to the size of its own row."""
        return float(misses(self._flat(self._examples), beta, wanted).max())

    def _blocks(self) -> Iterator[Floats]:
        count = max(1, _CHUNK // self._examples[0].size)
        for first in range(0, len(self._examples), count):
            yield self._flat(self._examples[first : first + count])

    def _flat(self, examples: NDArray[Any]) -> Floats:
        flat = np.asarray(examples, np.float64).reshape(len(examples), self._examples[0].size)
        return np.column_stack([flat, np.ones(len(flat))]) if self.intercept else flat

    def _by_row(self, values: Floats) -> Floats:
        return values.reshape(self._rivals.shape)[self._rivals]

    def _rows(self, chosen: Indices) -> Floats:
        examples, outputs = (places[chosen] for places in np.nonzero(self._rivals))
        rows = self._flat(self._examples[examples]) * self._targets.signs[examples, None]
        if self._targets.outputs == 1:
            return rows
        units, labels = np.eye(self._targets.outputs), self._targets.labels
        signs = units[outputs] if labels is None else units[labels[examples]] - units[outputs]
        return (signs[:, :, None] * rows[:, None]).reshape(len(rows), len(units) * rows.shape[1])


def misses(rows: Floats, beta: Floats, wanted: Floats) -> Floats:
    """How far each output is from its target, relative to that target.

    A target near zero is judged by the size of its row's terms instead, but never by more than the
    largest target. That size is taken with the columns as they are and scaled, whichever is less.
    """
    betas, wanted = beta.reshape(-1, rows.shape[1]), wanted.reshape(len(rows), -1)
    entries, coefficients = np.abs(rows), np.abs(betas).max(axis=0)
    columns = entries.max(axis=0)
    plain = entries.max(axis=1) * coefficients.max()
    scaled = (entries / np.where(columns > 0, columns, 1)).max(1) * (columns * coefficients).max()
    sizes = np.minimum(np.minimum(plain, scaled), np.abs(wanted).max())
    sizes = np.maximum(np.maximum(sizes, np.abs(wanted).max(axis=1)), np.finfo(float).tiny)
    outputs = np.column_stack([dot(rows, one, size=sizes) for one in betas])
    return np.asarray(np.abs(outputs - wanted).max(axis=1) / sizes)


def imbalance(rows: Floats, targets: Floats, fitted: Floats) -> float:
    """How far the residuals are from orthogonal to a column, as those of a best fit must be."""
    sizes = np.abs(rows).T @ (np.abs(targets) + np.abs(fitted))
    return float((np.abs(rows.T @ (targets - fitted)) / np.where(sizes > 0, sizes, 1)).max())
