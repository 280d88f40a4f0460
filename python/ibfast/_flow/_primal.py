"""The implicit step for a coupled loss, whose margins stay moderate.

The multipliers then need not be unknowns. With the symbols of `_step`, the loss's quadratic model
is gradient(P + dP) = rest + A' (residuals - A dP), and the rows A make the `System`. One
factorisation usually serves all iterations.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from ibfast._flow._step import Elimination, Guess, NewtonIterate, Norm, State, Step
from ibfast._problem.coupled import Coupled
from ibfast._problem.losses import MarginLoss
from ibfast._util.checks import Floats

_MODEL_RANGE = 0.03  # a change of the margins over which the quadratic model is good to 0.1%


@dataclasses.dataclass
class Primal(Step):
    loss: Coupled | MarginLoss  # only the Krylov solver takes the second kind

    def at(self, weights: Floats, gradient: Floats | None = None, shift: float = 0.0) -> State:
        predictor, loss = self.model.outputs(weights), self.loss
        margins = self.rows.margins(predictor)
        if isinstance(loss, Coupled):
            slopes = loss.slopes(margins)
        else:
            slopes = np.exp(loss.log_slopes(margins))
        gradient = self.rows.combine(slopes) if gradient is None else gradient
        return State(weights, predictor, margins, slopes, slopes, gradient, shift)

    def iterates(
        self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm
    ) -> Iterator[NewtonIterate]:
        model, rows, loss = self.model, self.rows, self.loss
        assert isinstance(loss, Coupled)
        weights, gradient = guess.weights, guess.gradient
        predictor = model.outputs(weights)
        probes = rows[np.array([rows.norms.argmax()])][0], predictor
        gain = h * max(self.gain(weights, probe) for probe in probes)
        # On badly scaled data, a small error in the weights is a huge one in the margins. Then the
        # loss is modelled anew around the predictor that the last linear solve expected.
        lifted = self.systems.pivoted and not loss.quadratic
        centre, system = guess.predictor if lifted else predictor, None
        while True:
            if lifted or system is None:
                start, curvature = weights, self.model.curvature(weights, h * gradient)
                system = self.systems.factor(loss.root(centre, rows, gain), curvature, h)
                if not system.stable:
                    return
            rest, residuals = loss.gradient(centre, rows)
            inside = system.split(residuals)[0] if residuals is not None else 0
            if h < gamma and residuals is not None:
                # Under decay B is nearly singular, and would magnify a gradient that is incomplete.
                rest, inside = rest + inside @ system.rows, 0
            inside = inside + system.rows @ (centre - predictor)
            direct = Elimination(self, system, weights, base, rest)
            for _ in range(1 + self.systems.pivoted):  # the second is iterative refinement
                direct.add(y := direct.solve(inside, start))
                inside = inside - y
            expected = predictor + model.jvp(start, direct.move) if lifted else None
            weights, gradient = weights + direct.move, direct.gradient
            predictor = model.outputs(weights)
            modelled = not lifted or np.abs(rows.margins(predictor - centre)).max() < _MODEL_RANGE
            point = functools.partial(self.at, weights, gradient, guess.shift)
            yield NewtonIterate(norm(direct.move), None, modelled, point)
            centre = predictor if expected is None else expected
