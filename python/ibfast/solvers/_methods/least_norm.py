"""The Newton system for the least norm on a plane, some of whose coordinates are slacks.

The constraints are ``axes @ u = bounds @ v`` with v > 0. The last entry of v multiplies the
right-hand side, so that u may keep a norm near 1; the others are slacks. With g = x @ axes and
c = x @ bounds + shift, the dual barrier is

    sum(psi(moduli of g)) - weight * sum(log(c[:-1])) - log(c[-1]),

with psi from `smoothing`. Its gradient is ``axes @ u - bounds @ v``, where u is the gradient of the
first term and v is each logarithm's weight over c. So a Newton step also gives a primal point.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ibfast._problem.dense import TAKE_FEWER, NormalEquations
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._geometry import Geometry, SmoothedDual
from ibfast.solvers._methods import central_path

# The shift is this times the weight. It bounds v by the inverse, where a huge column could raise
# slacks at no cost, and it puts the origin inside the domain.
_SHIFT = 1e-3
# The norm's barrier weighs at least this many times all the slacks' together. Otherwise many rows
# press the iterates against its curved boundary, along which Newton's method crawls.
_BALANCE = 2
_LOWEST = 1e-14  # level, at which the distances to the barrier are a few rounding errors
_REFINEMENTS = 3
_COPIES = 12  # of the equations and their Gram matrix, in memory at once


@dataclasses.dataclass
class NormCentre(central_path.BarrierPoint):
    axes: Floats
    bounds: Floats
    weight: float
    position: Floats  # x
    pull: Floats  # g
    prices: Floats  # c
    smoothed: SmoothedDual

    def __post_init__(self) -> None:
        self._amounts = self.weight / self.prices  # v
        self._amounts[-1] = 1 / self.prices[-1]
        self.gradient = self._excess(self.smoothed.gradient, self._amounts) / self.weight

    def newton(self) -> Floats:
        parts = [self.smoothed.root(self.axes), self.bounds * np.sqrt(self._amounts / self.prices)]
        self._hessian = NormalEquations(parts)
        return -self._hessian.solve(self.gradient * self.weight)

    def tangent(self) -> Floats:
        drift = self._amounts * (1 - _SHIFT * self.weight / self.prices)
        drift[-1] -= self._amounts[-1]  # the last logarithm keeps its weight
        return -self._hessian.solve(self._excess(self.smoothed.drift, drift))

    def primal(self) -> tuple[Floats, Floats, Floats]:
        """u and v after the Newton step, and that step's change of g."""
        predictor, amounts, change = self.smoothed.gradient, self._amounts, np.zeros_like(self.pull)
        for _ in range(_REFINEMENTS):
            move = -self._hessian.solve(self._excess(predictor, amounts))
            predictor = predictor + self.smoothed.times(move @ self.axes)
            amounts = amounts - self._amounts / self.prices * (move @ self.bounds)
            change += move @ self.axes
        return predictor, amounts, change

    def _excess(self, predictor: Floats, amounts: Floats) -> Floats:
        return self.axes @ predictor - self.bounds @ amounts


def require_room(count: int, size: int) -> None:
    """Refuse a plane of so many equations and coordinates if its Newton systems cannot fit."""
    require_memory("the interior-point method", _COPIES * count * (count + size), TAKE_FEWER)


def centres(
    norm: Geometry, axes: Floats, bounds: Floats, start: Floats
) -> Iterator[tuple[float, NormCentre]]:
    """Follow the path from a multiple of `start`, at which no bound is negative."""
    slacks = bounds.shape[1] - 1
    boost = max(1, _BALANCE * slacks / norm.parts)
    count = boost * norm.parts + slacks

    def barrier(position: Floats, level: float) -> NormCentre | None:
        weight = level / count
        pull, prices = position @ axes, position @ bounds + _SHIFT * weight
        smoothed = norm.smoothed(pull, boost * weight) if prices.min() > 0 else None
        if smoothed is None:
            return None
        return NormCentre(axes, bounds, weight, position, pull, prices, smoothed)

    position = start * (0.5 / (norm.dual_norm(start @ axes) or np.inf))
    inside = barrier(position, 1.0) is not None
    position = position if inside else np.zeros_like(start)
    return central_path.centres(barrier, position, 1.0, _LOWEST, norm.parts)
