"""Settings that may be a number, or a function of the step number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ibfast._util.checks import Floats, nonnegative, positive

Schedule = float | Callable[[int], float]

STRETCH = 1024  # steps of a schedule that are computed ahead


class Vectorized:
    """A schedule of ours, which also takes an array of steps."""


def checked_schedule(name: str, value: Schedule) -> Schedule:
    return value if callable(value) else positive(name, value)


def value_at(name: str, schedule: Schedule, step: int) -> float:
    if not callable(schedule):
        return nonnegative(name, schedule)
    value: Any = schedule(step)
    if type(value) is float and 0 <= value < math.inf:
        return value
    name = f"{name}({step})"
    if np.ma.is_masked(value):
        raise ValueError(f"{name} holds a masked value; expected a number")
    # An array of NumPy, JAX or PyTorch, with one entry.
    single = hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1
    return nonnegative(name, value.item() if single else value)


def scheduled(name: str, schedule: Schedule, first: int, end: int) -> Floats:
    """The values at steps `first` to `end`, or a single one that holds for all."""
    if not callable(schedule):
        return np.array([schedule], np.float64)
    if isinstance(schedule, Vectorized):
        return np.asarray(schedule(np.arange(first, end)), np.float64)
    return np.array([value_at(name, schedule, step) for step in range(first, end)], np.float64)
