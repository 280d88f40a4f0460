"""The least loss on a p-norm ball, by Newton's method on a logarithmic barrier.

The unknowns are c and one bound t > |c| per group, with sum(t ** p) < 1. The objective is the
smoothed margin of ``radius * rows @ c``, over the radius. A large radius makes it sharp, so the
radius rises as the barrier fades. With no end to the radius, this finds the widest margin.
A linear objective with equalities finds the least norm on a plane.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ibfast._problem.dense import Compressed, Symmetric
from ibfast._problem.groups import Groups
from ibfast._problem.losses import EXPONENTIAL, Loss
from ibfast._problem.vectors import conjugate, power_norm
from ibfast._util.checks import Floats

_FADE = 0.2  # of the barrier, from one centre to the next
_MOST_CENTRES, _MOST_STEPS = 60, 100


class _Vector(NamedTuple):
    t: Floats
    c: Floats

    def plus(self, factor: float, other: "_Vector") -> "_Vector":
        return _Vector(self.t + factor * other.t, self.c + factor * other.c)

    def dot(self, other: "_Vector") -> float:
        return float(self.t @ other.t + self.c @ other.c)


class _Ball:
    """The barrier -sum log(t**2 - |c|**2) - count log(1 - sum t**p), at one point.

    Its Hessian is block-diagonal, plus the outer product of `rim`. For p = inf, t stays at 1.
    """

    def __init__(self, groups: Groups, p: float, point: _Vector) -> None:
        self.groups, self.p, self.point = groups, p, point
        t, c = point
        sizes = groups.norms(c)
        self.room = (t - sizes) * (t + sizes)
        self.slack = (
            1.0 if p == math.inf else 1 - power_norm(np.abs(t), p) ** p if t.max() < 1 else 0
        )
        self.inside = bool((t > sizes).all() and self.slack > 0)
        if self.inside:
            self.rim = 0 * t if p == math.inf else math.sqrt(len(t)) * p * t ** (p - 1) / self.slack
            slope = math.sqrt(len(t)) * self.rim - 2 * t / self.room
            self.gradient = _Vector(slope * (p < math.inf), 2 * c / self.room[groups.labels])

    def inverse(self, t: Floats, c: Floats) -> _Vector:
        """The inverse of the blocks, applied to vectors or to rows of them."""
        bound, centre = self.point
        spread, half = bound**2 - self.room / 2, self.room / 2
        # The share of the blocks' own freedom in t that the curvature of t**p leaves.
        share = (
            0.0
            if self.p == math.inf
            else 1 / (1 + spread * math.sqrt(len(bound)) * (self.p - 1) * self.rim / bound)
        )
        along, labels = self.groups.sums(c * centre), self.groups.labels
        radial = share * bound * t + along * (share * bound**2 - half) / spread
        tail = half[labels] * c + radial[..., labels] * centre
        return _Vector(share * (spread * t + bound * along), tail)


def centres(
    rows: Floats, groups: Groups, p: float, loss: Loss, radius: float, flat: bool = False
) -> Iterator[tuple[Floats, Floats]]:
    """Yield ever better predictors in the unit ball, each with its examples' weights."""
    count = groups.count
    point = _Vector(np.full(count, (2 * count) ** (-1 / p)), np.zeros(rows.shape[1]))
    level = power_norm(groups.norms(np.abs(rows).mean(axis=0)), conjugate(p)) or 1.0
    level = min(level, 1e100 / radius) if radius < math.inf else level
    earlier = None
    for _ in range(_MOST_CENTRES):
        objective = (_Flat if flat else _Objective)(
            rows, groups, p, loss, min(radius, 1 / level), level / count
        )
        guess = point
        if earlier is not None:
            # The centres are nearly linear in the level.
            ahead = point.plus(_FADE, point.plus(-1, earlier))
            guess = ahead if objective.slope(ahead, ahead.plus(-1, point)) < math.inf else point
        earlier = point
        point, weights = objective.centre(guess)
        yield point.c, weights
        level *= _FADE


