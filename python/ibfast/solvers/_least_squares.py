"""The predictors that fit real targets best."""

import numpy as np

from ibfast._problem.vectors import length
from ibfast._util.checks import Floats, require_memory


class LeastSquares:
    """They are those with ``axes @ predictor = levels``, where the axes are orthonormal.

    With several outputs, targets and levels have a column for each.
    """

    def __init__(self, rows: Floats, targets: Floats) -> None:
        require_memory("a least-squares fit", 5 * rows.size)
        left, values, right = np.linalg.svd(rows, full_matrices=False)
        used = values > max(rows.shape) * np.finfo(float).eps * values[0]
        self.axes, self._inverse = right[used], left[:, used] / values[used]
        self.levels = self._inverse.T @ targets
        self.misfit = targets - left[:, used] @ (left[:, used].T @ targets)

    def nearest(self, predictor: Floats) -> Floats:
        matrix = predictor.reshape(*self.levels.shape[1:], -1)
        correction: Floats = (self.levels.T - matrix @ self.axes.T) @ self.axes
        return predictor + correction.ravel()

    def distance(self, predictor: Floats) -> float:
        """To the nearest best fit, relative to the longer of the two."""
        nearest = self.nearest(predictor)
        return length(nearest - predictor) / (max(length(nearest), length(predictor)) or 1)

    def by_example(self, multipliers: Floats) -> Floats:
        """Those of the rows that give the same sum as these of the axes."""
        return np.asarray(self._inverse @ multipliers)
