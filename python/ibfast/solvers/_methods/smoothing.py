"""A smooth stand-in for s**q / q, where s is a modulus or a singular value and 1 <= q <= inf.

    psi(s) = the least of t**q / q - weight * log(t**2 - s**2) over t > s.

For q = inf, t is 1 and this is the usual barrier. Otherwise, with room = t**2 - s**2, the best t
has room * t**(q - 2) = 2 * weight. In both cases psi'(s) = 2 * weight * s / room.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ibfast._problem.groups import Groups
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import SmoothedDual

_MOST_ITERATIONS = 50
_SETTLED = 1e-8  # a Newton step this short leaves an error of its square
# Slopes closer than this, relatively, give a divided difference that is mostly rounding.
_TIED = 1e-6

Linear = Callable[[Floats], Floats]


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


class OfGroups(SmoothedDual):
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


class OfSingularValues(SmoothedDual):
    """The sum of psi over the singular values of a stack of matrices.

    In the singular vectors, the Hessian multiplies the symmetric part of a change by divided
    differences of psi', the skew part by divided sums, and what lies outside them by psi'(s) / s.
    `lift` takes vectors to such stacks, and `drop` is its transpose.
    """

    def __init__(
        self, left: Floats, values: Floats, right: Floats, psi: Profile, lift: Linear, drop: Linear
    ) -> None:
        self._left, self._right, self._ratio = left, right, psi.ratio
        self._lift, self._drop = lift, drop
        slopes, values, roots = (
            x[..., None] for x in (psi.ratio * values, values, np.sqrt(psi.curvature))
        )
        self.gradient = drop(left @ (slopes * right))
        self.drift = drop(left @ (psi.drift[..., None] * slopes * right))
        rises, sums, tied = slopes - slopes.mT, slopes + slopes.mT, roots * roots.mT
        apart = np.abs(rises) > _TIED * sums
        self._symmetric = np.divide(rises, values - values.mT, out=tied.copy(), where=apart)
        self._skew = np.divide(sums, values + values.mT, out=tied, where=sums > 0)

    def root(self, rows: Floats) -> Floats:
        return self._apply(rows, 0.5).reshape(len(rows), -1)

    def times(self, vector: Floats) -> Floats:
        return self._drop(self._apply(vector, 1))

    def _apply(self, vectors: Floats, power: float) -> Floats:
        left, right, matrices = self._left, self._right, self._lift(vectors)
        if tall := left.shape[-2] > right.shape[-1]:
            matrices, left, right = matrices.mT, right.mT, left.mT
        rotated, outer = left.mT @ matrices, self._ratio[..., None] ** power
        core = rotated @ right.mT
        inner = self._symmetric**power * (core + core.mT) + self._skew**power * (core - core.mT)
        result: Floats = left @ (outer * rotated + (inner / 2 - outer * core) @ right)
        return result.mT if tall else result
