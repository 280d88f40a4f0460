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
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ibfast._flow._system import Systems, centred
from ibfast._problem.losses import Loss
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm

_EPS = float(np.finfo(float).eps)
_MOST_ITERATIONS = 10  # beyond these, a shorter step is cheaper
_NEWTON_ERROR = 0.2  # what Newton's method may leave, as a share of the step's tolerance
_QUADRATIC = 10  # a generous constant in the law: next error = constant * error**2
_NEGLIGIBLE = 1e-22  # a row's pull, beside the largest, that is far below rounding and is dropped
_MULTIPLIER_ROUNDING = 1e-13  # relative, of the Wright omega function and what feeds it
_ROUNDING_ERRORS = 50  # of a margin, which Newton's method cannot be asked to remove
_CLEARANCE = 4  # rounding errors by which a long row stays clear, so as not to set the least margin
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
    dual: Floats  # q as the last linear solve left it, which may be negative
    pull: Floats  # Z' dual, with the digits that cancel in that sum
    shift: float


class Guess(NamedTuple):
    """Where Newton's method starts. The predictor need not be that of the weights."""

    weights: Floats
    predictor: Floats
    multipliers: Floats
    pull: Floats
    shift: float


class _Linearised(NamedTuple):
    """Equation (2) to first order: d log q = d shift - decay * d margins - residual."""

    decay: Floats
    residual: Floats  # decay * (curved - moved)
    moved: Floats  # each margin's answer to its multiplier's projection
    curved: Floats  # the margins less those that the linear solve expected


def remaining_error(move: float, previous: float) -> float:
    """After an iteration that converges linearly, given the sizes of its last two moves."""
    return move * min(1, 2 * move / previous if 0 < previous < math.inf else 1)


def gain_along(form: LinearForm, weights: Floats, direction: Floats) -> float:
    """How fast the predictor moves along a direction, per unit of pull along it.

    Where one mode has outgrown the rest, the gain along the predictor is far above that along the
    rows that still carry weight, which are nearly orthogonal to it.
    """
    scaled = direction / (np.abs(direction).max() or 1)
    image = form.map.pull_back(weights, scaled)
    return float(image @ image) / max(float(scaled @ scaled), 1)


