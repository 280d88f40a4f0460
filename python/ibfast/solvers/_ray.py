"""The ray along which the loss falls to its infimum, on classes that overlap."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets
from ibfast._problem.risk import Risk
from ibfast._problem.rows import ChosenRows, encoded
from ibfast._util.checks import Floats
from ibfast._util.errors import NotSeparableError
from ibfast.solvers._checker.linear import Checker
from ibfast.solvers._checker.risk import Ray, judge_ray
from ibfast.solvers._geometry import Estimate, Geometry
from ibfast.solvers._methods.least_risk import least_risk, solve_within
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._methods.margins import widest
from ibfast.solvers._methods.split import even_proof, split_rows
from ibfast.solvers._methods.working_set import BATCH, lowest, solve_by_rows
from ibfast.solvers._results import Solution
from ibfast.solvers._separation import separator
from ibfast.solvers._sums import EPS
from ibfast.solvers._verdict import AIM, aimed, best_of, solving

_REFINEMENTS = 2
_ROUGH = 1e-3  # a tolerance for a separator, of which only the existence matters
_ALLOWANCE = 8 * EPS  # of its terms, by which a margin exceeds 1 in any order of summation
# Mixing this share of the proof into the slopes keeps every column's terms within reach of
# refinement, and lowers their bound by less than any tolerance.
_MIXED = 1e-11


def overlap_proof(
    examples: NDArray[Any], plain: Basis, targets: Targets, threads: int
) -> Floats | None:
    """The weights of a `NotSeparableError`, if the classes provably overlap."""
    check = Checker(examples, targets, plain.has_intercept)
    try:
        with solving():
            separator(encoded(examples, plain, targets, threads), check, _ROUGH)
    except NotSeparableError as error:
        return np.asarray(error.weights)
    return None


class Overlap:
    """The split of classes that overlap, and the best fit of the rows that cannot be separated.

    Predictors are flat, in the caller's units and `plain` basis.
    """

    def __init__(
        self, examples: NDArray[Any], plain: Basis, risk: Risk, threads: int, proof: Floats
    ) -> None:
        self._examples, self.risk = examples, risk
        self._rows = encoded(examples, plain, risk.targets, threads)
        self.check = Checker(examples, risk.targets, plain.has_intercept)
        self._split = split_rows(self._rows, self._rows.by_row(proof))
        self.separable, self.anchors = self._split.separable, self._split.anchors
        self.rest = risk.without(self.separable)
        self.offset = self.in_span(least_risk(self._rows, self.rest, self._split.kernel.bound))
        self.offset /= self._rows.scale
        self.margins = self.check.all_margins(self.offset)
        self.loss = self.rest.total(self.margins)

    def in_span(self, predictor: Floats) -> Floats:
        """The shortest predictor with the same margins on the rows that overlap."""
        if not len(self.anchors):
            return 0 * predictor
        if len(self.anchors) == len(predictor):
            return predictor.copy()
        rows = self._rows[self.anchors]
        return LeastSquares(rows, rows @ predictor, relative=True).nearest(0 * predictor)

    def solution(self, norm: Geometry, tol: float) -> Solution:
        """With the direction of least norm."""
        proof = self._cancelling(even_proof(self._rows, self._split))
        slopes = self.rest.slopes(self.margins)
        slopes = self._cancelling(slopes + _MIXED * slopes.sum() / proof.sum() * proof)
        ray = Ray(self.separable, proof, self.offset, slopes)
        judge = functools.partial(judge_ray, self.check, self.risk, norm, ray, tol=tol)
        first = Estimate(self._feasible(self._split.separator), np.zeros(len(self._rows)))
        estimates = self._directions(norm, AIM * tol) if self.separable.any() else iter(())
        return best_of(aimed(estimates, tol), first, judge, tol).reported(self._examples)

    def _cancelling(self, weights: Floats) -> Floats:
        """Iterative refinement of each weight's factor, so that the rows' sum is zero."""
        rows = self._rows
        gram = rows.gram(weights)
        factors = np.ones(len(rows))
        for _ in range(_REFINEMENTS):
            total = self.check.pull(rows.by_example(weights * factors), size=0) / rows.scale
            factors -= rows.margins(solve_within(gram, self._split.kernel.bound, total))
        return np.maximum(weights * factors, 0)

    def _directions(self, norm: Geometry, tol: float) -> Iterator[Estimate]:
        rows = ChosenRows(self._rows, np.flatnonzero(self.separable))
        ties, margins = self._rows[self.anchors], rows.margins(self._split.separator)
        guess, tied = self._split.separator / margins.min(), np.zeros((2, len(ties)))

        def solve(chosen: Indices) -> Iterator[Estimate]:
            nonlocal guess
            both = np.vstack([rows[chosen], ties])
            for guess, dual, tail, gap in widest(norm, both, guess, tol, len(ties)):  # noqa: B020
                multipliers = np.array([dual, 0 * dual if tail is None else tail])
                own, tied[:] = np.hsplit(multipliers, [len(chosen)])
                yield Estimate(guess, own[0], own[1], gap)

        start = lowest(margins, min(len(self._split.kernel.free), BATCH) + BATCH)
        for found in solve_by_rows(rows, solve, start, tol):
            multipliers = np.zeros((2, len(self._rows)))
            multipliers[:, self.separable], multipliers[:, self.anchors] = found[1:3], tied
            yield Estimate(
                self._feasible(found.predictor), multipliers[0], multipliers[1], found.gap
            )

    def _feasible(self, predictor: Floats) -> Floats:
        """In the kernel, at a smallest margin of 1, and in the caller's units."""
        kernel = self._split.kernel
        beta = kernel.lift(predictor[kernel.free]) / self._rows.scale
        margins = self.check.all_margins(beta) - _ALLOWANCE * self.check.sizes(beta)
        least = margins.min(where=self.separable, initial=math.inf)
        return beta / least if least > 0 else beta
