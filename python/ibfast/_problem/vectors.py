"""Lengths and directions of arrays whose squares may overflow or underflow."""

import math

import numpy as np

from ibfast._util.checks import Floats


def length(values: Floats) -> float:
    """The Euclidean norm of all entries."""
    largest = float(np.abs(values).max(initial=0))
    return largest * float(np.sqrt(np.square(values / largest).sum())) if largest else 0.0


def unit(values: Floats) -> Floats:
    """Each vector along the last axis, scaled to length 1. A zero vector stays zero."""
    # Only one array of their size is made, since they may be whole matrices.
    largest = np.maximum(values.max(axis=-1), -values.min(axis=-1))[..., None]
    scaled: Floats = values / np.where(largest > 0, largest, 1)
    scaled /= np.maximum(np.sqrt(np.einsum("...i,...i", scaled, scaled)), 1)[..., None]
    return scaled


def power_norm(moduli: Floats, p: float, counts: Floats | float = 1.0) -> float:
    """The p-norm of numbers that are not negative, each of which occurs `counts` times."""
    largest = float(moduli.max())
    if largest == 0 or p == math.inf:
        return largest
    with np.errstate(over="ignore"):
        return float(largest * (counts * (moduli / largest) ** p).sum() ** (1 / p))


def conjugate(p: float) -> float:
    """The exponent of the norm that is dual to the p-norm."""
    return math.inf if p == 1 else 1 / (1 - 1 / p)
