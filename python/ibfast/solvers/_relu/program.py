"""The constraints on two ReLU layers, and networks as lists of neurons."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.groups import Indices
from ibfast._util.checks import Floats


class Neurons(NamedTuple):
    """The function ``sum(signs[j] * relu(vectors[j] @ x))``, whose cost is the vectors' lengths."""

    signs: Floats
    vectors: Floats

    def only(self, kept: NDArray[np.bool_] | Indices) -> "Neurons":
        return Neurons(self.signs[kept], self.vectors[kept])

    def joined(self, other: "Neurons") -> "Neurons":
        return Neurons(np.append(self.signs, other.signs), np.vstack([self.vectors, other.vectors]))

    def outputs(self, rows: Floats) -> Floats:
        return np.asarray(np.maximum(rows @ self.vectors.T, 0) @ self.signs)


class Program(NamedTuple):
    """``labels * outputs(rows)`` must be at least the levels or, if `equal`, just those.

    A ReLU is homogeneous, so the rows have length 1, and their sizes are in the levels.
    """

    rows: Floats
    labels: Floats
    levels: Floats
    equal: bool

    def only(self, kept: Indices) -> "Program":
        return Program(self.rows[kept], self.labels[kept], self.levels[kept], self.equal)

    def margins(self, neurons: Neurons) -> Floats:
        return self.labels * neurons.outputs(self.rows) / self.levels

    def reduced(self) -> tuple[Floats, Floats]:
        """The rows in no more coordinates than there are rows, and the axes of those."""
        count, size = self.rows.shape
        if size <= count:
            return self.rows, np.eye(size)
        axes, triangle = np.linalg.qr(self.rows.T)
        return np.ascontiguousarray(triangle.T), axes.T
