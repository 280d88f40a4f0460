"""The checks of a linear predictor, for margins and for exact fits."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats
from ibfast.solvers._checker.judged import Judged, Violation, of_margins, of_targets, sealed
from ibfast.solvers._geometry import NOISE, Estimate, Family, Geometry, plain_basis
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import EPS, NEGLIGIBLE, dot, scaled_dual

if TYPE_CHECKING:
    from ibfast.solvers._penalties.penalty import Penalty

_CHUNK = 1 << 16  # values converted at a time
# Classes overlap if they do so exactly once each entry of X changes by at most this share.
OVERLAP = 1e-14
_DEPENDENT = 1e-12  # the share of each column by which rows may miss being dependent


class Checker:
    """It has a row for each example or, with several classes, for each example and rival class.

    With an `intercept`, each example gains a last entry of 1, and so does each output's predictor.
    """

    def __init__(self, examples: NDArray[Any], targets: Targets, intercept: bool = False) -> None:
        self._examples, self._targets, self.intercept = examples, targets, intercept
        self.plain = plain_basis(examples.shape[1:], targets.outputs, intercept)
        self._rivals = np.ones((len(examples), targets.outputs), bool)
        if targets.labels is not None:
            self._rivals[np.arange(len(examples)), targets.labels] = False

    def judge_margins(
        self, penalty: Penalty, geometry: Geometry, found: Estimate, tol: float
    ) -> Judged:
        """As the least penalty with all margins at least 1."""
        beta, dual, tail, _ = found
        value = geometry.value(geometry.encode(beta))
        violation = of_margins(self.margins(beta).min())
        if geometry.convex:
            gain = float(dual.sum()) if dual.min() >= 0 else 0.0
            return self._by_duality(penalty, found, value, gain, violation, tol)
        solution = self.solution(beta, value, None, dual, tail)
        residual = self.residual(geometry, beta, dual)
        return sealed(solution, violation, "stationarity residual", residual, tol)

    def judge_fit(
        self, penalty: Penalty, family: Family | None, wanted: Floats, found: Estimate, tol: float
    ) -> Judged:
        """As the least penalty whose outputs are `wanted`. A `family` is given for p < 1."""
        beta, dual, tail, _ = found
        value = penalty._value(self.plain, beta)
        violation = of_targets(misses(self._flat(self._examples), beta, wanted))
        if family is None:
            gain = float(dot(wanted[None], dual, tail)[0])
            return self._by_duality(penalty, found, value, gain, violation, tol)
        residual = 0.0
        if value:
            weigh, _, target = family.condition(family.encode(beta))
            residual = length(weigh(family.encode(self.pull(dual, tail))) - target) / length(target)
        solution = self.solution(beta, value, None, dual, tail)
        return sealed(solution, violation, "stationarity residual", residual, tol)

    def solution(
        self, beta: Floats, value: float, bound: float | None, dual: Floats, tail: Floats | None
    ) -> Solution:
        """In the caller's shapes, and not yet called converged."""
        predictor, intercept = self.plain.decode(beta), self.intercept_of(beta)
        return Solution(predictor, value, bound, dual, False, tail, intercept)

    def intercept_of(self, beta: Floats) -> Floats | float:
        return (
            self.plain.intercept(beta) if self.plain.stacked else float(self.plain.intercept(beta))
        )

    def all_margins(self, beta: Floats) -> Floats:
        """Each row's, to 1e-9 or to the rounding of its example's outputs."""
        betas = beta.reshape(self._targets.outputs, -1)
        flat = self._flat(self._examples)
        scores = np.column_stack([self._dot(flat, one, None, 1e4) for one in betas])
        return self._leads(scores * self._targets.signs[:, None])

    def sizes(self, beta: Floats) -> Floats:
        """The same sums without any signs."""
        betas = np.abs(beta).reshape(self._targets.outputs, -1).T
        return self._leads(np.vstack([np.abs(block) @ betas for block in self._blocks()]), 1)

    def margins(self, beta: Floats) -> Floats:
        """Each row's. Any that could be the least is exact."""
        beta, largest, parts = beta.ravel(), 0.0, []
        for block in self._blocks():
            parts.append(block @ beta.reshape(self._targets.outputs, -1).T)
            largest = max(largest, abs(float(block.flat[blas.idamax(block.ravel())])))
        margins = self._leads(np.vstack(parts) * self._targets.signs[:, None])
        doubt = 2 * len(beta) * EPS * largest * np.abs(beta).sum()
        near = np.flatnonzero(margins <= margins.min() + doubt)
        for chosen in np.array_split(near, 1 + len(near) * len(beta) // _CHUNK):
            margins[chosen] = dot(self._rows(chosen), beta, size=np.abs(margins[chosen]))
        return margins

    def pull(self, dual: Floats, tail: Floats | None = None, size: float | None = None) -> Floats:
        """The rows' sum under multipliers of shape (N,) or (N, outputs). `size` is as in `dot`."""
        rest = 0 * dual if tail is None else tail
        return np.concatenate([self._dot(*part, size) for part in self._by_output(dual, rest)])

    def terms(self, dual: Floats) -> Floats:
        """The same sum without any signs."""
        parts = self._by_output(dual, dual)
        return np.concatenate([np.abs(columns) @ np.abs(weights) for columns, weights, _ in parts])

    def shares(self, dual: Floats) -> Floats:
        """For each row, the largest share that it has in a column's terms: 1 for a row of zeros."""
        terms = self.terms(dual).reshape(self._targets.outputs, -1).max(axis=0)
        scales = np.divide(1, terms, out=np.zeros_like(terms), where=terms > 0)
        most = np.concatenate([(np.abs(block) * scales).max(axis=1) for block in self._blocks()])
        table = dual.reshape(len(most), -1)
        return self._by_row(np.where(most[:, None] > 0, most[:, None] * table, table > 0))

    def by_example(self, values: NDArray[Any]) -> NDArray[Any]:
        """One value for each row, as (N,) or (N, outputs)."""
        table = np.zeros(self._rivals.shape, values.dtype)
        table[self._rivals] = values
        return table.reshape(-1, *self.plain.stacked)

    def residual(
        self,
        geometry: Geometry,
        beta: Floats,
        dual: Floats,
        tail: Floats | None = None,
        separable: NDArray[np.bool_] | None = None,
    ) -> float:
        """The relative duality gap or, for p < 1, the residual of `stationarity`.

        Only the directions of `beta` and of the multipliers matter. Where classes overlap, only the
        `separable` rows have margins to widen, and the others' multipliers have either sign.
        """
        if separable is None:
            margins, weights = self.margins(beta), self._by_row(dual)
        else:
            margins, weights = self.all_margins(beta)[separable], self._by_row(dual)[separable]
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
        cancelled = np.abs(self.pull(proof, size=0)) <= OVERLAP * self.terms(proof)
        return bool(proof.min() >= 0 and self._by_row(proof).max() > 0 and cancelled.all())

    def same(self, first: int, second: int) -> bool:
        return np.array_equal(self._examples[first], self._examples[second])

    def _by_duality(
        self,
        penalty: Penalty,
        found: Estimate,
        value: float,
        gain: float,
        violation: Violation,
        tol: float,
    ) -> Judged:
        factor, bound = penalty._dual_bound(self.plain, gain, self.pull(found.dual, found.tail))
        multipliers = scaled_dual(found.dual, found.tail, factor)
        solution = self.solution(found.predictor, value, bound, *multipliers)
        return sealed(solution, violation, "duality gap", abs(value - bound) / (value or 1), tol)

    def _blocks(self) -> Iterator[Floats]:
        count = max(1, _CHUNK // self._examples[0].size)
        for first in range(0, len(self._examples), count):
            yield self._flat(self._examples[first : first + count])

    def _flat(self, examples: NDArray[Any]) -> Floats:
        flat = np.asarray(examples, np.float64).reshape(len(examples), self._examples[0].size)
        return np.column_stack([flat, np.ones(len(flat))]) if self.intercept else flat

    def _by_row(self, values: Floats) -> Floats:
        return values.reshape(self._rivals.shape)[self._rivals]

    def _dot(self, part: Floats, vector: Floats, tail: Floats | None, size: float | None) -> Floats:
        """`dot` on a part of X. Where one bound on all the errors will do, it spares a pass."""
        error = math.sqrt(len(vector)) * EPS * self._targets.outputs * length(vector)
        if size and error * self._length <= NEGLIGIBLE * size:
            return part @ vector
        return dot(part, vector, tail, size)

    @functools.cached_property
    def _length(self) -> float:
        flat = self._flat(self._examples)
        return math.sqrt(np.vdot(flat, flat))

    def _leads(self, scores: Floats, sign: int = -1) -> Floats:
        if self._targets.labels is not None:
            scores = scores[~self._rivals][:, None] + sign * scores
        return scores[self._rivals]

    def _by_output(self, dual: Floats, tail: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The examples that add to each output's part of a sum, as columns, and their factors."""
        dual, tail = (values.reshape(self._rivals.shape) for values in (dual, tail))
        examples, outputs = np.nonzero((dual != 0) & self._rivals)
        labels, signs = self._targets.labels, self._targets.signs[examples]
        for output in range(self._targets.outputs):
            factors = signs * (outputs == output)
            factors = factors if labels is None else (labels[examples] == output) - factors
            used = factors != 0
            places = examples[used], outputs[used]
            whole = np.array_equal(places[0], np.arange(len(dual)))  # which needs no copy
            flat = self._flat(self._examples if whole else self._examples[places[0]])
            yield flat.T, factors[used] * dual[places], factors[used] * tail[places]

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


def unmet(rows: Floats, best: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """A best fit's errors, and its `misses` but for those that are its own rounding."""
    errors = dot(rows, best, size=0) - wanted
    real = np.abs(errors) > NEGLIGIBLE * (np.abs(rows) @ np.abs(best))
    return errors, misses(rows, best, wanted) * real


def contradicts(rows: Floats, wanted: Floats, factors: Floats, weights: Floats) -> bool:
    """Whether these weights cancel each column, to rounding, but not the targets.

    The rows are first scaled by the factors, and each column is judged by its own length.
    """
    columns, weights = unit((rows * factors[:, None]).T), unit(weights)
    cancelled = np.abs(columns @ weights).max() <= _DEPENDENT
    return bool(cancelled and weights @ (wanted * factors) > 0)


def imbalance(rows: Floats, targets: Floats, fitted: Floats) -> float:
    """How far the residuals are from orthogonal to a column, as those of a best fit must be."""
    sizes = np.abs(rows).T @ (np.abs(targets) + np.abs(fitted))
    return float((np.abs(rows.T @ (targets - fitted)) / np.where(sizes > 0, sizes, 1)).max())
