"""What every kind of flow works with, whatever it is to reach."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._flow._causes import explain
from ibfast._flow._model import Smooth
from ibfast._flow._observer import Observer
from ibfast._flow._step import State
from ibfast._flow._trajectory import Trajectory
from ibfast._problem.basis import Basis
from ibfast._problem.labels import Targets
from ibfast._problem.risk import Risk
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm
from ibfast.solvers import (
    LeastSquares,
    Overlap,
    best_fits,
    decay_residual,
    overlap_proof,
    plain_basis,
)
from ibfast.training import Problem, Run

_MOST_STEPS = 200_000
_ROUGH = 1e-3  # a step's error, where any path has the same limit
_FINEST, _COARSEST = 1e-9, 1e-4  # a step's error, where the path picks the limit
_CAP_TIMES_TOL = 300  # holding the margin turns the direction by 1 / cap, far less than tol
_LEAST_CAP = 1e6  # below it, a deep network may not have chosen its limit yet
_MOST_CAP = 1e12  # above it, rounding hides differences of 1 between margins
_STEP_SHARE = 1000  # the errors of about this many steps add up
_LEAST_STEP_ERROR = 1e-13  # below it, rounding would refuse every step
_CANCELLED = 1e-4  # a gradient this far below its terms will soon be lost in their rounding
_VANISHED = 1e-12  # of the starting weights, since decay never brings any relatively near zero
GRADIENT_ROUNDING = 1e-13  # of the gradient, relative to the sum of its terms' sizes
FIT_SHARE = 0.01  # of tol: the distance to a best fit at which nothing is left to follow


@dataclasses.dataclass(frozen=True)
class Integration:
    problem: Problem
    model: Smooth
    examples: NDArray[Any]  # the caller's own
    targets: Targets  # as the loss takes them: under the squared loss, classes are values
    observer: Observer
    tol: float
    threads: int
    decay: float

    @property
    def rows(self) -> Rows:
        return self.model.rows

    @property
    def form(self) -> LinearForm:
        """For a linear network."""
        assert isinstance(self.problem.form, LinearForm)
        return self.problem.form

    @property
    def fits(self) -> bool:
        return self.targets.values is not None

    def trajectory(self, tol: float, coarsest: float, entrywise: bool, cap: float) -> Trajectory:
        return Trajectory(
            self.model,
            self.observer.loss,
            self.problem.start * self.observer.unit,
            self.observer.show,
            tol=tol,
            coarsest=coarsest,
            entrywise=entrywise,
            cap=cap,
            decay=self.decay / self.observer.unit**2,
        )

    def toward_limit(self, unique: bool, cap: float) -> Trajectory:
        """If the limit is `unique`, any path leads there, and so needs little accuracy."""
        accuracy = _ROUGH if unique else min(max(self.tol, _FINEST), _COARSEST)
        if not self.observer.pending:
            return self.trajectory(accuracy, _ROUGH, not unique, cap)
        path = self.trajectory(self.step_error, _ROUGH, True, cap)
        path.after_records = accuracy, not unique
        return path

    @functools.cached_property
    def risk(self) -> Risk:
        return Risk(str(self.problem.criterion.loss), self.targets)

    @property
    def step_error(self) -> float:
        """For a path that is accurate to about `tol`."""
        return max(self.tol / _STEP_SHARE, _LEAST_STEP_ERROR)

    @functools.cached_property
    def plain(self) -> Basis:
        """The caller's own coordinates, in which verdicts are reached."""
        basis = self.form.basis
        return plain_basis(basis.example, basis.outputs, basis.has_intercept)

    @functools.cached_property
    def best_fits(self) -> LeastSquares:
        assert self.targets.values is not None
        fits: LeastSquares = best_fits(self.examples, self.plain, self.targets.values)
        return fits

    @functools.cached_property
    def _proof(self) -> Floats | None:
        return overlap_proof(self.examples, self.plain, self.targets, self.threads)

    @functools.cached_property
    def overlap(self) -> Overlap | None:
        """If it is proved that no predictor of a linear network separates the classes."""
        if not self.problem.form.linear or self._proof is None:
            return None
        return Overlap(self.examples, self.plain, self.risk, self.threads, self._proof)

    def advance(self, path: Trajectory) -> str:
        """Take a step, or return the reason to stop."""
        if path.steps == _MOST_STEPS:
            return "steps"
        if path.after_records and not self.observer.pending:
            path.set_accuracy(*path.after_records)
            path.after_records = None
        point, exposed = path.point, self.problem.form.linear and not path.protected
        if exposed and (self.fits or point.margins.min() <= 0) and self._cancels(point):
            if self.fits:
                path.fit_outputs(self.best_fits.fitted)
            # The form for overlap is less robust on badly scaled data, so it waits until needed.
            elif (path.disturbed or self.gradient_vanishes(point)) and self._proof is not None:
                path.follow_overlap()
        return "" if path.advance() else "precision" if path.steps else "stationary"

    @property
    def vanished(self) -> float:
        """The size below which weights that are still decaying count as zero."""
        return _VANISHED * length(self.problem.start) * self.observer.unit

    def imbalance(self, weights: Floats) -> float:
        """Between the gradient and the decay. Weights that are decaying to zero have none."""
        slopes, size = self.risk.slopes(self.model.margins(weights)), length(weights)
        descent, unit = self.model.vjp(weights, self.rows.combine(slopes)), self.observer.unit
        shrinks = length(descent) < (1 - self.tol) * size * (decay := self.decay / unit**2)
        if shrinks and size < self.vanished:
            return self.imbalance(0 * weights)
        return decay_residual(weights, descent, decay)

    def gradient_vanishes(self, point: State) -> bool:
        """To rounding, and in each column on its own scale."""
        terms = point.multipliers.sum() * self.model.columns
        return bool((np.abs(point.gradient) <= GRADIENT_ROUNDING * terms).all())

    def _cancels(self, point: State) -> bool:
        terms = np.abs(point.multipliers).sum() * self.rows.norms.max()
        return bool(length(point.gradient) < _CANCELLED * terms)

    def distance_to_fit(self, outputs: Floats) -> float:
        """Of the model's outputs. Any can be fitted, unless they are a linear predictor's."""
        if not self.problem.form.linear:
            wanted = self.targets.as_values().ravel()
            return float(np.fmin(np.abs(outputs - wanted).max() / (np.abs(wanted).max() or 1), 1))
        predictor = self.plain.convert(outputs, self.form.basis) / self.rows.scale
        return self.best_fits.distance(predictor)

    def cause(self, run: Run, residual: float = math.inf) -> str:
        if run.stop_reason == "steps":
            return f"it was still moving after {_MOST_STEPS:,} steps, so go on with init=run"
        start = self.problem.form.unpack(self.problem.start)
        dense = self.problem.form.linear and not self.problem.on_entries
        return explain(run, self.examples if dense else np.ones((1, 1)), start, self.tol, residual)


def margin_cap(tol: float) -> float:
    return min(max(_CAP_TIMES_TOL / tol, _LEAST_CAP), _MOST_CAP)
