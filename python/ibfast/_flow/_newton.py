"""One implicit step of the flow for a coupled loss: w = base + h J(w)' Z' slopes(Z P(w)).

The symbols are those of `_implicit`. The margins stay moderate, so Newton's method works in the
weights alone, with one factorisation. If the loss has the Hessian R' R in the predictor, then

    (B + h J' R' R J) dw = base - w + h J' Z' slopes,

which Woodbury's identity reduces to I + h R J inv(B) J' R'.
"""

import math

import numpy as np

from ibfast._flow._implicit import Norm, Point, remaining_error
from ibfast._problem.coupled import Coupled
from ibfast._problem.dense import Symmetric
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast.networks._model import Model

_MOST_ITERATIONS = 8  # beyond these, a shorter step is cheaper
_NEWTON_ERROR = 0.05  # what the iteration may leave, as a share of the step's tolerance


class Newton:
    """It solves as `Implicit` does, on the true clock, where the shift is 0."""

    def __init__(self, model: Model, rows: Rows, loss: Coupled) -> None:
        self._model, self._rows, self.loss = model, rows, loss

    def at(self, weights: Floats) -> Point:
        predictor = self._model.map.predict(weights)
        margins = self._rows.margins(predictor)
        return Point(weights, predictor, margins, self.loss.slopes(margins), 0.0)

    def solve(
        self, guess: tuple[Floats, Floats, float], base: Floats, h: float, gamma: float, norm: Norm
    ) -> Point | None:
        map, rows, start = self._model.map, self._rows, guess[0]
        point = self.at(start)
        if not np.isfinite(point.multipliers).all():
            return None
        probes = rows[np.array([rows.norms.argmax()])][0], point.predictor
        gain = max(self._model.gain(start, probe) for probe in probes)
        root = self.loss.root(point.margins, rows, h * gain)
        curvature = self._model.curvature(start, h * rows.combine(point.multipliers))
        system = Symmetric(np.eye(len(root)) + h * curvature.gram(root))
        if system.negatives != curvature.negatives:  # a direction grows faster than the step
            return None
        previous = math.inf
        for _ in range(_MOST_ITERATIONS):
            force = map.pull_back(point.weights, h * rows.combine(point.multipliers))
            move = curvature.solve(base - point.weights + force)
            correction = system.solve(root @ map.push_forward(start, move))
            move = move - curvature.solve(map.pull_back(start, h * correction @ root))
            if not (size := norm(move)) < previous:
                return None
            point = self.at(point.weights + move)
            if remaining_error(size, previous) <= _NEWTON_ERROR:
                return point if np.isfinite(point.multipliers).all() else None
            previous = size
        return None
