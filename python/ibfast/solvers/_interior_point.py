"""The least sum of group norms with margins of at least 1, or with given ones.

This is a second-order cone program. Each group has a cone (t, c) with t >= |c|, and each row has a
slack s >= 0, which is a cone with no tail. With multipliers a, the dual point is (1, -rows.T @ a)
for the groups and a for the rows. Mehrotra's predictor and corrector with Nesterov-Todd scaling
then need one system per iteration, of the size of the number of rows. Equalities have no slacks.
"""

from typing import NamedTuple

import numpy as np

from ibfast._problem.dense import Symmetric
from ibfast._problem.groups import Groups
from ibfast._util.checks import Floats
from ibfast.solvers._polish import polish

_MOST_ITERATIONS = 100


class _Point(NamedTuple):
    head: Floats  # one per group, then one per row
    tail: Floats  # one per coordinate

    def plus(self, factor: float, other: "_Point") -> "_Point":
        return _Point(self.head + factor * other.head, self.tail + factor * other.tail)


class _Cones:
    """The Jordan algebra of all the cones at once."""

    def __init__(self, groups: Groups, rows: int) -> None:
        self.labels, self.count = groups.labels, groups.count + rows

    def inner(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(np.bincount(self.labels, a * b, self.count), float)

    def radius(self, x: _Point) -> Floats:
        norms = np.sqrt(self.inner(x.tail, x.tail))
        radius: Floats = np.sqrt((x.head - norms) * (x.head + norms))
        return radius

    def scaled(self, factors: Floats, x: _Point) -> _Point:
        return _Point(factors * x.head, factors[self.labels] * x.tail)

    def product(self, x: _Point, y: _Point) -> _Point:
        tail = x.head[self.labels] * y.tail + y.head[self.labels] * x.tail
        return _Point(x.head * y.head + self.inner(x.tail, y.tail), tail)

    def boost(self, unit: _Point, x: _Point) -> _Point:
        """The hyperbolic rotation that takes (1, 0) to `unit`, applied to x."""
        along = self.inner(unit.tail, x.tail)
        tail = x.tail + (x.head + along / (1 + unit.head))[self.labels] * unit.tail
        return _Point(unit.head * x.head + along, tail)


class _Newton:
    """The linearisation at a primal point x and a dual point z, scaled so that both are `mean`."""

    def __init__(
        self,
        rows: Floats,
        groups: Groups,
        cones: _Cones,
        x: _Point,
        z: _Point,
        levels: Floats | None,
    ) -> None:
        self.rows, self.cones, self.first = rows, cones, groups.count
        self.slacks = cones.count - self.first
        x_radius, z_radius = cones.radius(x), cones.radius(z)
        a, b = cones.scaled(1 / x_radius, x), cones.scaled(1 / z_radius, z)
        norm = np.sqrt(2 + 2 * (a.head * b.head + cones.inner(a.tail, b.tail)))
        self.rotation = cones.scaled(1 / norm, _Point(a.head + b.head, a.tail - b.tail))
        self.stretch = np.sqrt(x_radius / z_radius)
        self.mean, self.radius = self.scale(z), np.sqrt(x_radius * z_radius)
        self.backward = cones.scaled(1 / self.radius, _Point(self.mean.head, -self.mean.tail))
        self.shortfall = (1 if levels is None else levels) - self._margins(x)
        self.system = Symmetric(self._normal_matrix(groups))

    def _margins(self, x: _Point) -> Floats:
        return self.rows @ x.tail - (x.head[self.first :] if self.slacks else 0)

    def _normal_matrix(self, groups: Groups) -> Floats:
        stretch, tail = self.stretch[groups.labels], self.rotation.tail
        matrix: Floats
        if len(tail) == groups.count:
            plain = self.rows * (stretch * np.sqrt(1 + 2 * tail**2))
            matrix = plain @ plain.T
        else:
            plain = self.rows * stretch
            radial = groups.sums(plain * (np.sqrt(2) * tail))
            matrix = plain @ plain.T + radial @ radial.T
        matrix.flat[:: len(matrix) + 1] += self.stretch[self.first :] ** 2 if self.slacks else 0
        return matrix

    def scale(self, x: _Point) -> _Point:
        return self.cones.scaled(self.stretch, self.cones.boost(self.rotation, x))

    def divided(self, x: _Point) -> _Point:
        """The y whose product with `mean` is x."""
        mean, labels = self.mean, self.cones.labels
        head = (mean.head * x.head - self.cones.inner(mean.tail, x.tail)) / self.radius**2
        return _Point(head, (x.tail - head[labels] * mean.tail) / mean.head[labels])

    def solve(self, total: _Point, passes: int) -> tuple[_Point, _Point, Floats]:
        """Scaled primal and dual moves that add up to `total`, and the multipliers' move."""
        primal, change = total, np.zeros(len(self.rows))
        for _ in range(passes):
            more = self.system.solve(self.shortfall - self._margins(self.scale(primal)))
            dual = _Point(np.append(np.zeros(self.first), more[: self.slacks]), -more @ self.rows)
            primal, change = primal.plus(-1, self.scale(dual)), change + more
        return primal, total.plus(-1, primal), change

    def reach(self, move: _Point) -> float:
        """The longest step from `mean` that stays in the cones, up to 2."""
        seen = self.cones.boost(self.backward, move)
        speeds = (np.sqrt(self.cones.inner(seen.tail, seen.tail)) - seen.head) / self.radius
        return float(1 / np.maximum(speeds.max(), 0.5))


def least_sum_of_norms(
    rows: Floats, groups: Groups, tol: float, levels: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the predictor and the multipliers with the smallest duality gap that was reached.

    With `levels`, the rows are orthonormal, and their margins must equal those.
    """
    first, slacks = groups.count, len(rows) if levels is None else 0
    cones, norms = _Cones(groups, slacks), np.linalg.norm(rows, axis=1)
    dual = 1 / norms if levels is None else levels
    dual = 0.5 * dual / groups.norms(dual @ rows).max()
    level = dual.sum() / 10 if levels is None else np.abs(levels @ rows).max()
    x = _Point(np.append(np.full(first, level), level / dual[:slacks]), np.zeros(rows.shape[1]))
    best, best_gap = (x.tail, dual), np.inf
    # Rounding ends the iteration by leaving the cones, which shows as NaN.
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ITERATIONS):
            z = _Point(np.append(np.ones(first), dual[:slacks]), -dual @ rows)
            gap = _gap(rows, levels, groups, x.tail, dual)
            if gap < best_gap:
                best, best_gap = (x.tail, dual), gap
            if gap <= tol / 10:
                break
            newton = _Newton(rows, groups, cones, x, z, levels)
            primal_move, dual_move, change = _direction(newton, cones)
            step = min(1.0, 0.99 * newton.reach(primal_move), 0.99 * newton.reach(dual_move))
            if not (step > 1e-6 and np.isfinite(change).all()):
                break
            x, dual = x.plus(step, newton.scale(primal_move)), dual + step * change
    return _purified(rows, levels, groups, *best, best_gap)


def _gap(
    rows: Floats, levels: Floats | None, groups: Groups, predictor: Floats, dual: Floats
) -> float:
    if levels is None:
        margin, weight = (rows @ predictor).min(), dual.sum()
    else:
        margin, weight = 1, dual @ levels
        predictor = predictor + (levels - rows @ predictor) @ rows
    if not (margin > 0 and weight > 0):
        return np.inf
    value, bound = groups.norms(predictor).sum() / margin, weight / groups.norms(dual @ rows).max()
    return float(1 - bound / value)


def _direction(newton: _Newton, cones: _Cones) -> tuple[_Point, _Point, Floats]:
    mean = newton.mean
    primal, dual, _ = newton.solve(_Point(-mean.head, -mean.tail), passes=1)
    step = min(1.0, newton.reach(primal), newton.reach(dual))
    centre = (1 - step) ** 3 * (mean.head @ mean.head + mean.tail @ mean.tail) / cones.count
    bend = cones.product(primal, dual)
    total = newton.divided(_Point(centre - bend.head, -bend.tail)).plus(-1, mean)
    return newton.solve(total, passes=2)


def _purified(
    rows: Floats, levels: Floats | None, groups: Groups, predictor: Floats, dual: Floats, gap: float
) -> tuple[Floats, Floats]:
    """The same solution with exact zeros, if that loses nothing."""
    if not gap < 1e-3:
        return predictor, dual
    # Of each complementary pair, the relatively smaller one is on its way to zero.
    sizes, margins = groups.norms(predictor), rows @ predictor
    used = sizes / sizes.max() > 1 - groups.norms(dual @ rows)
    active = levels is not None or dual / dual.max() > margins / margins.min() - 1
    exact = polish(rows, groups, 1.0, predictor * used[groups.labels], dual * active, levels)
    return exact if _gap(rows, levels, groups, *exact) <= max(gap, 1e-13) else (predictor, dual)
