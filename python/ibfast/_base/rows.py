"""The data as solvers and the flow see it."""

import math

import numpy as np

from ibfast._base.checks import Floats
from ibfast._native import core


class Rows:
    """Examples times their signs, in some basis, divided by `scale` to be of moderate size.

    It takes over `padded`, as `Basis.signed_rows` returns it. The scale is a power of two.
    """

    def __init__(self, padded: Floats, size: int, threads: int) -> None:
        self._padded, self._threads = padded, threads
        self.values = padded[:, :size]
        self.scale = 1.0
        with np.errstate(over="ignore"):
            self.norms: Floats = np.sqrt(np.vecdot(padded, padded))
        if not 2**-6 < self.norms.max() < 2**6:
            self.scale = math.ldexp(0.5, math.frexp(max(padded.max(), -padded.min()))[1])
            padded /= self.scale
            self.norms = np.sqrt(np.vecdot(padded, padded))

    def __len__(self) -> int:
        return len(self.values)

    def margins(self, predictor: Floats) -> Floats:
        return core.margins(self._padded, predictor, self._threads)

    def combine(self, weights: Floats) -> Floats:
        """The weighted sum of the rows. Those of weight zero cost nothing."""
        return core.combine(self._padded, weights)[: self.values.shape[1]]
