"""Finite differences, for a user's own functions: to check their derivatives, or to find more."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.groups import Indices
from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats

# Relative to the point. It balances truncation against rounding, which leaves about ten digits.
_CENTRAL_STEP = 4e-6
# One step that agrees is enough. Short ones miss a nearby kink, and long ones serve float32.
_STEPS = (1e-5, 1e-7, 1e-3, 1e-2)
_TOLERANCE = 1e-3
_ROUNDING = 100 * np.finfo(float).eps
_SAMPLE = 32  # examples: enough to meet most branches of a function, and quick on any data


def central(function: Callable[[Floats], Floats], at: Floats, move: Floats) -> Floats:
    """The function's derivative along the move."""
    return quotient(function, at, move, _CENTRAL_STEP * (length(at) or 1) / (length(move) or 1))


def quotient(function: Callable[[Any], Any], at: Any, move: Any, step: Floats | float) -> Floats:
    """The same for a given step. Points in rows may have a column of steps, one each."""
    ahead, behind = function(at + step * move), function(at - step * move)
    with np.errstate(invalid="ignore", over="ignore"):  # beyond the function's domain
        return np.asarray((ahead - behind) / (2 * step))


class RoughError(Exception):
    """No step gives a derivative."""


class Extrapolated:
    """A function's derivatives at one point, by steps that shorten until they meet no kink.

    `rounding` is the relative error of its values.
    """

    _LONGEST, _SHORTEST = 1e-3, 1e-10  # steps, relative to the point
    _SETTLED = 1e-6  # the most by which two steps may differ; extrapolation then squares it
    _USABLE = 1e-3  # the same, below which a derivative that never settles is still worth having

    def __init__(self, function: Callable[[Floats], Floats], at: Floats, rounding: float) -> None:
        self._function, self._at = function, at
        with np.errstate(all="ignore"):
            self._noise = rounding * length(function(at)) / (length(at) or 1)
        self._step = self._LONGEST  # the last that served
        self._largest = 0.0  # among the derivatives so far, against which errors are judged

    def __call__(self, move: Floats) -> Floats:
        direction, step = unit(move), min(4 * self._step, self._LONGEST)
        best = math.inf, direction, step
        while step >= self._SHORTEST and best[0] > self._SETTLED:
            with np.errstate(all="ignore"):
                long, short = (self._difference(direction, h) for h in (step, step / 2))
                error = length(long - short) / (max(length(short), self._largest) or 1.0)
            if error < best[0]:
                best = error, (4 * short - long) / 3, step  # Richardson's extrapolation
            step /= 8
        error, derivative, self._step = best
        if error > self._USABLE:
            raise RoughError
        self._largest = max(self._largest, length(derivative))
        return length(move) * derivative

    def _difference(self, direction: Floats, step: float) -> Floats:
        found = quotient(self._function, self._at, direction, step * (length(self._at) or 1))
        return np.zeros_like(found) if 2 * step * length(found) <= self._noise else found


def sample_of(count: int) -> Indices:
    """The examples on which to check, spread over the data."""
    return np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.intp)


def disagreement(
    along: Callable[[float], Any], claimed: ArrayLike, *, typical: ArrayLike, size: ArrayLike
) -> NDArray[Any]:
    """The measured slope of each entry of `along` at 0 if it refutes the claimed one, else NaN.

    `typical` is the size of such a slope, and `size` that of the terms in the function.
    """
    refuted, first = np.True_, None
    for step in _STEPS:
        measured = quotient(along, 0.0, 1.0, step)
        first = measured if first is None else first
        allowed = _TOLERANCE * np.asarray(typical) + _ROUNDING * np.asarray(size) / step
        refuted = refuted & ~(np.abs(np.subtract(measured, claimed)) <= allowed)
        if not refuted.any():
            break
    return np.where(refuted, np.asarray(first), np.nan)
