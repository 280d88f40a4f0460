"""The predictors that fit real targets best, and the one of least norm among them."""

from collections.abc import Iterator

import numpy as np

from ibfast._problem.dense import pivoted_qr
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._checker.linear import imbalance, misses
from ibfast.solvers._geometry import Estimate, Family, Geometry
from ibfast.solvers._methods.least_norm import centres
from ibfast.solvers._methods.margins import SETTLED
from ibfast.solvers._methods.scaling import Plane, equilibrate, refined
from ibfast.solvers._sums import NEGLIGIBLE, dot

_REFINEMENTS = 4
_ROUNDING = 1e-12  # a relative miss of a target that no tolerance sees


class LeastSquares:
    """They are those with ``axes @ predictor = levels``, where the axes are orthonormal.

    Their outputs are `fitted`. With several outputs, targets and levels have a column for each. If
    `relative`, each miss counts in proportion to its row, as suits a system that is only rounded.
    """

    def __init__(self, rows: Floats, targets: Floats, relative: bool = False) -> None:
        self.rows, self.fitted, self._imbalance = rows, targets, 0.0
        self._factors = factors = equilibrate(rows)[0]
        self._plane = plane = Plane(rows * factors[:, None])
        if plane.span is not None:
            weights = factors if relative else np.ones(len(rows))
            self.fitted = _projected(plane.span * (weights / factors)[:, None], weights, targets)
            self._imbalance = 0.0 if relative else imbalance(rows, targets, self.fitted)
        self.axes, self.levels = plane.axes, plane.transform @ (self.fitted.T * factors).T

    def nearest(self, predictor: Floats) -> Floats:
        """The nearest best fit, with all the digits that its smallest entries need."""
        nearest = predictor.reshape(-1, self.rows.shape[1])
        for _ in range(_REFINEMENTS):
            outputs = np.array([dot(self.rows, one, size=self._sizes) for one in nearest])
            if (np.abs(self.fitted.T - outputs) <= NEGLIGIBLE * self._sizes).all():
                break
            nearest = nearest + self._plane.correction(
                ((self.fitted.T - outputs) * self._factors).T
            )
        return nearest.ravel()

    def contradiction(self, targets: Floats) -> tuple[Floats, Floats]:
        """Factors for the rows, and the part of the targets so scaled that no predictor reaches."""
        span, rest = self._plane.span, targets * self._factors
        assert span is not None
        for _ in range(2):  # the second pass makes a small rest orthogonal on its own scale
            rest = rest - span @ (rest @ span)
        return self._factors, rest

    def misfit(self, predictor: Floats) -> float:
        return float(misses(self.rows, predictor, self.fitted).max())

    def distance(self, predictor: Floats) -> float:
        """To the nearest best fit, relatively: in the predictor or in an output, if more."""
        matrix = predictor.reshape(-1, self.rows.shape[1])
        errors = self.levels.T - matrix @ self.axes.T
        size = max(length(matrix + errors @ self.axes), length(predictor)) or 1
        return min(max(length(errors) / size, self.misfit(predictor), self._imbalance), 1.0)

    def estimate(
        self, predictor: Floats, multipliers: Floats, gap: float = 0.0, miss: float = _ROUNDING
    ) -> Estimate:
        """From a predictor that is right in norm, and the multipliers of the axes.

        A correction would fill in any exact zeros, so it is made only above a misfit of `miss`.
        """

        def combination(pull: Floats) -> Floats:
            return self._plane.combination(pull) * self._factors

        pull = multipliers @ self.axes
        dual, tail = refined(self.rows, combination(pull), pull, combination)
        fits = self.misfit(predictor) <= miss
        return Estimate(predictor if fits else self.nearest(predictor), dual, tail, gap)

    @property
    def _sizes(self) -> Floats:
        return np.asarray(np.abs(self.fitted).reshape(len(self.rows), -1).max(axis=1))


def _projected(columns: Floats, weights: Floats, targets: Floats) -> Floats:
    basis = pivoted_qr(columns)[0]
    return np.asarray(((targets.T * weights) @ basis @ basis.T / weights).T)


def least_on_plane(norm: Geometry, fit: LeastSquares, tol: float) -> Iterator[Estimate]:
    """Yield ever better estimates of the best fit of least norm."""
    if isinstance(norm, Family) and norm.p == 2:
        yield fit.estimate(fit.levels @ fit.axes, fit.levels)
        return
    axes = np.ascontiguousarray(norm.encode(fit.axes))
    size = norm.rough_value(fit.levels @ axes)
    levels = fit.levels / size
    for level, centre in centres(norm, axes, levels[:, None], levels):
        if level > max(SETTLED, tol / 2):
            continue
        coordinates, amounts, _ = centre.primal()
        coordinates = coordinates / amounts[0]
        if sparse := norm.sparse(axes, levels, coordinates, centre.position, centre.pull):
            exact, dual = sparse
            gap = 1 - float(dual @ levels) / (norm.dual_norm(dual @ axes) * norm.value(exact) or 1)
            if max(gap, length(axes @ exact - levels) / length(levels)) <= tol / 10:
                yield fit.estimate(size * norm.decode(exact), dual, gap)
        yield fit.estimate(size * norm.decode(coordinates), centre.position, level)
