"""The p-norms of a predictor and of its spectrum."""

import dataclasses
import math

import numpy as np
from scipy import optimize

from ibfast._problem.basis import Basis, checked_channel_axis, spectral_basis
from ibfast._problem.groups import Groups, Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import conjugate, power_norm
from ibfast._util.checks import Floats, Shape
from ibfast.solvers._barrier import widest_margin
from ibfast.solvers._euclidean import shortest
from ibfast.solvers._interior_point import least_sum_of_norms
from ibfast.solvers._penalty import Condition, Family, Power
from ibfast.solvers._polish import polish
from ibfast.solvers._working_set import BATCH, lowest, solve_by_rows

_ROUNDING = 4 * np.finfo(float).eps


@dataclasses.dataclass(frozen=True, repr=False)
class Lp(Power):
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
class FourierLp(Power):
    """The p-norm of the predictor's unitary DFT, over the whole spectrum.

    Parameters
    ----------
    p : float
        Positive, or infinity. Below 1 the penalty is not convex.
    channel_axis : int, optional
        The axis of X that holds channels, usually 1 or -1. Each frequency's modulus is then its
        2-norm across the channels.

    Examples
    --------
    >>> ib.FourierLp(1)([1, 1, 1, 1]), ib.FourierLp(1)([1, 0, 0, 0])
    (2.0, 2.0)
    """

    _: dataclasses.KW_ONLY
    channel_axis: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "channel_axis", checked_channel_axis(self.channel_axis))

    def _geometry(self, shape: Shape) -> "PowerGeometry":
        return PowerGeometry(spectral_basis(shape, self.channel_axis), self.p)


class PowerGeometry(Family):
    """The p-norm of the moduli of a basis's groups, in which a pair counts twice."""

    def __init__(self, basis: Basis, p: float) -> None:
        super().__init__(basis, p)
        self.groups = basis.groups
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
        if self.p == math.inf and self.groups.count == rows.shape[1]:
            return _within_a_box(rows)
        gains = self.gains
        if self.p == 1:
            scaled, dual = least_sum_of_norms(rows / gains, self.groups, tol)
        else:
            scaled, dual = widest_margin(rows / gains, self.groups, self.p, tol)
        return scaled / gains, dual

    def condition(self, predictor: Floats) -> Condition:
        moduli = self.moduli(predictor)[self.groups.labels]
        used = np.flatnonzero(moduli)
        factors = moduli[used]
        return Condition(
            lambda vectors: vectors[..., used] * factors,
            lambda values: np.asarray(np.bincount(used, values * factors, len(moduli)), float),
            predictor[used] / factors * factors**self.p,
        )

    def pruned(self, predictor: Floats, share: float) -> Floats:
        moduli = self.moduli(predictor)[self.groups.labels]
        return np.where(moduli < share * moduli.max(), 0, predictor)

    def tangent(self, around: Floats) -> tuple[Groups, Indices, Floats]:
        """The groups that are not zero and their coordinates, with units for those.

        In these units, the penalty's tangent is in proportion to the sum of the groups' norms.
        """
        moduli = self.moduli(around)
        groups, columns = self.groups.only(moduli > 0)
        units = (moduli / moduli.max()) ** (1 - self.p) / np.sqrt(self.counts)
        return groups, columns, units[self.groups.labels[columns]]

    def descend(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        groups, columns, units = self.tangent(around)

        def solve(chosen: Indices) -> tuple[Floats, Floats]:
            scaled, dual = least_sum_of_norms(rows[chosen][:, columns] * units, groups, 1e-9)
            predictor = np.zeros_like(around)
            predictor[columns] = scaled * units
            return predictor, dual

        near = min(int((margins < 1.001 * margins.min()).sum()), len(columns))
        found, dual = solve_by_rows(rows, solve, lowest(margins, near + BATCH), 1e-11)
        # The tangents converge only linearly where phases can turn, so Newton's method helps.
        return min(self._polished(rows, found, dual), found, key=lambda one: self.cost(rows, one))

    def _polished(self, rows: Rows, predictor: Floats, dual: Floats) -> Floats:
        if not predictor.any():
            return predictor
        # Both sides are brought to order 1, and the pairs' double count goes into the coordinates.
        scaled = self.pruned(predictor, 1e-8 ** (1 / self.p)) * self.gains
        active, size = np.flatnonzero(dual > 1e-7 * dual.max()), np.abs(scaled).max()
        total = (self.groups.norms(scaled / size) ** self.p).sum()
        multipliers = dual[active] * total / dual[active].sum()
        matrix = rows[active] * (size / self.gains)
        polished, _ = polish(matrix, self.groups, self.p, scaled / size, multipliers)
        return np.asarray(polished * size / self.gains)


def _within_a_box(rows: Floats) -> tuple[Floats, Floats]:
    """A linear program: the widest margin with every entry between -1 and 1."""
    norms, size = np.linalg.norm(rows, axis=1), rows.shape[1]
    found = optimize.linprog(
        np.append(np.zeros(size), -1),
        np.column_stack([-rows, np.full(len(rows), norms.min())]) / norms[:, None],
        np.zeros(len(rows)),
        bounds=[(-1, 1)] * size + [(0, None)],
        options={
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "presolve": False,
        },
    )
    if found.x is None:
        return shortest(rows)  # feasible, and the caller reports its gap
    return found.x[:-1], np.maximum(-found.ineqlin.marginals, 0) / norms