def column_sizes(rows: Rows) -> Floats:
    """The largest magnitude in the rows, for each coordinate of the predictor."""
    sizes = np.maximum(rows.examples.max(axis=0), -rows.examples.min(axis=0))
    return np.tile(sizes, rows.size // len(sizes))


class Implicit:
    """`tol` is the relative error allowed. While `normalized`, the shift keeps q's sum at 1."""

    def __init__(
        self, form: LinearForm, rows: Rows, loss: Loss, tol: float, systems: Systems
    ) -> None:
        self.form, self.rows, self.loss, self.tol = form, rows, loss, tol
        self.normalized = True
        self.systems = systems
        self._squares = rows.norms**2

    @functools.cached_property
    def _columns(self) -> Floats:
        return column_sizes(self.rows)

    def margin_rounding(self, predictor: Floats) -> Floats:
        """About one rounding error of each margin."""
        sizes = np.abs(predictor)
        return np.asarray(_EPS * np.minimum(self.rows.norms * sizes.sum(), self._columns @ sizes))

    def solve(self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm) -> Point | None:
        """None means that the step is too long.

        `gamma` is at least `h`, and bounds how far the inverse curvature can magnify it.
        """
        heaviest = int(np.argmax(guess.multipliers * self.rows.norms))
        gain = gain_along(self.form, guess.weights, self.rows[np.array([heaviest])][0])
        # About how far each margin moves per unit of its own multiplier, and at most how far.
        gains = h * gain * self._squares
        rounding = self.margin_rounding(guess.predictor)
        point, linearised = self._project(guess, gains, None, rounding)
        most_gain = max(gain, gain_along(self.form, guess.weights, point.predictor))
        most_gains = gamma * most_gain * self._squares
        previous = math.inf
        for _ in range(_MOST_ITERATIONS):
            found = self._newton(point, linearised, base, h, gains, most_gains)
            if found is None:
                return None
            size = norm(found[0].weights - point.weights)
            point, linearised = self._project(*found, rounding)
            if not (math.isfinite(size) and np.isfinite(linearised.residual).all()):
                break
            if self.form.exact_curvature:
                error = size * min(1, _QUADRATIC * size * self.tol * gamma / h)
            else:
                error = remaining_error(size, previous)
            consistent = self._consistent(point, linearised, found[1], rounding)
            if consistent and error <= _NEWTON_ERROR:
                return point
            if consistent and size > previous:
                break
            previous = size
        self.systems.failed()
        return None

    def _project(
        self, guess: Guess, gains: Floats, expected: Floats | None, rounding: Floats
    ) -> tuple[Point, _Linearised]:
        """Solve (2) for each row as if it alone moved its margin, by its gain times its change.

        So a row can enter or leave in one iteration. It starts from the `expected` margins, given.
        """
        predictor = self.form.map.predict(guess.weights)
        margins = self.rows.margins(predictor)
        start = margins if expected is None else expected
        curved, start = margins - start, start - _CLEARANCE * rounding
        floored = np.maximum(gains, _LEAST_GAIN)
        q, reached = self.loss.settle(guess.shift, floored, guess.multipliers, start)
        pulls = q * self.rows.norms
        q[pulls < _NEGLIGIBLE * pulls.max()] = 0
        # The two forms are equal, and each keeps the digits that the other loses.
        moved = np.where(floored * q > 1, reached - start, floored * (q - guess.multipliers))
        decay = self.loss.decay(reached)
        point = Point(
            guess.weights, predictor, margins, q, guess.multipliers, guess.pull, guess.shift
        )
        return point, _Linearised(decay, decay * (curved - moved), moved, curved)

    def _consistent(
        self, point: Point, linearised: _Linearised, gains: Floats, rounding: Floats
    ) -> bool:
        """Whether (2) held already before the projection, to the tolerance or to rounding."""
        q, floored = point.multipliers, np.maximum(gains, _LEAST_GAIN)
        moved = np.abs(linearised.moved) - _MULTIPLIER_ROUNDING * np.minimum(floored * q, 1)
        error = np.maximum(moved, 0) @ (gains / floored) * q.sum() + q @ np.abs(linearised.curved)
        allowed = _NEWTON_ERROR * self.tol * (q @ np.abs(point.margins))
        return bool(error <= allowed + _ROUNDING_ERRORS * (q @ rounding))

    def _newton(
        self,
        point: Point,
        linearised: _Linearised,
        base: Floats,
        h: float,
        gains: Floats,
        most_gains: Floats,
    ) -> tuple[Guess, Floats, Floats | None] | None:
        """The next iterate, as `_project` takes it.

        With B = I - h * the Hessian of <pull, P> and D = diag(q * decay), it solves

            B dw - h J' Z' dq = base - w + h J' Z' q
            dq + D Z J dw = q * (d shift - residual)

        Eliminating dw leaves a `System` on the stiff rows, with A = sqrt(D) Z and dq = sqrt(D) u.
        """
        map, rows, weights, q = self.form.map, self.rows, point.weights, point.multipliers
        curvature = self.form.curvature(weights, h * point.pull)
        stiff = np.flatnonzero(q * most_gains * np.count_nonzero(q) > _STIFF)
        if not len(stiff):
            stiff = np.array([np.argmax(q * most_gains)])
        least_decay = _LEAST_DECAY / (1 + q[stiff] * most_gains[stiff])
        roots = np.sqrt(q[stiff] * np.maximum(linearised.decay[stiff], least_decay)) + _LEAST_ROOT
        system = self.systems.factor(roots[:, None] * rows[stiff], curvature, h)
        if not system.stable:
            return None

        def move_under(pull: Floats) -> Floats:
            return curvature.solve(map.pull_back(weights, h * pull))

        # First as if the stiff rows kept their multipliers. Their answer is then added as a change,
        # so that it also corrects the rounding errors of this move.
        change = -q * linearised.residual
        inside, outside = system.split(change[stiff] / roots)
        change[stiff] = 0
        pull = centred(rows, rows.combine(q + change))
        move = curvature.solve(base - weights + map.pull_back(weights, h * pull))
        y = system.solve(inside - system.rows @ map.push_forward(weights, move))
        change[stiff] = roots * (outside + system.expand(y))
        shift_change, extra = 0.0, np.zeros_like(pull)
        if self.normalized:
            inside_per_shift, outside_per_shift = system.split(q[stiff] / roots)
            y_per_shift = system.solve(inside_per_shift)
            per_shift = q.copy()
            per_shift[stiff] = roots * (outside_per_shift + system.expand(y_per_shift))
            shift_change = float((1 - (q + change).sum()) / per_shift.sum())
            change += shift_change * per_shift
            inside = inside + shift_change * inside_per_shift
            y = y + shift_change * y_per_shift
            per_shift[stiff] = 0
            extra = shift_change * rows.combine(per_shift)
        extra = centred(rows, extra + y @ system.rows)
        move, pull = move + move_under(extra), pull + extra
        expected = None
        if self.systems.graded:
            # Iterative refinement: those two moves may have cancelled in all but a few digits.
            y = system.solve(inside - y - system.rows @ map.push_forward(weights, move))
            change[stiff] += roots * system.expand(y)
            extra = centred(rows, y @ system.rows)
            move, pull = move + move_under(extra), pull + extra
            expected = point.margins + rows.margins(map.push_forward(weights, move))
            gains = gains.copy()
            gains[stiff] = np.minimum(system.feedback() / roots**2, most_gains[stiff])
        shift = point.shift + shift_change
        return Guess(weights + move, point.predictor, q + change, pull, shift), gains, expected
