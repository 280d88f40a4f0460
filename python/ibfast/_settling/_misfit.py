"""The residual of given weights, as a function of the multipliers and the slopes at kinks.

It is minimised by products with the Jacobian alone. A slope multiplies the gradient that passes
through its unit, so this is a least-squares problem only for one layer of kinks at a time. Any
multipliers and slopes bound the least residual from above, so nothing rests on the search.
"""

import math

import numpy as np

from ibfast._native import core
from ibfast._problem.groups import Indices
from ibfast._problem.vectors import length
from ibfast._settling._goal import Goal
from ibfast._util.checks import Floats

# A value counts as on a kink or tie within this share of the largest in its layer. Descent hovers
# about that close, and on raw data few units come so close by chance.
_NEAR_KINK = 1e-4
# The search first takes only the margins and kinks that are this near, since the others would slow
# it. It widens a hundredfold until the reach is far above the residual, and in the end takes all.
_REACHES, _FAR_ABOVE = (1e-5, 1e-3, 1e-1, math.inf), 30
_UNDECIDED = 1e-6  # the nearness to a kink at which a slope starts midway
# Each pass scales its variables anew and takes twice the steps, while the residual falls to this
# share. One that is short may just not have got going.
_FIRST_STEPS, _SHORT, _LONGEST, _HEADWAY = 20, 100, 10_000, 0.9
_MEMORY = 30  # of L-BFGS
_PROBES = 8  # random moves, from which the lengths of the Jacobian's rows are estimated
_EXACT = 1e-13  # a residual that is only rounding


