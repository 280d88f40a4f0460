"""A smooth stand-in for s**q / q, where s is a modulus or a singular value and 1 <= q <= inf.

    psi(s) = the least of t**q / q - weight * log(t**2 - s**2) over t > s.

For q = inf, t is 1 and this is the usual barrier. Otherwise, with room = t**2 - s**2, the best t
has room * t**(q - 2) = 2 * weight. In both cases psi'(s) = 2 * weight * s / room.
"""

import math
from typing import NamedTuple

import numpy as np

from ibfast._problem.groups import Groups
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Smoothed

_MOST_ITERATIONS = 50
_SETTLED = 1e-8  # a Newton step this short leaves an error of its square
# Slopes closer than this, relatively, give a divided difference that is mostly rounding.
_TIED = 1e-6


class Profile(NamedTuple):
    ratio: Floats  # psi'(s) / s, which is the curvature across the radius
    curvature: Floats  # psi''(s)
    drift: Floats  # the derivative of log psi'(s) in log weight


def profile(sizes: Floats, q: float, weight: float) -> Profile | None:
    """The derivatives of psi, or None where it is infinite."""
    room = (1 - sizes) * (1 + sizes) if q == math.inf else _room(sizes, q, weight)
    if not room.min() > 1e-200:  # the curvature would overflow, far from any centre
        return None
    squares, ratio = sizes**2, 2 * weight / room
    mixed = squares / q + room / 2
    curvature = ratio * ((1 - 1 / q) * squares + room / 2) / mixed
    return Profile(ratio, curvature, (0.5 - 1 / q) * room / mixed)


def _room(sizes: Floats, q: float, weight: float) -> Floats:
    """Newton's method on log room, from the side on which it converges monotonically."""
    if q == 1:
        return 2 * weight * (weight + np.hypot(weight, sizes))
    power, wanted = q / 2 - 1, math.log(2 * weight)
    log_squares = 2 * np.log(np.maximum(sizes, np.finfo(float).tiny))
    side = np.minimum if power > 0 else np.maximum
    log_room = side(wanted - power * log_squares, wanted / (1 + power))
    for _ in range(_MOST_ITERATIONS):
        log_sum = np.logaddexp(log_squares, log_room)
        step = (log_room + power * log_sum - wanted) / (1 + power * np.exp(log_room - log_sum))
        log_room -= step
        if not np.abs(step).max() > _SETTLED:
            break
    return np.asarray(np.exp(log_room))


class OfGroups(Smoothed):
    """The sum of psi(norm / gain) over groups."""

    def __init__(
        self, groups: Groups, gains: Floats, point: Floats, norms: Floats, psi: Profile
    ) -> None:
        self._groups, self._point, self._norms = groups, point, norms
        self._across, self._along = psi.ratio / gains**2, psi.curvature / gains**2
        self.gradient = self._across[groups.labels] * point
        self.drift = psi.drift[groups.labels] * self.gradient

    def root(self, rows: Floats) -> Floats:
        return self._apply(rows, np.sqrt(self._across), np.sqrt(self._along))

    def times(self, vector: Floats) -> Floats:
        return self._apply(vector, self._across, self._along)

    def _apply(self, vectors: Floats, across: Floats, along: Floats) -> Floats:
        groups, labels = self._groups, self._groups.labels
        if groups.count == len(labels):
            return vectors * along
        phases = self._point / np.where(self._norms > 0, self._norms, 1)[labels]
        radial = groups.sums(vectors * phases).take(labels, axis=-1)
        radial *= (along - across)[labels] * phases
        radial += vectors * across[labels]
        return radial


class OfSingularValues(Smoothed):
    """The sum of psi over the singular values of a matrix.

    In the singular vectors, the Hessian multiplies the symmetric part of a change by divided
    differences of psi', the skew part by divided sums, and what lies outside them by psi'(s) / s.
    """

    def __init__(self, left: Floats, values: Floats, right: Floats, psi: Profile) -> None:
        self._left, self._right, self._ratio = left, right, psi.ratio
        slopes = psi.ratio * values
        self.gradient = ((left * slopes) @ right).ravel()
        self.drift = ((left * (psi.drift * slopes)) @ right).ravel()
        rises, sums = np.subtract.outer(slopes, slopes), np.add.outer(slopes, slopes)
        tied = np.sqrt(np.outer(psi.curvature, psi.curvature))
        apart = np.abs(rises) > _TIED * sums
        gaps = np.subtract.outer(values, values)
        self._symmetric = np.divide(rises, gaps, out=tied.copy(), where=apart)
        self._skew = np.divide(sums, np.add.outer(values, values), out=tied, where=sums > 0)

    def root(self, rows: Floats) -> Floats:
        return self._apply(rows, 0.5)

    def times(self, vector: Floats) -> Floats:
        return self._apply(vector, 1)

    def _apply(self, vectors: Floats, power: float) -> Floats:
        left, right = self._left, self._right
        matrices = vectors.reshape(*vectors.shape[:-1], len(left), -1)
        if tall := len(left) > right.shape[1]:
            matrices, left, right = matrices.mT, right.T, left.T
        turned, outer = left.T @ matrices, self._ratio[:, None] ** power
        core = turned @ right.T
        inner = self._symmetric**power * (core + core.mT) + self._skew**power * (core - core.mT)
        result = left @ (outer * turned + (inner / 2 - outer * core) @ right)
        return np.reshape(result.mT if tall else result, vectors.shape)
