"""Checks a user's derivatives against central differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.groups import Indices

# One step that agrees is enough. Short ones miss a nearby kink, and long ones serve float32.
_STEPS = (1e-5, 1e-7, 1e-3, 1e-2)
_TOLERANCE = 1e-3
_ROUNDING = 100 * np.finfo(float).eps
_SAMPLE = 32  # examples: enough to meet most branches of a function, and quick on any data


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
        measured = (along(step) - along(-step)) / (2 * step)
        first = measured if first is None else first
        allowed = _TOLERANCE * np.asarray(typical) + _ROUNDING * np.asarray(size) / step
        refuted = refuted & ~(np.abs(measured - claimed) <= allowed)
        if not refuted.any():
            break
    return np.where(refuted, np.asarray(first), np.nan)
