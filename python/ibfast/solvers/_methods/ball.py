"""The Newton system for the least loss on a p-norm ball.

The unknowns are a predictor b, and one bound t > |c| for each group c of its coordinates, with
sum(t ** p) < 1. The objective is the smoothed margin of ``radius * rows @ b``, over the radius. A
large radius makes it sharp, so the radius rises as the level falls. The predictor stays in the
rows' own basis, where a tiny coefficient of a huge column keeps its digits.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ibfast._problem.dense import Compressed, Symmetric, rank_revealing_qr
from ibfast._problem.losses import MarginLoss
from ibfast._problem.vectors import power_norm
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Grouped
from ibfast.solvers._methods import central_path
from ibfast.solvers._methods.scaling import refined_shares
from ibfast.solvers._sums import EPS

_LOWEST = 1e-14  # level, relative to the margins that matter
_LIGHT = 1e-12  # times the heaviest, below which an example's part of the Hessian is left out
# The condition number of Woodbury's formula above which the rows go through a pivoted QR first.
_STIFF = 1e12
_SHRINK = 1e-4  # of a radius that was too large to work with
_MOST_PASSES = 12
_GAIN = 1e-2  # the least that a pass of refinement must gain, for another like it


class _Vector(NamedTuple):
    t: Floats
    b: Floats


class _Ball:
    """The barrier -sum log(t**2 - |c|**2) - count log(1 - sum t**p), at one point.

    Its Hessian is block-diagonal, plus the outer product of `rim`. For p = inf, t stays at 1.
    """

    def __init__(self, norm: Grouped, point: _Vector) -> None:
        self._norm, self._gains, p = norm, norm.gains[norm.groups.labels], norm.p
        self._t, self._c = t, c = point.t, norm.encode(point.b) * self._gains
        sizes = norm.groups.norms(c)
        self._room = room = (t - sizes) * (t + sizes)
        slack = 1.0 if p == math.inf else 1 - power_norm(np.abs(t), p) ** p if t.max() < 1 else 0
        self.inside = bool((t > sizes).all() and slack > 0 and room.min() > 0)
        if self.inside:
            self.rim = 0 * t if p == math.inf else math.sqrt(len(t)) * p * t ** (p - 1) / slack
            slope = (math.sqrt(len(t)) * self.rim - 2 * t / room) * (p < math.inf)
            push = 2 * c / room[norm.groups.labels] * self._gains
            self.gradient = _Vector(slope, norm.decode(push))

    def inverse(self, t: Floats, b: Floats) -> _Vector:
        """The inverse of the blocks, applied to vectors or to rows of them."""
        norm, bound, labels = self._norm, self._t, self._norm.groups.labels
        spread, half = bound**2 - self._room / 2, self._room / 2
        # Sherman and Morrison's factor for adding the curvature of t**p to each block.
        share: Floats | float = 0.0
        if norm.p < math.inf:
            share = 1 / (1 + spread * math.sqrt(len(bound)) * (norm.p - 1) * self.rim / bound)
        c = norm.encode(b) / self._gains
        along = norm.groups.sums(c * self._c)
        # The radial move comes from that of t, so that the small gap t - |c| keeps its digits.
        rise = share * (spread * t + bound * along)
        radial = (bound * rise - half * along) / spread
        tail = half[labels] * c + radial[..., labels] * self._c
        return _Vector(rise, norm.decode(tail / self._gains))


class _LossCentre(central_path.BarrierPoint):
    def __init__(
        self,
        ball: _Ball,
        rows: Floats,
        loss: MarginLoss,
        point: _Vector,
        radius: float,
        weight: float,
    ) -> None:
        self._ball, self._rows, self.point = ball, rows, point
        self._radius, self._weight = radius, weight
        self._smoothed = loss.smoothed(radius * (rows @ point.b))
        pull = self._smoothed.weights @ rows / weight
        self.gradient = np.concatenate([ball.gradient.t, ball.gradient.b - pull])
        self.sharpening = False  # whether the radius rises as the level falls

    def newton(self) -> Floats:
        smoothed, count = self._smoothed, len(self.point.t)
        self._chosen = np.flatnonzero(smoothed.roots > _LIGHT * smoothed.roots.max())
        gain = math.sqrt(self._radius / self._weight)
        # The loss's Hessian is data.T @ data.
        data = gain * smoothed.root(self._chosen, self._rows[self._chosen])
        if not self._factor(Compressed(data).rows):
            self._factor(rank_revealing_qr(data)[1])
        self._move, self._remainder = self._solve(-self.gradient[:count], -self.gradient[count:])
        return np.concatenate(self._move)

    def tangent(self) -> Floats:
        t, b = self._ball.gradient
        data = self._left.b[:-1]
        return np.concatenate(
            self._solve(-t, self.sharpening * (data @ self.point.b) @ data - b)[0]
        )

    def estimate(self, gap: float, binds: bool = True) -> Estimate:
        """The predictor, with the examples' weights as the Newton step would leave them."""
        smoothed, chosen = self._smoothed, self._chosen
        changes = self._radius * (self._rows[chosen] @ self._move.b)
        weights = smoothed.weights.copy()
        weights[chosen] -= smoothed.root_transposed(
            chosen, smoothed.root(chosen, changes[:, None])[:, 0]
        )
        weights, tail = np.maximum(weights, 0), None
        pull = self._weight * (self._ball.gradient.b + self._remainder) * binds
        size = max(float(np.abs(pull).max()), 1 / self._radius)
        errors = np.abs(weights @ self._rows - pull) + EPS * (weights @ np.abs(self._rows))
        if errors.sum() > gap * size:
            weights, tail = refined_shares(self._rows, weights, pull, size)
        return Estimate(self.point.b, weights, tail, gap)

    def _factor(self, data: Floats) -> bool:
        """Prepare Woodbury's formula, and say whether it is well conditioned."""
        rim = self._ball.rim
        t, b = (
            np.vstack([np.zeros((len(data), len(rim))), rim]),
            np.vstack([data, self.point.b * 0]),
        )
        self._left, self._right = _Vector(t, b), self._ball.inverse(t, b)
        matrix = np.eye(len(t)) + t @ self._right.t.T + b @ self._right.b.T
        stiffness = matrix.diagonal()[:-1].max(initial=0)
        self._system = Symmetric(matrix)
        return bool(stiffness < _STIFF)

    def _solve(self, t: Floats, b: Floats) -> tuple[_Vector, Floats]:
        """The inverse Hessian times (t, b), and b less the low-rank terms times that move."""
        left, right, applied = self._left, self._right, np.zeros(len(self._left.t))
        move = self._ball.inverse(t, b)
        # Woodbury's formula cancels badly, so refine iteratively until the residual stops falling:
        # first with the move recomputed each time, and then by corrections, for its small entries.
        for correcting in (False, True):
            last = np.full(2, np.inf)
            for _ in range(_MOST_PASSES):
                more = self._system.solve(left.t @ move.t + left.b @ move.b - applied)
                t, b, applied = t - more @ left.t, b - more @ left.b, applied + more
                if correcting:
                    move = _Vector(move.t - more @ right.t, move.b - more @ right.b)
                else:
                    move = self._ball.inverse(t, b)
                sizes = np.array([np.abs(more).max(), np.abs(b).max()])
                if not (sizes < _GAIN * last).any():
                    break
                last = sizes
        return move, b


