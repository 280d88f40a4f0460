"""One implicit step of the flow, for a loss that sums one falling function of each margin.

With the rows Z, the predictor P(w) and its Jacobian J, a step of size h solves

    w = base + h J(w)' Z' q                                                              (1)
    log q = shift + log slope(Z P(w))                                                    (2)
    sum(q) = 1, or else the shift is given                                               (3)

At a margin of 1e9 a change in w far below any tolerance changes the multipliers q out of all
recognition. So they are unknowns of their own, as in a primal-dual method, and Newton's method
works in the space of the few rows that carry weight.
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

_MOST_ITERATIONS = 10  # beyond these, a shorter step is cheaper
_NEWTON_ERROR = 0.2  # what Newton's method may leave, as a share of the step's tolerance
_QUADRATIC = 10  # a generous constant in the law: next error = constant * error**2
_NEGLIGIBLE = 1e-22  # a row's pull, beside the largest, that is far below rounding and is dropped
_MULTIPLIER_ROUNDING = 1e-13  # relative, of the Wright omega function and what feeds it
_MARGIN_ROUNDING = 1e-14  # of a margin, relative to the sizes of the row and the predictor
_LEAST_GAIN = 1e-6  # keeps the logarithm of a row's gain finite, and is too small to matter
_LEAST_DECAY = 1e-6  # where the logistic loss is straight, a row must still follow the shift
_STIFF = 0.01  # rows whose feedback on their own margins sums to less are treated explicitly
_LEAST_ROOT = 1e-150  # keeps a division by the root of a multiplier finite, and its square too

Norm = Callable[[Floats], float]  # of a move of the weights, in units of the step's tolerance


@dataclasses.dataclass(frozen=True)
class Point:
    weights: Floats
    predictor: Floats
    margins: Floats
    multipliers: Floats  # q
    shift: float


class _Linearised(NamedTuple):
    """Equation (2) to first order: d log q = d shift - decay * d margins - residual."""

    decay: Floats
    residual: Floats


def remaining_error(move: float, previous: float) -> float:
    """After an iteration that converges linearly, given the sizes of its last two moves."""
    return move * min(1, 2 * move / previous if previous < math.inf else 1)


class Implicit:
    """`tol` is the relative error allowed. While `normalized`, the shift keeps q's sum at 1."""

    def __init__(self, model: Model, rows: Rows, loss: Loss, tol: float) -> None:
        self.model, self.rows, self.loss, self.tol = model, rows, loss, tol
        self.normalized = True
        self._squares = rows.norms**2

    def solve(
        self, guess: tuple[Floats, Floats, float], base: Floats, h: float, gamma: float, norm: Norm
    ) -> Point | None:
        """Start from guessed weights, multipliers and shift. None means that the step is too long.

        `gamma` is at least `h`, and bounds how far the inverse curvature can magnify it.
        """
        weights, multipliers, shift = guess
        heaviest = int(np.argmax(multipliers * self.rows.norms))
        gain = self.model.gain(weights, self.rows[np.array([heaviest])][0])
        # About how far each margin moves per unit of its own multiplier, and at most how far.
        gains = h * (self._squares * gain)
        point, linearised, _ = self._project(weights, multipliers, shift, gains)
        most_gains = gamma * (self._squares * max(gain, self.model.gain(weights, point.predictor)))
        previous = math.inf
        for _ in range(_MOST_ITERATIONS):
            found = self._newton(point, linearised, base, h, most_gains)
            if found is None:
                return None
            move, multipliers, shift = found
            point, linearised, consistent = self._project(
                point.weights + move, multipliers, shift, gains
            )
            size = norm(move)
            if not (math.isfinite(size) and np.isfinite(linearised.residual).all()):
                return None
            if self.model.exact_curvature:
                error = size * min(1, _QUADRATIC * size * self.tol * gamma / h)
            else:
                error = remaining_error(size, previous)
            if consistent and error <= _NEWTON_ERROR:
                return point
            if consistent and size > previous:
                return None
            previous = size
        return None

    def _project(
        self, weights: Floats, multipliers: Floats, shift: float, gains: Floats
    ) -> tuple[Point, _Linearised, bool]:
        """Solve (2) for each row as if it alone moved its margin, by its gain times its change.

        So a row can enter or leave in one iteration. Also says whether (2) held already.
        """
        predictor = self.model.map.predict(weights)
        margins = self.rows.margins(predictor)
        stiffness = np.maximum(gains, _LEAST_GAIN)
        settled, decay = self.loss.settle(shift, stiffness, multipliers, margins)
        pulls = settled * self.rows.norms
        settled[pulls < _NEGLIGIBLE * pulls.max()] = 0
        change = multipliers - settled
        moved = gains @ np.maximum(np.abs(change) - _MULTIPLIER_ROUNDING * settled, 0)
        rounding = _MARGIN_ROUNDING * self.rows.norms * np.abs(predictor).sum()
        allowed = _NEWTON_ERROR * self.tol * np.abs(margins) + rounding
        consistent = bool(moved * settled.sum() <= settled @ allowed)
        point = Point(weights, predictor, margins, settled, shift)
        return point, _Linearised(decay, decay * stiffness * change), consistent

    def _newton(
        self, point: Point, linearised: _Linearised, base: Floats, h: float, gains: Floats
    ) -> tuple[Floats, Floats, float] | None:
        """The weights' move, and the new multipliers and shift.

        With B = I - h * the Hessian of <Z' q, P> and D = diag(q * decay), it solves

            B dw - h J' Z' dq = base - w + h J' Z' q
            dq + D Z J dw = q * (d shift - residual)

        Eliminating dw leaves I + h A J inv(B) J' A' on the stiff rows, where A = sqrt(D) Z.
        """
        map, rows, weights, q = self.model.map, self.rows, point.weights, point.multipliers
        curvature = self.model.curvature(weights, h * rows.combine(q))
        stiff = np.flatnonzero(q * gains * np.count_nonzero(q) > _STIFF)
        if not len(stiff):
            stiff = np.array([np.argmax(q * gains)])
        decay = np.maximum(linearised.decay[stiff], _LEAST_DECAY / (1 + q[stiff] * gains[stiff]))
        roots = np.sqrt(q[stiff] * decay) + _LEAST_ROOT
        data = Compressed(roots[:, None] * rows[stiff])
        system = Symmetric(np.eye(len(data.rows)) + h * curvature.gram(data.rows))
        # Otherwise the full Jacobian has a direction that grows faster than the step can follow.
        if system.negatives != curvature.negatives:
            return None

        def force(amounts: Floats) -> Floats:
            return map.pull_back(weights, h * rows.combine(amounts))

        def stiff_change(right_side: Floats, margin_change: Floats | float) -> Floats:
            """dq of the stiff rows, once their margins have answered it."""
            inside = data.reduce(right_side / roots)
            outside = 0 if data.rows is data.original else right_side / roots - data.expand(inside)
            return roots * (outside + data.expand(system.solve(inside - margin_change)))

        # First as if the stiff rows kept their multipliers. Their answer is then added as a change,
        # so that it also corrects the rounding errors of this move.
        explicit = -q * linearised.residual
        right_side, explicit[stiff] = explicit[stiff], 0
        move = curvature.solve(base - weights + force(q + explicit))
        change, shift_change = np.zeros_like(q), 0.0
        change[stiff] = stiff_change(right_side, data.rows @ map.push_forward(weights, move))
        if self.normalized:
            per_shift = q.copy()
            per_shift[stiff] = stiff_change(q[stiff], 0.0)
            shift_change = float((1 - (q + explicit + change).sum()) / per_shift.sum())
            change += shift_change * per_shift
        move = move + curvature.solve(force(change))
        return move, q + explicit + change, point.shift + shift_change
