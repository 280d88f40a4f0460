"""One implicit step of the flow for a coupled loss: w = base + h J(w)' pull(P(w)).

The symbols are those of `_implicit`. The margins stay moderate, so the multipliers need not be
unknowns. With the loss's quadratic model, pull(P + dP) = rest + A' (residuals - A dP), each
iteration solves

    B dw = base - w + h J' (rest + A' u),    u = residuals - A J dw,

and eliminating dw leaves a `System` for u. One factorisation usually serves all iterations.
"""

import math

import numpy as np

from ibfast._flow._implicit import Guess, Norm, Point, gain_along, remaining_error
from ibfast._flow._system import Systems, centred
from ibfast._problem.coupled import Coupled
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm

_MOST_ITERATIONS = 8  # beyond these, a shorter step is cheaper
_NEWTON_ERROR = 0.05  # what the iteration may leave, as a share of the step's tolerance
_MODEL_RANGE = 0.03  # a change of the margins over which the quadratic model is good to 0.1%


class Newton:
    """It solves as `Implicit` does, on the true clock, where the shift is 0."""

    def __init__(self, form: LinearForm, rows: Rows, loss: Coupled, systems: Systems) -> None:
        self._form, self._rows, self.loss, self._systems = form, rows, loss, systems

    def at(self, weights: Floats, pull: Floats | None = None, shift: float = 0.0) -> Point:
        predictor = self._form.map.predict(weights)
        margins = self._rows.margins(predictor)
        slopes = self.loss.slopes(margins)
        pull = self._rows.combine(slopes) if pull is None else pull
        return Point(weights, predictor, margins, slopes, slopes, pull, shift)

    def solve(self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm) -> Point | None:
        map, rows, loss = self._form.map, self._rows, self.loss
        weights, pull = guess.weights, guess.pull
        predictor = map.predict(weights)
        probes = rows[np.array([rows.norms.argmax()])][0], predictor
        gain = h * max(gain_along(self._form, weights, probe) for probe in probes)
        # On badly scaled data, a small error in the weights is a huge one in the margins. Then the
        # loss is modelled around the predictor that the last linear solve expected.
        lifted = self._systems.graded and not loss.quadratic
        centre = guess.predictor if lifted else predictor
        previous = math.inf
        for iteration in range(_MOST_ITERATIONS):
            if lifted or iteration == 0:
                start, root = weights, loss.root(centre, rows, gain)
                curvature = self._form.curvature(start, h * pull)
                system = self._systems.factor(root, curvature, h)
                if not system.stable:
                    return None
            pull, residuals = loss.gradient(centre, rows)
            pull = centred(rows, pull)
            inside = system.split(residuals)[0] if residuals is not None else 0
            inside = inside + system.rows @ (centre - predictor)
            move = curvature.solve(base - weights + map.pull_back(weights, h * pull))
            for _ in range(1 + self._systems.graded):  # the second is iterative refinement
                y = system.solve(inside - system.rows @ map.push_forward(start, move))
                extra, inside = centred(rows, y @ system.rows), inside - y
                move = move + curvature.solve(map.pull_back(weights, h * extra))
                pull = pull + extra
            size = norm(move)
            expected = predictor + map.push_forward(start, move) if lifted else None
            weights = weights + move
            predictor = map.predict(weights)
            modelled = not lifted or np.abs(rows.margins(predictor - centre)).max() < _MODEL_RANGE
            if not math.isfinite(size) or (modelled and size >= previous > _NEWTON_ERROR):
                break
            if modelled and remaining_error(size, previous) <= _NEWTON_ERROR:
                point = self.at(weights, pull, guess.shift)
                return point if np.isfinite(point.multipliers).all() else None
            centre, previous = predictor if expected is None else expected, size
        self._systems.failed()
        return None
