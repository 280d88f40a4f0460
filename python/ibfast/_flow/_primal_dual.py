"""The implicit step for a loss that sums one falling function of each margin.

With the symbols of `_step`, it solves

    w = base + h J(w)' Z' q                                                              (1)
    log q = shift + log slope(Z P(w))                                                    (2)
    sum(q) = 1, or else the shift is given                                               (3)

At a margin of 1e9, a change in w far below any tolerance changes the multipliers q by orders of
magnitude. So they are unknowns of their own, as in a primal-dual method, and Newton's method works
in the space of the few rows that carry weight.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ibfast._flow._step import Elimination, Guess, NewtonIterate, Norm, State, Step
from ibfast._flow._system import ScaledRows
from ibfast._problem.losses import MarginLoss
from ibfast._util.checks import Floats

_EPS = float(np.finfo(float).eps)
_QUADRATIC = 10  # a generous constant in the law: next error = constant * error**2
NEGLIGIBLE = 1e-22  # a row's term in the gradient, beside the largest, that is dropped
_MULTIPLIER_ROUNDING = 1e-13  # relative, of the Wright omega function and what feeds it
_ROUNDING_ERRORS = 50  # of a margin, which Newton's method cannot be asked to remove
_CLEARANCE = 4  # rounding errors added to each margin, so that noise never sets the least one
_LEAST_GAIN = 1e-6  # keeps the logarithm of a row's gain finite, and is too small to matter
_LEAST_DECAY = 1e-6  # where the logistic loss is straight, a row must still follow the shift
_STIFF = 0.01  # rows whose feedback on their own margins sums to less are treated explicitly
_LEAST_ROOT = 1e-150  # keeps a division by the root of a multiplier finite, and its square too


class _Linearised(NamedTuple):
    """Equation (2) to first order: d log q = d shift - decay * d margins - residual."""

    decay: Floats
    residual: Floats  # decay * (curved - moved)
    moved: Floats  # the change of each margin that `_project` assumed
    curved: Floats  # the margins less those that the linear solve expected


@dataclasses.dataclass
class PrimalDual(Step):
    """`tol` is the relative error allowed. While `normalized`, the shift keeps q's sum at 1.

    The last rows may have `held` shifts of their own. They then count in neither.
    """

    loss: MarginLoss
    tol: float
    normalized: bool = True
    held: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    most_iterations, allowed_error = 10, 0.2

    @property
    def growing(self) -> slice:
        return slice(len(self.rows) - len(self.held))

    def margin_rounding(self, predictor: Floats) -> Floats:
        """About one rounding error of each margin."""
        sizes, columns = np.abs(predictor), self.model.columns
        return np.asarray(_EPS * np.minimum(self.rows.norms * sizes.sum(), columns @ sizes))

    def iterates(
        self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm
    ) -> Iterator[NewtonIterate]:
        heaviest = int(np.argmax((guess.multipliers * self.rows.norms)[self.growing]))
        gain = self.gain(guess.weights, self.rows[np.array([heaviest])][0])
        # About how far each margin moves per unit of its own multiplier, and at most how far.
        squares = self.rows.norms**2
        gains = h * gain * squares
        rounding = self.margin_rounding(guess.predictor)
        point, linearised = self._project(guess, gains, None, rounding)
        most_gain = max(gain, self.gain(guess.weights, point.predictor))
        most_gains = gamma * most_gain * squares
        while found := self._newton(point, linearised, base, h, gains, most_gains):
            size = norm(found[0].weights - point.weights)
            point, linearised = self._project(*found, rounding)
            size = size if np.isfinite(linearised.residual).all() else math.nan
            error = size * min(1, _QUADRATIC * size * self.tol * gamma / h)
            consistent = self._consistent(point, linearised, found[1], rounding)
            exact = self.model.exact_curvature
            yield NewtonIterate(size, error if exact else None, consistent, lambda: point)  # noqa: B023

    def _project(
        self, guess: Guess, gains: Floats, expected: Floats | None, rounding: Floats
    ) -> tuple[State, _Linearised]:
        """Solve (2) for each row on its own, with its margin linear in its multiplier.

        So a row can become active or idle in one iteration. `gains` are the slopes of those lines,
        which start at the `expected` margins if the last linear solve gave any.
        """
        predictor = self.model.outputs(guess.weights)
        margins = self.rows.margins(predictor)
        start = margins if expected is None else expected
        curved, start = margins - start, start - _CLEARANCE * rounding
        floored = np.maximum(gains, _LEAST_GAIN)
        shift: Any = guess.shift
        if len(self.held):
            shift = np.append(np.full(self.growing.stop, shift), self.held)
        q, reached = self.loss.settle(shift, floored, guess.multipliers, start)
        terms = q * self.rows.norms
        q[terms < NEGLIGIBLE * terms.max()] = 0
        # Equal in exact arithmetic. The first is accurate for stiff rows, the second for the rest.
        moved = np.where(floored * q > 1, reached - start, floored * (q - guess.multipliers))
        decay = self.loss.decay(reached)
        point = State(
            guess.weights, predictor, margins, q, guess.multipliers, guess.gradient, guess.shift
        )
        return point, _Linearised(decay, decay * (curved - moved), moved, curved)

    def _consistent(
        self, point: State, linearised: _Linearised, gains: Floats, rounding: Floats
    ) -> bool:
        """Whether (2) held already before the projection, to the tolerance or to rounding."""
        q, floored = point.multipliers, np.maximum(gains, _LEAST_GAIN)
        moved = np.abs(linearised.moved) - _MULTIPLIER_ROUNDING * np.minimum(floored * q, 1)
        error = np.maximum(moved, 0) @ (gains / floored) * q.sum() + q @ np.abs(linearised.curved)
        allowed = self.allowed_error * self.tol * (q @ np.abs(point.margins))
        return bool(error <= allowed + _ROUNDING_ERRORS * (q @ rounding))

    def _newton(
        self,
        point: State,
        linearised: _Linearised,
        base: Floats,
        h: float,
        gains: Floats,
        most_gains: Floats,
    ) -> tuple[Guess, Floats, Floats | None] | None:
        """The next iterate, as `_project` takes it.

        With D = diag(q * decay), it solves

            B dw - h J' Z' dq = base - w + h J' Z' q
            dq + D Z J dw = q * (d shift - residual)

        Eliminating dw leaves a `System` on the stiff rows, with A = sqrt(D) Z and dq = sqrt(D) u.
        """
        model, rows, weights, q = self.model, self.rows, point.weights, point.multipliers
        curvature = self.model.curvature(weights, h * point.gradient)
        stiff = np.flatnonzero(q * most_gains * np.count_nonzero(q) > _STIFF)
        if not len(stiff):
            stiff = np.array([np.argmax(q * most_gains)])
        least_decay = _LEAST_DECAY / (1 + q[stiff] * most_gains[stiff])
        roots = np.sqrt(q[stiff] * np.maximum(linearised.decay[stiff], least_decay)) + _LEAST_ROOT
        system = self.systems.factor(ScaledRows(rows, stiff, roots), curvature, h)
        if not system.stable:
            return None
        # Start as if the stiff rows kept their multipliers. The others change explicitly.
        change = -q * linearised.residual
        inside, outside = system.split(change[stiff] / roots)
        change[stiff] = 0
        direct = Elimination(self, system, weights, base, rows.combine(q + change))
        y = direct.solve(inside, weights)
        change[stiff] = roots * (outside + system.expand(y))
        shift_change, extra = 0.0, np.zeros(rows.size)
        if self.normalized:
            per_shift, own = np.zeros_like(q), self.growing
            per_shift[own] = q[own]
            inside_per_shift, outside_per_shift = system.split(per_shift[stiff] / roots)
            y_per_shift = system.solve(inside_per_shift)
            per_shift[stiff] = roots * (outside_per_shift + system.expand(y_per_shift))
            shift_change = float((1 - (q + change)[own].sum()) / per_shift[own].sum())
            change += shift_change * per_shift
            inside = inside + shift_change * inside_per_shift
            y = y + shift_change * y_per_shift
            per_shift[stiff] = 0
            extra = shift_change * rows.combine(per_shift)
        direct.add(y, extra)
        expected = None
        if self.systems.pivoted:
            # Iterative refinement: those two moves may have cancelled in all but a few digits.
            direct.add(y := direct.solve(inside - y, weights))
            change[stiff] += roots * system.expand(y)
            expected = point.margins + rows.margins(model.jvp(weights, direct.move))
            gains = gains.copy()
            gains[stiff] = np.minimum(system.feedback() / roots**2, most_gains[stiff])
        moved, shift = weights + direct.move, point.shift + shift_change
        return Guess(moved, point.predictor, q + change, direct.gradient, shift), gains, expected
