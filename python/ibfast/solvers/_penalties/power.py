"""The p-norms of a predictor and of its spectrum."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from ibfast._problem.basis import Basis, MergedBasis, checked_channel_axis, spectral_basis
from ibfast._problem.groups import Groups, Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import conjugate, power_norm
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import (
    Condition,
    Estimate,
    Geometry,
    Grouped,
    SmoothedDual,
    plain_basis,
)
from ibfast.solvers._methods.least_squares import LeastSquares, least_on_plane
from ibfast.solvers._methods.margins import widest
from ibfast.solvers._methods.polish import polish
from ibfast.solvers._methods.quasi import TANGENT
from ibfast.solvers._methods.smoothing import OfGroups, profile
from ibfast.solvers._methods.working_set import BATCH, first_within, lowest, solve_by_rows
from ibfast.solvers._penalties.penalty import Power

_ROUNDING = 4 * np.finfo(float).eps


@dataclasses.dataclass(frozen=True, repr=False)
class Lp(Power):
    """The p-norm of the predictor's entries, ``sum(abs(beta) ** p) ** (1 / p)``.

    Parameters
    ----------
    p : float
        Positive, or infinity. Below 1 the penalty is not convex. With several classes it acts on
        all the entries together.

    Examples
    --------
    >>> ib.Lp(1)([3, -4]), ib.Lp(2)([3, -4]), ib.Lp(np.inf)([3, -4])
    (7.0, 5.0, 4.0)
    """

    def _geometry(self, basis: Basis) -> PowerGeometry:
        return PowerGeometry(plain_basis(basis.example, basis.outputs, intercept=False), self.p)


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

    def _geometry(self, basis: Basis) -> PowerGeometry:
        return PowerGeometry(spectral_basis(basis.example, self.channel_axis), self.p)

    def _geometry_on(self, basis: Basis) -> Geometry:
        each = super()._geometry_on(basis)
        if basis.outputs == 1:
            return each
        return PowerGeometry(MergedBasis(basis.outputs, each.basis), self.p)


class PowerGeometry(Grouped):
    """The p-norm of the moduli of a basis's groups, in which a pair counts twice."""

    def __init__(self, basis: Basis, p: float, groups: Groups | None = None) -> None:
        super().__init__(basis, p)
        self.groups = groups or basis.groups
        self.parts = self.groups.count
        self.counts = np.where(np.arange(self.parts) < self.groups.pairs, 2.0, 1.0)
        self.gains = self.counts ** (1 / p - 0.5)

    def moduli(self, coordinates: Floats) -> Floats:
        moduli: Floats = self.groups.norms(coordinates) / np.sqrt(self.counts)
        if self.groups.pairs and not self.convex:
            moduli[moduli < _ROUNDING * moduli.max()] = 0  # a root would magnify the DFT's noise
        return moduli

    def value(self, predictor: Floats) -> float:
        return power_norm(self.moduli(predictor), self.p, self.counts)

    def dual_norm(self, gradient: Floats) -> float:
        return power_norm(self.moduli(gradient), conjugate(self.p), self.counts)

    def smoothed(self, gradient: Floats, weight: float) -> SmoothedDual | None:
        norms = np.sqrt(self.groups.sums(gradient**2))
        psi = profile(norms / self.gains, conjugate(self.p), weight)
        return psi and OfGroups(self.groups, self.gains, gradient, norms, psi)

    def sparse(
        self, rows: Floats, levels: Floats, predictor: Floats, dual: Floats, pull: Floats
    ) -> tuple[Floats, Floats] | None:
        if self.p != 1:
            return None
        # Of each complementary pair, the relatively smaller one is on its way to zero.
        sizes, labels = self.moduli(predictor), self.groups.labels
        used = sizes / sizes.max() > 1 - self.moduli(pull)
        gains = self.gains[labels]
        found, dual = polish(
            rows / gains, levels, self.groups, 1, predictor * gains * used[labels], dual
        )
        return found / gains, dual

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

    def tangent(self, around: Floats) -> tuple[Grouped, Indices, Floats]:
        moduli = self.moduli(around)
        groups, columns = self.groups.only(moduli > 0)
        units = (moduli / moduli.max()) ** (1 - self.p)
        norm = PowerGeometry(Basis((len(columns),)), 1, groups)
        return norm, columns, units[self.groups.labels[columns]]

    def inner_ball(self, around: Floats) -> tuple[Grouped, Indices, Floats]:
        norm, columns, units = self.tangent(around)
        room = (1 - (1 - self.p) * self.value(around) ** self.p) / self.p
        return norm, columns, units * room * self.moduli(around).max() ** (1 - self.p)

    def descend(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        norm, columns, units = self.tangent(around)
        least = rows.margins(around).min()
        guess = around[columns] / units / (least if least > 0 else 1)

        def solve(chosen: Indices) -> Iterator[Estimate]:
            for found in widest(norm, rows[chosen][:, columns] * units, guess, TANGENT):
                predictor = np.zeros_like(around)
                predictor[columns] = found.predictor * units
                yield found._replace(predictor=predictor)

        near = min(int((margins < 1.001 * margins.min()).sum()), len(columns))
        start = lowest(margins, near + BATCH)
        if not (found := first_within(solve_by_rows(rows, solve, start, TANGENT), TANGENT)):
            return around
        # The tangents converge only linearly where phases can turn, so Newton's method helps.
        polished = self._polished(rows, found.predictor, found.dual)
        return min(found.predictor, polished, key=lambda one: self.cost(rows, one))

    def descend_fit(self, rows: Floats, targets: Floats, around: Floats) -> Floats:
        norm, columns, units = self.tangent(around)
        fit = LeastSquares(rows[:, columns] * units, targets, relative=True)
        predictor = around.copy()
        if found := first_within(least_on_plane(norm, fit, TANGENT), TANGENT):
            predictor[columns] = found.predictor * units
        return predictor

    def _polished(self, rows: Rows, predictor: Floats, dual: Floats) -> Floats:
        if not (predictor.any() and dual.any()):
            return predictor
        # Both sides are brought to order 1, and the pairs' double count goes into the coordinates.
        gains = self.gains[self.groups.labels]
        scaled = self.pruned(predictor, 1e-8 ** (1 / self.p)) * gains
        active, size = np.flatnonzero(dual > 1e-7 * dual.max()), np.abs(scaled).max()
        total = (self.groups.norms(scaled / size) ** self.p).sum()
        multipliers = dual[active] * total / dual[active].sum()
        matrix, levels = rows[active] * (size / gains), np.ones(len(active))
        polished, _ = polish(matrix, levels, self.groups, self.p, scaled / size, multipliers)
        return np.asarray(polished * size / gains)
