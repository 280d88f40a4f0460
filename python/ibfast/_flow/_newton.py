"""One implicit step of the flow, w = base + rate * J(w).T @ rows.T @ slopes, for a coupled loss.

Its margins stay moderate, so Newton's method works in the weights alone, with one factorisation.
"""

import math
from collections.abc import Callable

import numpy as np

from ibfast._flow._implicit import Point
from ibfast._problem.coupled import Coupled
from ibfast._problem.dense import Symmetric
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast.networks._model import Model

_MOST_ITERATIONS = 8


class Newton:
    """It solves as `Implicit` does, on the true clock, where the level is 0."""

    def __init__(self, model: Model, rows: Rows, loss: Coupled) -> None:
        self._model, self._rows, self.loss = model, rows, loss

    def at(self, weights: Floats) -> Point:
        predictor = self._model.map.predict(weights)
        margins = self._rows.margins(predictor)
        return Point(weights, predictor, margins, self.loss.slopes(margins), 0.0)

    def solve(
        self,
        guess: tuple[Floats, Floats, float],
        base: Floats,
        rate: float,
        gamma: float,
        size: Callable[[Floats], float],
    ) -> Point | None:
        map, rows, start = self._model.map, self._rows, guess[0]
        point = self.at(start)
        if not np.isfinite(point.shares).all():
            return None
        probes = rows[np.array([rows.norms.argmax()])][0], point.predictor
        gain = max(self._model.gain(start, probe) for probe in probes)
        root = self.loss.root(point.margins, rows, rate * gain)
        curvature = self._model.curvature(start, rate * rows.combine(point.shares))
        system = Symmetric(np.eye(len(root)) + rate * curvature.gram(root))
        if system.negatives != curvature.negatives:  # a direction grows faster than the step
            return None
        last = math.inf
        for _ in range(_MOST_ITERATIONS):
            pull = map.pull_back(point.weights, rate * rows.combine(point.shares))
            move = curvature.solve(base - point.weights + pull)
            answer = system.solve(root @ map.push_forward(start, move))
            move = move - curvature.solve(map.pull_back(start, rate * answer @ root))
            if not (length := size(move)) < last:
                return None
            point = self.at(point.weights + move)
            if length * min(1, 2 * length / last if last < math.inf else 1) <= 0.05:
                return point if np.isfinite(point.shares).all() else None
            last = length
        return None
