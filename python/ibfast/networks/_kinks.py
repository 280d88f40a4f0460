"""A stack of layers whose slopes at kinks are given, as cpp/settle/kinks.hpp describes."""

import itertools
from collections.abc import Sequence

import numpy as np

from ibfast._native import core
from ibfast._util.checks import Floats, require_memory
from ibfast.networks._layers import Native


class Kinks:
    """Three native models, which share tables with an entry for each ReLU at each example.

    Each pass must take all examples, in order.
    """

    def __init__(self, natives: Sequence[Native], inputs: Floats) -> None:
        self._count, widths = len(inputs), core.kink_widths(natives, inputs)
        ends = [0, *itertools.accumulate(self._count * width for width in widths)]
        self._spans = list(itertools.pairwise(ends))
        require_memory("the slopes at kinks", 12 * ends[-1], "use fewer examples")
        tables = np.zeros((7, ends[-1]))
        self.slopes, self.softness, self.offsets = tables[:3]
        self.inputs, self.taken, self.upstream, self.changes = tables[3:]
        self.smoothed, self.exact, self.tangent = (
            core.kinked_model(natives, inputs, tables, mode) for mode in range(3)
        )

    def blocks(self, table: Floats) -> list[Floats]:
        """Views of shape (examples, units), one for each layer or further entry of a window."""
        return [table[start:end].reshape(self._count, -1) for start, end in self._spans]
