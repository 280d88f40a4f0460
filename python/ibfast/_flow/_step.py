"""One implicit step of the flow, by Newton's method.

With the rows Z, the outputs P(w) of `_model` and their Jacobian J, a step of size h solves

    w = base + h J(w)' Z' q,

where the multipliers q are minus the loss's slopes in the margins Z P(w). Below, `gradient` is
Z' q, which is that of the weighted margins in the outputs, and B is I less h times the Hessian of
<Z' q, P(w)>.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ibfast._flow._model import Smooth
from ibfast._flow._system import System, Systems
from ibfast._problem.rows import OutputRows, Rows
from ibfast._util.checks import Floats

Norm = Callable[[Floats], float]  # of a move of the weights, in units of the step's tolerance


@dataclasses.dataclass(frozen=True)
class State:
    """The solution of a step."""

    weights: Floats
    predictor: Floats
    margins: Floats
    multipliers: Floats  # q
    dual: Floats  # q as the last linear solve left it, which may be negative
    gradient: Floats  # Z' dual, with the digits that cancel in that sum
    shift: float


class Guess(NamedTuple):
    """Where Newton's method starts. The predictor need not be that of the weights."""

    weights: Floats
    predictor: Floats
    multipliers: Floats
    gradient: Floats
    shift: float


class NewtonIterate(NamedTuple):
    size: float  # of the last move, in units of the step's tolerance
    error: float | None  # estimated from it, if Newton's method is known to converge quadratically
    consistent: bool  # whether the multipliers match the margins; until then, sizes mean little
    point: Callable[[], State]  # evaluated only for the last iterate


@dataclasses.dataclass
class Step(abc.ABC):
    """Subclasses make the iterates, with a direct or a Krylov solver. This decides when to stop."""

    model: Smooth
    systems: Systems
    most_iterations = 8  # beyond these, a shorter step is cheaper
    allowed_error = 0.05  # what Newton's method may leave, as a share of the step's tolerance

    @property
    def rows(self) -> Rows:
        return self.model.rows

    @abc.abstractmethod
    def iterates(
        self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm
    ) -> Iterator[NewtonIterate]:
        """They end if some direction grows faster than the step can follow.

        `gamma` is at least `h`, and bounds how far the inverse curvature can magnify it.
        """

    def solve(self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm) -> State | None:
        """None means that the step is too long."""
        previous = math.inf
        iterates = self.iterates(guess, base, h, gamma, norm)
        for count, (size, error, consistent, found) in enumerate(iterates, 1):
            if error is None:  # for linear convergence, with a safety factor of 2
                error = size * min(1, 2 * size / previous if 0 < previous < math.inf else 1)
            if consistent and error <= self.allowed_error:
                point = found()
                return point if np.isfinite(point.multipliers).all() else None
            diverges = not math.isfinite(size) or (consistent and size >= previous)
            if diverges or count == self.most_iterations:
                self.systems.failed()
                break
            previous = size
        return None

    def gain(self, weights: Floats, direction: Floats) -> float:
        """How fast the predictor moves along a direction, per unit of gradient along it.

        Where one mode has outgrown the rest, the gain along the predictor is far above that along
        the rows that still carry weight, which are nearly orthogonal to it.
        """
        scaled = direction / (np.abs(direction).max() or 1)
        vjp = self.model.vjp(weights, scaled)
        return float(vjp @ vjp) / max(float(scaled @ scaled), 1)


class Elimination:
    """The direct solver. With the `system`'s rows R, it finds the move dw and y from

        B dw = base - w + h J' (gradient + R' y),    y = targets - R J dw.

    It starts from y = 0. Each part of y is then added as a change, so that it also corrects the
    rounding errors of the move so far.
    """

    def __init__(
        self, step: Step, system: System, weights: Floats, base: Floats, gradient: Floats
    ) -> None:
        self._model, self._system = step.model, system
        self._weights, self.gradient = weights, self._centred(gradient)
        self.move = system.curvature.solve(base - weights + self._vjp(self.gradient))

    def solve(self, targets: Floats, at: Floats) -> Floats:
        """The y that the move so far still lacks, with J at the weights of the factorisation."""
        return self._system.solve(targets - self._system.rows @ self._model.jvp(at, self.move))

    def add(self, y: Floats, others: Floats | float = 0.0) -> None:
        """Add R' y to the gradient, with any from `others` rows, and move accordingly."""
        extra = self._centred(others + y @ self._system.rows)
        self.move = self.move + self._system.curvature.solve(self._vjp(extra))
        self.gradient = self.gradient + extra

    def _vjp(self, gradient: Floats) -> Floats:
        return self._model.vjp(self._weights, self._system.h * gradient)

    def _centred(self, gradient: Floats) -> Floats:
        """Over the classes, the gradient of leads sums to zero. This removes the rounding errors.

        Nothing resists those, and in a large column they outweigh the true value in a small one.
        """
        rows = getattr(self._model.rows, "whole", self._model.rows)
        if not isinstance(rows, OutputRows) or rows._labels is None:
            return gradient
        table = gradient.reshape(-1, rows.examples.shape[1])
        return np.asarray(table - table.mean(axis=0)).ravel()
