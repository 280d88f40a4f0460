"""When a flow is getting nowhere. Only counts and progress decide, so that results repeat.

A long flow is no stall: plateaus can take many thousands of steps, and Newton's method may refuse
many of them. So refusals count only where the weights are frozen or rounding can be to blame.
"""

import numpy as np

from ibfast._problem.vectors import length
from ibfast._util.checks import Floats

_PATIENCE = 1000  # steps, in which some weight must change by
_NOWHERE = 0.02  # this share of its error scale
_WINDOW = 150  # attempts at a step that are judged together
_STRUGGLING = 0.3  # the share of them refused; on a smooth path it is about 0.1
_FROZEN = 1e-8  # a relative change of every weight that is only rounding
_HEADWAY = 0.3  # a relative change of all weights that excuses any struggle


class StallDetector:
    def __init__(self, weights: Floats) -> None:
        self.setbacks = 0  # windows of struggle since the last headway
        self._checkpoint = self._window_start = weights
        self._attempts = self._window_steps = 0

    def drifting(self, steps: int, weights: Floats, scales: Floats | float) -> bool:
        """Whether the last `_PATIENCE` steps went nowhere. Ask before each step."""
        if steps % _PATIENCE != _PATIENCE - 1:
            return False
        change, self._checkpoint = weights - self._checkpoint, weights
        return bool(np.abs(change / scales).max() < _NOWHERE)

    def setback(self, steps: int, weights: Floats, noisy: bool) -> bool:
        """Count an attempt, and say whether it ends a window of struggle.

        `noisy` says whether rounding errors are large enough to disturb a step.
        """
        self._attempts += 1
        if self._attempts < _WINDOW:
            return False
        refused = 1 - (steps - self._window_steps) / _WINDOW
        change = weights - self._window_start
        self._attempts, self._window_steps, self._window_start = 0, steps, weights
        if length(change) > _HEADWAY * length(weights):
            self.setbacks = 0
            return False
        frozen = (np.abs(change) <= _FROZEN * np.abs(weights)).all()
        found = refused >= _STRUGGLING and bool(noisy or frozen)
        self.setbacks += found
        return found