class _Objective:
    def __init__(
        self, rows: Floats, groups: Groups, p: float, loss: Loss, radius: float, weight: float
    ) -> None:
        self.rows, self.groups, self.p, self.loss = rows, groups, p, loss
        self.radius, self.weight = radius, weight

    def slope(self, point: _Vector, move: _Vector) -> float:
        ball = _Ball(self.groups, self.p, point)
        if not ball.inside:
            return math.inf
        return ball.gradient.dot(move) - self._gain(point, move) / self.weight

    def _gain(self, point: _Vector, move: _Vector) -> float:
        weights = self.loss.smoothed(self.radius * (self.rows @ point.c)).weights
        return float(weights @ (self.rows @ move.c))

    def centre(self, point: _Vector) -> tuple[_Vector, Floats]:
        for _ in range(_MOST_STEPS):
            move, weights, decrement = self._newton(point)
            if not decrement > 0:
                break
            step = self._search(point, move, decrement)
            point = point.plus(step, move)
            if step == 0 or (decrement < 0.01 and step == 1):
                break
        return point, weights

    def _search(self, point: _Vector, move: _Vector, decrement: float) -> float:
        """Bisect on the slope, which rounding disturbs far less than the value."""
        low, high, step = 0.0, 1.0, 1.0
        for _ in range(40):
            slope = self.slope(point.plus(step, move), move)
            if abs(slope) <= decrement / 2 or (slope < 0 and step == 1):
                return step
            low, high = (step, high) if slope < 0 else (low, step)
            step = (low + high) / 2
        return low

    def _newton(self, point: _Vector) -> tuple[_Vector, Floats, float]:
        """The move, the examples' weights after it, and the squared Newton decrement."""
        ball = _Ball(self.groups, self.p, point)
        smoothed = self.loss.smoothed(self.radius * (self.rows @ point.c))
        pull = smoothed.weights @ self.rows / self.weight
        # The loss's Hessian is data.T @ data.
        chosen = np.flatnonzero(smoothed.roots > 1e-12 * smoothed.roots.max())
        gain = math.sqrt(self.radius / self.weight)
        data = Compressed(gain * smoothed.root(chosen, self.rows[chosen]))
        move, forces, decrement = _newton_move(ball, pull, data.rows, rigid=False)
        weights = smoothed.weights.copy()
        weights[chosen] -= (
            gain * self.weight * smoothed.root_transposed(chosen, data.expand(forces))
        )
        return move, np.maximum(weights, 0), decrement


class _Flat(_Objective):
    """The first row's margin, while the others' stay at zero. The loss plays no part."""

    def _gain(self, point: _Vector, move: _Vector) -> float:
        return float(self.rows[0] @ move.c)

    def _newton(self, point: _Vector) -> tuple[_Vector, Floats, float]:
        ball, pull = _Ball(self.groups, self.p, point), self.rows[0] / self.weight
        move, forces, decrement = _newton_move(ball, pull, self.rows[1:], rigid=True)
        return move, np.append(1, -self.weight * forces), decrement


def _newton_move(
    ball: _Ball, pull: Floats, rows: Floats, rigid: bool
) -> tuple[_Vector, Floats, float]:
    """The move, the rows' forces, and the squared decrement.

    The rows add ``rows.T @ rows`` to the Hessian or, if `rigid`, hold their margins at zero.
    """
    t, c = ball.point
    left = _Vector(np.vstack([np.zeros((len(rows), len(t))), ball.rim]), np.vstack([rows, 0 * c]))
    right, soft = ball.inverse(*left), np.append(np.full(len(rows), float(not rigid)), 1)
    system = Symmetric(np.diag(soft) + left.t @ right.t.T + left.c @ right.c.T)
    descent, drift = _Vector(-ball.gradient.t, pull - ball.gradient.c), rigid * (left.c @ c)
    # Woodbury's formula cancels badly, so what is solved for leaves the right-hand side first.
    move, forces = ball.inverse(*descent), np.zeros(len(left.t))
    for _ in range(2):
        more = system.solve(left.t @ move.t + left.c @ move.c - soft * forces + drift)
        descent, forces = descent.plus(-1, _Vector(more @ left.t, more @ left.c)), forces + more
        move = ball.inverse(*descent)
    more = system.solve(left.t @ move.t + left.c @ move.c - soft * forces + drift)
    move = move.plus(-1, _Vector(more @ right.t, more @ right.c))
    return move, (forces + more)[:-1], move.dot(descent) + float(soft * (forces + more) @ forces)


def widest_margin(
    rows: Floats, groups: Groups, p: float, tol: float, flat: bool = False
) -> tuple[Floats, Floats]:
    """Return the best predictor and the best multipliers that were reached.

    If `flat`, the rows are orthonormal, and all but the first must have margins of zero.
    """
    best, margin = np.zeros(rows.shape[1]), -math.inf
    dual, bound, idle = np.ones(len(rows)), math.inf, 0
    bounded = slice(1 if flat else len(rows))
    for predictor, weights in centres(rows, groups, p, EXPONENTIAL, math.inf, flat):
        weights[abs(weights) < 1e-14 * weights.max()] = 0
        predictor = predictor - rows[1:] @ predictor @ rows[1:] if flat else predictor
        reached = (rows[bounded] @ predictor).min() / (power_norm(groups.norms(predictor), p) or 1)
        proven = power_norm(groups.norms(weights @ rows), conjugate(p)) / weights[bounded].sum()
        idle = 0 if reached > margin or proven < bound or margin <= 0 else idle + 1
        if reached > margin:
            best, margin = predictor, reached
        if proven < bound:
            dual, bound = weights, proven
        if margin >= bound * (1 - tol / 4) or idle == 3:
            break
    return best, dual


def least_on_plane(
    axes: Floats, levels: Floats, groups: Groups, p: float, tol: float
) -> tuple[Floats, Floats]:
    """The least norm with ``axes @ predictor = levels``, and its multipliers up to a factor."""
    turn, size = np.linalg.qr(levels[:, None], mode="complete")
    rows = np.sign(size[0]) * turn.T @ axes
    predictor, dual = widest_margin(rows, groups, p, tol, flat=True)
    return predictor * abs(size[0]) / (rows[0] @ predictor), np.sign(size[0]) * turn @ dual
