"""The interior-point driver: one step rule and one stall test, for every barrier.

A barrier is a family of smooth convex functions. As its level falls to zero, their minimisers, the
centres, tend to the solution, and the level is about the relative duality gap. Newton's method
finds a centre roughly, and the same factorisation then gives the path's tangent towards the next.
"""

import abc
import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ibfast._util.checks import Floats

_FADE = 0.05  # of the level, from one centre to the next
_CENTRED = 0.8  # the squared Newton decrement, below which a step's multipliers are feasible
# The most steps towards one centre, where a few are usual. With thousands of cones, Newton's method
# may crawl along one's boundary, and needs about a step for every few of them.
_MOST_STEPS = 200
# A step ends once the slope along it has come within these shares of its starting size. Going
# further uphill would end too near the barrier.
_DOWNHILL, _UPHILL = 0.5, 0.3
_MOST_TRIALS, _MOST_HALVINGS = 60, 10


class BarrierPoint(abc.ABC):
    """A barrier at one point and level, in units in which its logarithms have weight 1."""

    gradient: Floats

    @abc.abstractmethod
    def newton(self) -> Floats:
        """Factor the Hessian, and return the Newton step."""

    @abc.abstractmethod
    def tangent(self) -> Floats:
        """After `newton`, the centre's derivative in the log of the level."""


P = TypeVar("P", bound=BarrierPoint)
Barrier = Callable[[Floats, float], P | None]  # None outside its domain


def centres(
    barrier: Barrier[P], position: Floats, level: float, lowest: float, cones: int = 0
) -> Iterator[tuple[float, P]]:
    """Yield each level with a point near its centre, until the lowest level or a stall."""
    point, steps = barrier(position, level), 0
    while point is not None and steps < max(_MOST_STEPS, cones // 4):
        move, steps = point.newton(), steps + 1
        slope = float(point.gradient @ move)
        if not math.isfinite(slope):
            return
        if abs(slope) < _CENTRED:
            yield level, point
            if level * _FADE < lowest:
                return
            move, steps = move - (1 - _FADE) * point.tangent(), 0
            if (point := barrier(position, level * _FADE)) is None:
                position, level, point = _advance(barrier, position, level, move)
                continue
            level *= _FADE
            if not (slope := float(point.gradient @ move)) < 0:
                continue
        step, point = _search(barrier, position, level, move, slope)
        position = position + step * move


def _advance(
    barrier: Barrier[P], position: Floats, level: float, move: Floats
) -> tuple[Floats, float, P | None]:
    """Where the domain shrinks with the level, both must move together."""
    for share in 0.7 ** np.arange(_MOST_HALVINGS):
        ahead, lower = position + share * move, level * (1 - share * (1 - _FADE))
        if (point := barrier(ahead, lower)) is not None:
            break
    return ahead, lower, point


def _search(
    barrier: Barrier[P], position: Floats, level: float, move: Floats, start: float
) -> tuple[float, P | None]:
    """Bracket on the slope, which rounding disturbs far less than the value."""
    low, high, step, best = 0.0, math.inf, 1.0, None
    for _ in range(_MOST_TRIALS if start < 0 else 0):
        point = barrier(position + step * move, level)
        slope = math.inf if point is None else float(point.gradient @ move)
        if _DOWNHILL * start <= slope <= -_UPHILL * start:
            return step, point
        if slope < 0:
            low, best = step, point
        else:
            high = step
        if low > 0.7 * high:
            break
        step = (low + high) / 2 if high < np.inf else 2 * step
    return low, best
