"""The p-norms of a predictor and of its spectrum."""

import dataclasses
import math

import numpy as np

from ibfast._base import checks
from ibfast._base.basis import Basis, fourier_basis
from ibfast._base.checks import Floats, Shape
from ibfast._base.rows import Rows
from ibfast._base.vectors import conjugate, length, power_norm
from ibfast.solvers._barrier import widest_margin
from ibfast.solvers._euclidean import shortest
from ibfast.solvers._interior_point import least_sum_of_norms
from ibfast.solvers._penalty import Geometry, Penalty

_ROUNDING = 4 * np.finfo(float).eps


@dataclasses.dataclass(frozen=True)
class _Power(Penalty):
    p: float

    def __post_init__(self) -> None:
        if not (isinstance(self.p, float) and self.p == math.inf):
            object.__setattr__(self, "p", checks.positive("p", self.p))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.p:g})"


@dataclasses.dataclass(frozen=True, repr=False)
class Lp(_Power):
    """The p-norm of the predictor's entries, ``sum(abs(beta) ** p) ** (1 / p)``.

    Parameters
    ----------
    p : float
        Positive, or infinity. Below 1 the penalty is not convex.

    Examples
    --------
    >>> ib.Lp(1)([3, -4]), ib.Lp(2)([3, -4]), ib.Lp(np.inf)([3, -4])
    (7.0, 5.0, 4.0)
    """

    def _geometry(self, shape: Shape) -> "PowerGeometry":
        return PowerGeometry(Basis(shape), self.p)


@dataclasses.dataclass(frozen=True, repr=False)
class FourierLp(_Power):
    """The p-norm of the predictor's unitary DFT, over the whole spectrum.

    Parameters
    ----------
    p : float
        Positive, or infinity. Below 1 the penalty is not convex.

    Examples
    --------
    >>> ib.FourierLp(1)([1, 1, 1, 1]), ib.FourierLp(1)([1, 0, 0, 0])
    (2.0, 2.0)
    """

    def _geometry(self, shape: Shape) -> "PowerGeometry":
        return PowerGeometry(fourier_basis(shape), self.p)


class PowerGeometry(Geometry):
    """The p-norm of the moduli of a basis's groups, in which a pair counts twice."""

    def __init__(self, basis: Basis, p: float) -> None:
        self.basis, self.groups, self.p = basis, basis.groups, p
        self.convex = p >= 1
        self.counts = np.repeat([2.0, 1.0], [self.groups.pairs, self.groups.reals])

    @property
    def gains(self) -> Floats:
        """Factors for the coordinates, after which the penalty is the p-norm of groups' norms."""
        gains: Floats = self.counts[self.groups.labels] ** (1 / self.p - 0.5)
        return gains

    def moduli(self, coordinates: Floats) -> Floats:
        moduli: Floats = self.groups.norms(coordinates) / np.sqrt(self.counts)
        if self.groups.pairs and not self.convex:
            moduli[moduli < _ROUNDING * moduli.max()] = 0  # a root would magnify the DFT's noise
        return moduli

    def value(self, predictor: Floats) -> float:
        return power_norm(self.moduli(predictor), self.p, self.counts)

    def dual_norm(self, gradient: Floats) -> float:
        return power_norm(self.moduli(gradient), conjugate(self.p), self.counts)

    def solve(self, rows: Floats, tol: float) -> tuple[Floats, Floats]:
        if self.p == 2:
            return shortest(rows)
        gains = self.gains
        if self.p == 1:
            scaled, dual = least_sum_of_norms(rows / gains, self.groups, tol)
        else:
            scaled, dual = widest_margin(rows / gains, self.groups, self.p, tol)
        return scaled / gains, dual

    def condition(self, predictor: Floats) -> tuple[Floats, Floats]:
        """`factors` and `target`, such that a stationary point has ``factors * gradient = target``.

        The paper's condition is multiplied by each modulus, so that no threshold decides which
        coordinates are zero.
        """
        factors = self.moduli(predictor)[self.groups.labels]
        phases = np.divide(predictor, factors, out=np.zeros_like(factors), where=factors > 0)
        return factors, phases * factors**self.p

    def residual(self, rows: Rows, predictor: Floats, weights: Floats) -> float:
        if self.convex:
            return super().residual(rows, predictor, weights)
        margins = rows.margins(predictor)
        if not margins.min() > 0:
            return math.inf
        factors, target = self.condition(predictor / margins.min())
        reached = np.append(
            factors * rows.combine(weights), weights @ (margins / margins.min() - 1)
        )
        target = np.append(target, 0) / length(target)
        return length(target - reached * max(reached @ target, 0) / (reached @ reached))
