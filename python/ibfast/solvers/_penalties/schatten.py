"""The p-norms of the singular values of a predictor with several outputs."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ibfast._problem.basis import Basis, StackedBasis
from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import conjugate, power_norm
from ibfast._util.checks import Floats, Shape
from ibfast.solvers._geometry import Condition, Estimate, Family, Smoothed
from ibfast.solvers._methods.euclidean import Surrounded, shortest
from ibfast.solvers._methods.smoothing import OfSingularValues, profile
from ibfast.solvers._methods.working_set import BATCH, lowest, solve_by_rows
from ibfast.solvers._penalties.penalty import Power

_ROUNDING = 16 * np.finfo(float).eps


@dataclasses.dataclass(frozen=True, repr=False)
class Schatten(Power):
    """The p-norm of the singular values of a predictor that has one row per class.

    p = 1 is the nuclear norm, and infinity the spectral norm. In a solver, each example's class
    must beat every other by 1.

    Parameters
    ----------
    p : float
        Positive, or infinity. Below 1 the penalty is not convex.

    Examples
    --------
    >>> ib.Schatten(1)([[3, 0], [0, -4]]), ib.Schatten(2)([[3, 0], [0, -4]])
    (7.0, 5.0)
    """

    _stacked = True

    def _geometry(self, shape: Shape) -> "SchattenGeometry":
        return SchattenGeometry(StackedBasis(shape[0], shape[1:]), self.p)


def singular(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The SVD with its rounding noise set to zero, since a root would magnify that."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return left, np.where(values > _ROUNDING * values[0], values, 0), right


class SchattenGeometry(Family):
    def __init__(self, basis: Basis, p: float) -> None:
        super().__init__(basis, p)
        self.parts = min(basis.shape[0], basis.size // basis.shape[0])

    def value(self, predictor: Floats) -> float:
        return power_norm(singular(self._matrices(predictor))[1], self.p)

    def dual_norm(self, gradient: Floats) -> float:
        return power_norm(singular(self._matrices(gradient))[1], conjugate(self.p))

    def smoothed(self, gradient: Floats, weight: float) -> Smoothed | None:
        if not np.isfinite(gradient).all():
            return None
        left, values, right = np.linalg.svd(self._matrices(gradient), full_matrices=False)
        psi = profile(values, conjugate(self.p), weight)
        return psi and OfSingularValues(left, values, right, psi)

    def condition(self, predictor: Floats) -> Condition:
        """With the SVD U s V', both U s U' g and g V s V' must be U s**p V'."""
        left, values, right = singular(self._matrices(predictor))
        left, right, values = left[:, values > 0], right[values > 0], values[values > 0]
        before, after = (left * values).T, right.T * values

        def weigh(vectors: Floats) -> Floats:
            parts = before @ self._matrices(vectors), self._matrices(vectors) @ after
            return np.concatenate([part.reshape(*vectors.shape[:-1], -1) for part in parts], -1)

        def transposed(parts: Floats) -> Floats:
            first, second = np.split(parts, [right.size])
            return (
                before.T @ first.reshape(right.shape) + second.reshape(left.shape) @ after.T
            ).ravel()

        powers = values**self.p
        return Condition(weigh, transposed, np.append(powers[:, None] * right, left * powers))

    def pruned(self, predictor: Floats, share: float) -> Floats:
        left, values, right = singular(self._matrices(predictor))
        noise = values * (values < share * values[0])
        return predictor - np.ravel((left * noise) @ right)

    def descend(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        # A step costs far less than the certificate that follows each call.
        for _ in range(10):
            around = self._reweighted(rows, around, margins)
            margins = rows.margins(around)
        return around

    def _reweighted(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        """The least 2-norm in a metric that lets the singular vectors turn on both sides.

        In those vectors, entry (i, j) counts 1 / (s[i] ** (2 - p) + s[j] ** (2 - p)) times.
        """
        left, values, right = singular(self._matrices(around))
        sides = (values / values[0]) ** (1 - self.p / 2)
        corner = np.hypot(sides[:, None], sides) - sides[:, None] - sides

        def root(vectors: Floats) -> Floats:
            matrices = self._matrices(vectors)
            along = matrices @ right.T
            turned = along * sides + left @ (corner * (left.T @ along))
            return np.reshape((left * sides) @ left.T @ matrices + turned @ right, vectors.shape)

        def solve(chosen: Indices) -> Iterator[Estimate]:
            scaled, dual = shortest(root(rows[chosen]))
            yield Estimate(root(scaled), dual)

        near = int((margins < 1.001 * margins.min()).sum())
        try:
            return next(solve_by_rows(rows, solve, lowest(margins, near + BATCH), 1e-11)).predictor
        except Surrounded:  # a start of too low a rank
            return around

    def _matrices(self, vectors: Floats) -> Floats:
        return vectors.reshape(*vectors.shape[:-1], self.basis.shape[0], -1)
