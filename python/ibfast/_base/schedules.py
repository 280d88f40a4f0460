"""Settings that may be a number, or a function of the step number."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ibfast._base.checks import Floats, finite, positive

Schedule = float | Callable[[int], float]


def checked_schedule(name: str, value: Schedule) -> Schedule:
    return value if callable(value) else positive(name, value)


def scheduled(name: str, schedule: Schedule, first: int, end: int) -> Floats:
    """The values at steps `first` to `end`, or a single one that holds for all."""
    if not callable(schedule):
        return np.array([schedule], np.float64)
    values = [schedule(step) for step in range(first, end)]
    for step, value in enumerate(values, first):
        if not (type(value) is float and 0 <= value < math.inf):
            number = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
            values[step - first] = finite(f"{name}({step})", number)
            if number < 0:
                raise ValueError(f"{name}({step}) is {number}; expected at least 0")
    return np.array(values, np.float64)


def stretches(first: int, end: int, *schedules: Schedule) -> Iterator[tuple[int, int]]:
    """Split a range of steps so that little of any schedule is computed ahead."""
    size = 1024 if any(map(callable, schedules)) else max(end - first, 1)
    return ((start, min(start + size, end)) for start in range(first, end, size))
