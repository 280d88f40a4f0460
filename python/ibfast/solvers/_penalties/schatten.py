"""The p-norms of the singular values of a predictor."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from ibfast._problem.basis import Basis, StackedBasis
from ibfast._problem.dense import singular
from ibfast._problem.groups import Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import conjugate, power_norm
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Condition, Estimate, Family, SmoothedDual
from ibfast.solvers._methods.euclidean import InfeasibleError, shortest
from ibfast.solvers._methods.least_squares import LeastSquares
from ibfast.solvers._methods.smoothing import Linear, OfSingularValues, profile
from ibfast.solvers._methods.working_set import BATCH, lowest, solve_by_rows
from ibfast.solvers._penalties.penalty import Power

_STEPS = 10  # of reweighting in each descent, since the certificate that follows costs far more


@dataclasses.dataclass(frozen=True, repr=False)
class Schatten(Power):
    """The p-norm of the singular values of a predictor that is a matrix.

    p = 1 is the nuclear norm, and infinity the spectral norm.

    Parameters
    ----------
    p : float
        Positive, or infinity. Below 1 the penalty is not convex.
    of : {"outputs", "example"}
        With "outputs", the predictor has one row per class, and in a solver each example's class
        must beat every other by 1. With "example", each example is a matrix of the predictor's
        shape; on a path with several classes, the norm is of all their singular values together.

    Examples
    --------
    >>> ib.Schatten(1)([[3, 0], [0, -4]]), ib.Schatten(2)([[3, 0], [0, -4]])
    (7.0, 5.0)
    """

    of: str = dataclasses.field(default="outputs", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of("of", self.of, ("outputs", "example"))

    def __repr__(self) -> str:
        return f"Schatten({self.p:g})" if self._stacked else f"Schatten({self.p:g}, of={self.of!r})"

    @property
    def _stacked(self) -> bool:  # type: ignore[override]
        return self.of == "outputs"

    def _geometry(self, basis: Basis) -> SchattenGeometry:
        if self._stacked:
            return SchattenGeometry(StackedBasis(basis.shape[0], basis.shape[1:]), self.p)
        if len(shape := basis.example) != 2:
            raise ValueError(f"the examples have shape {shape}; for {self!r}, expected matrices")
        return SchattenGeometry(Basis(basis.shape), self.p)


class SchattenGeometry(Family):
    """The singular values are those of a stack of matrices: one with a row per output, or one each.

    Inner products of predictors with gradients are those of their stacks.
    """

    def __init__(self, basis: Basis, p: float) -> None:
        super().__init__(basis, p)
        count, *sides = self._of_gradient(np.zeros(basis.size)).shape
        self.parts = count * min(sides)

    def _of_predictor(self, vectors: Floats) -> Floats:
        height = self.basis.outputs if self.basis.stacked else self.basis.shape[-2]
        width = self.basis.size // height if self.basis.stacked else self.basis.shape[-1]
        return vectors.reshape(*vectors.shape[:-1], -1, height, width)

    def _of_gradient(self, vectors: Floats) -> Floats:
        return self._of_predictor(vectors)

    def _to_predictor(self, stack: Floats) -> Floats:
        """The inverse of the first of those two, and the transpose of the second."""
        return stack.ravel()

    def with_intercept(self) -> Self:
        if not self.basis.stacked:
            raise ValueError("intercept is True, which has no place among these singular values")
        return super().with_intercept()

    def value(self, predictor: Floats) -> float:
        return power_norm(singular(self._of_predictor(predictor))[1], self.p)

    def dual_norm(self, gradient: Floats) -> float:
        return power_norm(singular(self._of_gradient(gradient))[1], conjugate(self.p))

    def smoothed(self, gradient: Floats, weight: float) -> SmoothedDual | None:
        if not np.isfinite(gradient).all():
            return None
        left, values, right = np.linalg.svd(self._of_gradient(gradient), full_matrices=False)
        psi = profile(values, conjugate(self.p), weight)
        return psi and OfSingularValues(
            left, values, right, psi, self._of_gradient, self._to_predictor
        )

    def condition(self, predictor: Floats) -> Condition:
        """With the SVD U s V', both U s U' g and g V s V' must be U s**p V'."""
        left, values, right = singular(self._of_predictor(predictor))
        used = values.any(axis=0)
        left, values, right = left[..., used], values[:, used, None], right[:, used]
        before, after = values * left.mT, (values * right).mT

        def weigh(vectors: Floats) -> Floats:
            parts = before @ (matrices := self._of_gradient(vectors)), matrices @ after
            return np.concatenate([part.reshape(*vectors.shape[:-1], -1) for part in parts], -1)

        def transposed(parts: Floats) -> Floats:
            first, second = np.split(parts, [right.size])
            stack = before.mT @ first.reshape(right.shape) + second.reshape(left.shape) @ after.mT
            return self._to_predictor(stack)

        powers = values**self.p
        return Condition(weigh, transposed, np.append(powers * right, left * powers.mT))

    def pruned(self, predictor: Floats, share: float) -> Floats:
        left, values, right = singular(self._of_predictor(predictor))
        noise = values * (values < share * values.max())
        return predictor - self._to_predictor(left @ (noise[..., None] * right))

    def descend(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        for _ in range(_STEPS):
            around = self._reweighted(rows, around, margins)
            margins = rows.margins(around)
        return around

    def descend_fit(self, rows: Floats, targets: Floats, around: Floats) -> Floats:
        for _ in range(_STEPS):
            weigh, unweigh = self._metric(around)
            fit = LeastSquares(weigh(rows), targets, relative=True)
            around = unweigh(fit.levels @ fit.axes)
        return around

    def _reweighted(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        weigh, unweigh = self._metric(around)

        def solve(chosen: Indices) -> Iterator[Estimate]:
            scaled, dual = shortest(weigh(rows[chosen]))
            yield Estimate(unweigh(scaled), dual)

        near = int((margins < 1.001 * margins.min()).sum())
        try:
            return next(solve_by_rows(rows, solve, lowest(margins, near + BATCH), 1e-11)).predictor
        except InfeasibleError:  # a start of too low a rank
            return around

    def _metric(self, around: Floats) -> tuple[Linear, Linear]:
        """For reweighted least squares: the map of rows to its coordinates, and of answers back.

        The weights let the singular vectors rotate on both sides. In those vectors, entry (i, j)
        counts 1 / (s[i] ** (2 - p) + s[j] ** (2 - p)) times.
        """
        left, values, right = singular(stack := self._of_predictor(around))
        sides = (values[:, None] / values.max()) ** (1 - self.p / 2)
        corner = np.hypot(sides.mT, sides) - sides.mT - sides

        def root(matrices: Floats) -> Floats:
            along = matrices @ right.mT
            rotated = along * sides + left @ (corner * (left.mT @ along))
            return np.asarray((left * sides) @ left.mT @ matrices + rotated @ right)

        return (
            lambda rows: root(self._of_gradient(rows)).reshape(len(rows), -1),
            lambda scaled: self._to_predictor(root(scaled.reshape(stack.shape))),
        )