def least_loss(
    norm: Grouped, rows: Floats, loss: MarginLoss, radius: float, tol: float
) -> Iterator[Estimate]:
    """Yield ever better predictors in the unit ball, each with its examples' weights."""
    share = 1.0
    while True:
        gap, centre = math.inf, None
        for gap, centre in _centres(norm, rows, loss, share * radius):
            if gap <= tol and share < 1:
                break
            if gap <= tol:
                yield centre.estimate(gap)
        if centre is not None and share == 1 and gap > tol:
            yield centre.estimate(0.0)  # the path ended early, but may have come close enough
        # Rounding ends the path early in a huge ball. If that does not bind, a smaller one will do.
        if centre is not None:
            free = centre.estimate(0.0, binds=False)
            yield free._replace(predictor=share * free.predictor)
        if (share := share * _SHRINK) * radius * np.abs(rows).max() < 1:
            return


def _centres(
    norm: Grouped, rows: Floats, loss: MarginLoss, radius: float
) -> Iterator[tuple[float, _LossCentre]]:
    """Each with the relative gap that it is likely to have."""
    count = norm.groups.count

    def barrier(position: Floats, level: float) -> _LossCentre | None:
        point = _Vector(position[:count], position[count:])
        if not (ball := _Ball(norm, point)).inside:
            return None
        centre = _LossCentre(ball, rows, loss, point, min(radius, 1 / level), level / count)
        centre.sharpening = level * radius > 1
        return centre

    start = np.append(np.full(count, (2 * count) ** (-1 / norm.p)), np.zeros(rows.shape[1]))
    first = norm.dual_norm(norm.encode(np.abs(rows).mean(axis=0))) or 1.0
    least = min(first, 1 / radius)  # the size of a margin that matters, over the radius
    for level, centre in central_path.centres(barrier, start, first, _LOWEST * least, count):
        yield level / max(float((rows @ centre.point.b).min()), least), centre