class Misfit:
    """Without decay, the weights must have a smallest margin of 1."""

    def __init__(self, goal: Goal, weights: Floats) -> None:
        self._goal, self._weights, self._kinks = goal, weights, goal.kinks
        self._target = goal.penalty_gradient(weights)
        self._size = length(self._target) or 1.0
        # What a unit of slack adds to the residual.
        self._price = (1 if goal.decay else goal.form.degree or 1) / (length(weights) or 1.0)
        self._fixed = goal.descent_slopes(weights) if goal.decay else None
        self._slacks = np.zeros(0) if goal.decay else np.maximum(goal.margins(weights) - 1, 0)
        self._inputs = goal.kinks.inputs.copy() if goal.kinks else np.zeros(0)

    def at(self, multipliers: Floats, slopes: Floats) -> float:
        """The residual, with a slope for every kink however far."""
        if self._kinks:
            self._kinks.slopes[:] = slopes
        missing = self._missing(multipliers)
        slack = multipliers @ self._slacks
        if self._kinks:
            gaps = np.maximum(self._inputs, 0) - slopes * self._inputs
            slack += np.abs(self._kinks.upstream) @ gaps
        return math.hypot(length(missing), self._price * slack) / self._size

    def least(self) -> tuple[float, Floats]:
        """The least residual that the search finds, and its multipliers. It also sets `slopes`."""
        kinks, distances = self._kinks, np.abs(self._inputs)
        for block in kinks.blocks(distances) if kinks else ():
            block /= block.max() or 1
        multipliers = np.zeros(len(self._slacks))
        slopes = np.where(distances <= _UNDECIDED, 0.5, 1.0 * (self._inputs > 0))
        least, best, self.slopes = self.at(multipliers, slopes), multipliers.copy(), slopes.copy()
        lengths, searched = self._row_lengths(), 0
        for reach in _REACHES:
            rows = np.flatnonzero(self._slacks <= reach)
            near = np.flatnonzero(distances <= min(reach, _NEAR_KINK))
            if searched == (searched := len(rows) + len(near)):
                continue
            steps, before = _FIRST_STEPS, math.inf
            while least > _EXACT and steps < 2 * _LONGEST:
                # Slopes have no scale until the multipliers send a gradient through them.
                started = multipliers.any() or self._goal.decay
                self._improve(
                    multipliers, slopes, rows, near if started else near[:0], lengths, steps
                )
                if (residual := self.at(multipliers, slopes)) < least:
                    least, best, self.slopes = residual, multipliers.copy(), slopes.copy()
                if steps > _SHORT and not residual < _HEADWAY * before:
                    break
                steps, before = 2 * steps, residual
            if _FAR_ABOVE * least <= reach:
                break
        return least, best if self._fixed is None else self._fixed

    def _missing(self, multipliers: Floats) -> Floats:
        goal = self._goal
        slopes = goal.leads.slopes(multipliers) if self._fixed is None else self._fixed
        return goal.apply(goal.model, self._weights, slopes) - self._target

    def _along(self, move: Floats) -> Floats:
        """The margins' derivatives. Those of the kinks' inputs go to their table."""
        goal, weights = self._goal, self._weights
        if self._kinks:
            changes = goal.apply(self._kinks.tangent, np.concatenate([weights, move]))
        else:
            changes = goal.derivatives.jvp(weights, move)
        return self._slacks if goal.decay else goal.leads.of(changes).ravel()

    def _row_lengths(self) -> tuple[Floats, Floats]:
        """Of the gradients of the margins, and of the kinks' inputs."""
        random, squares = np.random.default_rng(0), np.zeros(len(self._slacks) + len(self._inputs))
        for _ in range(_PROBES):
            margins = self._along(random.standard_normal(len(self._weights)))
            squares += (np.append(margins, self._kinks.changes) if self._kinks else margins) ** 2
        of_margins, of_kinks = np.split(np.sqrt(squares / _PROBES), [len(self._slacks)])
        return np.hypot(of_margins, self._price * self._slacks), of_kinks

    def _improve(
        self,
        multipliers: Floats,
        slopes: Floats,
        rows: Indices,
        near: Indices,
        lengths: tuple[Floats, Floats],
        steps: int,
    ) -> None:
        """Move those entries in place. Each is scaled to change the residual at the same rate."""
        kinks, size, price, count = self._kinks, self._size, self._price, len(rows)
        scales = lengths[0][rows] / size
        if kinks and len(near):
            # An example of multiplier 0 sends no gradient by which its slopes could be chosen.
            multipliers[rows] = np.maximum(multipliers[rows], _EXACT / scales)
            self.at(multipliers, slopes)
            effects = np.abs(kinks.upstream[near]) * lengths[1][near] / size
            near = near[effects > 0]
            scales = np.append(scales, effects[effects > 0])
        if not len(scales):
            return
        if kinks:
            kinks.slopes[:] = slopes
        inputs, slacks = self._inputs[near], self._slacks[rows]
        tops = np.maximum(inputs, 0)

        def evaluate(point: Floats) -> tuple[float, Floats]:
            point /= scales
            multipliers[rows] = point[:count]
            slack = point[:count] @ slacks
            if kinks:
                kinks.slopes[near] = point[count:]
            missing = self._missing(multipliers) / size
            if kinks:
                upstream, gaps = kinks.upstream[near], tops - point[count:] * inputs
                slack += np.abs(upstream) @ gaps
            error = slack * price / size
            if kinks:
                kinks.offsets[near] = error * price * np.copysign(gaps, upstream)
            gradient = self._along(missing)[rows] + error * price * slacks
            if kinks:
                of_slopes = (
                    upstream * kinks.changes[near] - error * price * np.abs(upstream) * inputs
                )
                gradient = np.concatenate([gradient, of_slopes])
            return float(missing @ missing + error**2) / 2, gradient / (size * scales)

        upper = np.append(np.full(count, math.inf), scales[count:])
        minimiser = core.Minimiser(core.Function(len(scales), evaluate), _MEMORY)
        minimiser.start(np.append(multipliers[rows], slopes[near]) * scales, upper)
        minimiser.run(0.0, steps, math.inf)
        multipliers[rows], slopes[near] = np.split(minimiser.point / scales, [count])
        multipliers[rows] *= minimiser.point[:count] > 2 * _EXACT
        if kinks:
            kinks.offsets[near] = 0
