"""What every penalty can do."""

import abc
import math

from numpy.typing import ArrayLike

from ibfast._base import checks
from ibfast._base.basis import Basis
from ibfast._base.checks import Floats, Shape
from ibfast._base.rows import Rows


class Geometry(abc.ABC):
    """A penalty for examples of one shape, on coordinates in `basis`."""

    basis: Basis
    convex = True

    @abc.abstractmethod
    def value(self, predictor: Floats) -> float: ...

    @abc.abstractmethod
    def dual_norm(self, gradient: Floats) -> float: ...

    @abc.abstractmethod
    def solve(self, rows: Floats, tol: float) -> tuple[Floats, Floats]:
        """The least penalty with ``rows @ predictor >= 1``, on a few separable rows.

        Returns the predictor and the multipliers, each up to a positive factor.
        """

    def residual(self, rows: Rows, predictor: Floats, weights: Floats) -> float:
        """How far the predictor is from stationary, with multipliers in proportion to `weights`."""
        margin = rows.margins(predictor).min()
        if not margin > 0:
            return math.inf
        bound = weights.sum() / self.dual_norm(rows.combine(weights))
        return max(float(1 - bound * margin / self.value(predictor)), 0.0)


class Penalty(abc.ABC):
    """A norm or quasi-norm of predictors. Calling it gives its value."""

    @abc.abstractmethod
    def _geometry(self, shape: Shape) -> Geometry: ...

    def __call__(self, beta: ArrayLike) -> float:
        values = checks.one_example("beta", beta)
        geometry = self._geometry(values.shape)
        return geometry.value(geometry.basis.encode(values))


def checked_penalty(penalty: object) -> Penalty:
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty is {penalty!r:.60}; expected one such as ib.Lp(1)")
    return penalty
