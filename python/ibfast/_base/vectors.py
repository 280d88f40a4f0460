"""Lengths and directions of arrays whose squares may overflow or underflow."""

import numpy as np

from ibfast._base.checks import Floats


def length(values: Floats) -> float:
    """The Euclidean norm of all entries."""
    largest = float(np.abs(values).max(initial=0))
    return largest * float(np.sqrt(np.square(values / largest).sum())) if largest else 0.0


def unit(values: Floats) -> Floats:
    """Each vector along the last axis, scaled to length 1. A zero vector stays zero."""
    largest = np.abs(values).max(axis=-1, keepdims=True)
    scaled = values / np.where(largest > 0, largest, 1)
    result: Floats = scaled / np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1)
    return result
