"""Coordinates that a penalty treats as one number."""

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats

Indices = NDArray[np.intp]


class Groups:
    """The real parts of `pairs` complex numbers, then their imaginary parts, then `reals` more.

    Each of those numbers is a group. With several `channels` the layout repeats, and a group spans
    all of them.
    """

    def __init__(self, pairs: int, reals: int, channels: int = 1) -> None:
        self.pairs, self.reals, self.channels = pairs, reals, channels
        self.count = pairs + reals
        # The group of each coordinate.
        self.labels: Indices = np.concatenate([np.arange(pairs), np.arange(self.count)] * channels)

    def sums(self, values: Floats) -> Floats:
        """(..., coordinates) to (..., groups)."""
        if self.channels > 1:
            values = values.reshape(*values.shape[:-1], self.channels, -1).sum(axis=-2)
        sums = values[..., self.pairs :].copy()
        sums[..., : self.pairs] += values[..., : self.pairs]
        return sums

    def norms(self, values: Floats) -> Floats:
        largest = np.abs(values).max() or 1.0
        norms: Floats = largest * np.sqrt(self.sums(np.square(values / largest)))
        return norms

    def only(self, kept: NDArray[np.bool_]) -> tuple["Groups", Indices]:
        """The layout of the kept groups, and their coordinates."""
        pairs = int(kept[: self.pairs].sum())
        smaller = Groups(pairs, int(kept.sum()) - pairs, self.channels)
        return smaller, np.flatnonzero(kept[self.labels])
