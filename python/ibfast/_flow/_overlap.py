"""The loss on classes that overlap, in a form that keeps its digits at any time.

The examples that overlap keep multipliers of order 1, whose gradients cancel. Those of the examples
that can be separated fall like 1 / t, so in a plain sum they are lost in rounding from t = 1e16.

The cure is that of Hough and Vavasis for weighted least squares. Gram-Schmidt on the rows, heaviest
first, gives axes in which a row that depends on heavier ones is exactly zero along all later axes.
The gradient along an axis then sums only rows that are no heavier than its own pivot, and so has
its own relative accuracy. That is the exact flow for data that differ from X in their last digits.
"""

import numpy as np
from scipy.linalg import lapack

from ibfast._flow._model import Smooth
from ibfast._problem.coupled import Coupled, Softmax
from ibfast._problem.losses import EXPONENTIAL, MarginLoss
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats, require_memory

_DEPENDENT = 2e-14  # what Gram-Schmidt leaves of a row that depends on others, relative to it
_STALE = 30  # times its pivot, beyond which a weighted entry calls for new axes
_LEAST_LOG_ROOT = -100  # a multiplier's root below this moves nothing, and must not underflow
_RIGID = 1e60  # a row of the Hessian's root that is this long is a constraint; longer ones overflow


class Overlapping(Coupled):
    """Another loss times exp(shift), where the shift grows like the log of the time."""

    tailed, quadratic = False, False

    def __init__(self, loss: MarginLoss | Coupled, model: Smooth) -> None:
        rows, columns = model.rows, model.columns
        require_memory("the flow on classes that overlap", 5 * len(rows) * rows.size)
        self.shift, self._loss = 0.0, loss
        self._columns = np.where(columns > 0, columns, 1)
        self._pivots = np.zeros(0, np.intp)

    def log_total(self, margins: Floats) -> float:
        return self._loss.log_total(margins)

    def slopes(self, margins: Floats) -> Floats:
        """Without the shift."""
        return np.exp(self._log_slopes(margins))

    def root(self, predictor: Floats, rows: Rows, gain: float) -> Floats:
        margins = rows.margins(predictor)
        roots = self._roots(margins)
        if not len(self._pivots):
            self._choose_axes(rows, roots)
        if np.abs(weighted := self._weighted(roots)).max() > _STALE:
            self._choose_axes(rows, roots)
            weighted = self._weighted(roots)
        hessian = weighted.T @ weighted
        if self._loss is not EXPONENTIAL:
            # For each example, the Hessian of a softmax is diag(p) - outer(p, p).
            means = np.sqrt(self.slopes(margins))[:, None] * weighted
            means = means.reshape(len(rows.examples), -1, len(hessian)).sum(axis=1)
            hessian -= means.T @ means
        hessian.flat[:: len(hessian) + 1] += _DEPENDENT
        self._factor, failed = lapack.dpotrf(hessian)
        self._scales = self._pivot_sizes(roots) * (np.nan if failed else 1)
        self._softened = np.minimum(_RIGID / self._scales, 1)
        return np.asarray((self._softened[:, None] * self._factor * self._scales) @ self._axes)

    def gradient(self, predictor: Floats, rows: Rows) -> tuple[Floats, Floats | None]:
        """For the last `root`."""
        roots = self._roots(rows.margins(predictor))
        sums = roots @ (self._coordinates * roots[:, None] / self._scales)
        residuals = lapack.dtrtrs(self._factor, sums, trans=1)[0]
        return np.zeros_like(predictor), self._softened * residuals

    def _log_slopes(self, margins: Floats) -> Floats:
        assert isinstance(self._loss, MarginLoss | Softmax)
        loss = self._loss
        return (
            loss.log_slopes(margins) if isinstance(loss, MarginLoss) else loss._log_slopes(margins)
        )

    def _roots(self, margins: Floats) -> Floats:
        return np.exp(np.maximum((self.shift + self._log_slopes(margins)) / 2, _LEAST_LOG_ROOT))

    def _pivot_sizes(self, roots: Floats) -> Floats:
        return np.asarray(roots[self._pivots] * self._coordinates[self._pivots].diagonal())

    def _weighted(self, roots: Floats) -> Floats:
        return np.asarray(self._coordinates * roots[:, None] / self._pivot_sizes(roots))

    def _choose_axes(self, rows: Rows, roots: Floats) -> None:
        """Then ``rows = coordinates @ axes``."""
        rest = rows[np.arange(len(rows))] / self._columns
        lengths = np.linalg.norm(rest, axis=1)
        noise, pivots, coordinates, axes = _DEPENDENT * lengths, [], [], []
        while (independent := lengths > noise).any():
            rest[~independent] = 0
            pivots.append(pivot := int(np.argmax(roots * lengths * independent)))
            axes.append(rest[pivot] / lengths[pivot])
            coordinates.append(rest @ axes[-1])
            rest -= np.outer(coordinates[-1], axes[-1])
            # An axis that is the small remainder of a row has that row's rounding errors.
            noise = np.maximum(noise, np.abs(coordinates[-1]) * (noise[pivot] / lengths[pivot]))
            lengths = np.linalg.norm(rest, axis=1)
        self._pivots, self._coordinates = np.array(pivots), np.column_stack(coordinates)
        self._axes = np.array(axes) * self._columns
