"""One implicit step of the flow: w = base + rate * J(w).T @ rows.T @ q.

The examples' weights are q = exp(level) * slope(margins). At a margin of 1e9 a change in w far
below any tolerance changes them out of all recognition. So they are unknowns of their own, as
multipliers are in a primal-dual method, and Newton's method works in the space of the few rows
that carry weight.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ibfast._problem.dense import Compressed, Symmetric
from ibfast._problem.losses import Loss
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast.networks._model import Model

_MOST_ITERATIONS = 10


@dataclasses.dataclass(frozen=True)
class Point:
    weights: Floats
    predictor: Floats
    margins: Floats
    shares: Floats  # q
    level: float


class _Slopes(NamedTuple):
    """To first order, log q changes by the level's rise - decay * the margin's rise - misfit."""

    decay: Floats
    misfit: Floats


class Implicit:
    """`tol` is the relative error allowed. While `normalized`, the level keeps q's sum at 1."""

    def __init__(self, model: Model, rows: Rows, loss: Loss, tol: float) -> None:
        self.model, self.rows, self.loss, self.tol = model, rows, loss, tol
        self.normalized = True
        self._squares = rows.norms**2

    def solve(
        self,
        guess: tuple[Floats, Floats, float],
        base: Floats,
        rate: float,
        gamma: float,
        size: Callable[[Floats], float],
    ) -> Point | None:
        """Start from guessed weights, shares and level. None means that the step is too long.

        `gamma` is at least `rate`, and bounds how far the inverse curvature can magnify it.
        """
        weights, shares, level = guess
        heaviest = int(np.argmax(shares * self.rows.norms))
        gain = self.model.gain(weights, self.rows[np.array([heaviest])][0])
        reach = self._squares * gain  # about how much each margin moves per unit of its own share
        point, slopes, _ = self._project(weights, shares, level, rate * reach)
        most_reach = self._squares * max(gain, self.model.gain(weights, point.predictor))
        last = math.inf
        for _ in range(_MOST_ITERATIONS):
            found = self._newton(point, slopes, base, rate, gamma * most_reach)
            if found is None:
                return None
            move, shares, level = found
            point, slopes, settled = self._project(
                point.weights + move, shares, level, rate * reach
            )
            length = size(move)
            if not (math.isfinite(length) and np.isfinite(slopes.misfit).all()):
                return None
            if self.model.exact_curvature:
                left = length * min(1, 10 * length * self.tol * gamma / rate)
            else:
                left = length * min(1, 2 * length / last if last < math.inf else 1)
            if settled and left <= 0.2:
                return point
            if settled and length > last:
                return None
            last = length
        return None

    def _project(
        self, weights: Floats, shares: Floats, level: float, reach: Floats
    ) -> tuple[Point, _Slopes, bool]:
        """Give each row the share that it would settle at if it alone answered its margin.

        So a row can enter or leave in one iteration. Also says whether the shares barely moved.
        """
        predictor = self.model.map.predict(weights)
        margins = self.rows.margins(predictor)
        stiffness = np.maximum(reach, 1e-6)
        settled, decay = self.loss.settle(level, stiffness, shares, margins)
        sizes = settled * self.rows.norms
        settled[sizes < 1e-22 * sizes.max()] = 0
        change = shares - settled
        moved = reach @ np.maximum(np.abs(change) - 1e-13 * settled, 0)
        allowed = (
            0.2 * self.tol * np.abs(margins) + 1e-14 * self.rows.norms * np.abs(predictor).sum()
        )
        calm = bool(moved * settled.sum() <= settled @ allowed)
        point = Point(weights, predictor, margins, settled, level)
        return point, _Slopes(decay, decay * stiffness * change), calm

    def _newton(
        self, point: Point, slopes: _Slopes, base: Floats, rate: float, reach: Floats
    ) -> tuple[Floats, Floats, float] | None:
        """The weights' move, and the new shares and level."""
        map, rows, weights, shares = self.model.map, self.rows, point.weights, point.shares
        curvature = self.model.curvature(weights, rate * rows.combine(shares))
        stiff = np.flatnonzero(shares * reach * np.count_nonzero(shares) > 0.01)
        if not len(stiff):
            stiff = np.array([np.argmax(shares * reach)])
        # Where the logistic loss is straight, a row still passes the level's rise to the others.
        decay = np.maximum(slopes.decay[stiff], 1e-6 / (1 + shares[stiff] * reach[stiff]))
        roots = np.sqrt(shares[stiff] * decay) + 1e-150
        data = Compressed(roots[:, None] * rows[stiff])
        system = Symmetric(np.eye(len(data.rows)) + rate * curvature.gram(data.rows))
        # Otherwise the full Jacobian has a direction that grows faster than the step can follow.
        if system.negatives != curvature.negatives:
            return None

        def pulled(amounts: Floats) -> Floats:
            return map.pull_back(weights, rate * rows.combine(amounts))

        def response(wish: Floats, moved: Floats | float) -> Floats:
            """The stiff rows' change of share, once their margins have answered it."""
            inside = data.reduce(wish / roots)
            outside = 0 if data.rows is data.original else wish / roots - data.expand(inside)
            return roots * (outside + data.expand(system.solve(inside - moved)))

        # First as if the stiff rows kept their shares. Their answer is then added as a change, so
        # that it also corrects the rounding errors of this move.
        loose = -shares * slopes.misfit
        wish, loose[stiff] = loose[stiff], 0
        move = curvature.solve(base - weights + pulled(shares + loose))
        change, rise = np.zeros_like(shares), 0.0
        change[stiff] = response(wish, data.rows @ map.push_forward(weights, move))
        if self.normalized:
            gain = shares.copy()
            gain[stiff] = response(shares[stiff], 0.0)
            rise = float((1 - (shares + loose + change).sum()) / gain.sum())
            change += rise * gain
        return move + curvature.solve(pulled(change)), shares + loose + change, point.level + rise
