"""The Newton systems for the least loss: alone, plus a penalty, or within a ball.

The unknown is the predictor, in the rows' own basis. The penalty enters through
`Geometry.smoothed_value`, so any norm and any number of outputs will do. The systems are dense.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import lapack

from ibfast._problem.dense import TAKE_FEWER, NormalEquations, gram_root
from ibfast._problem.groups import Indices
from ibfast._problem.risk import Risk
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._geometry import Estimate, Geometry, SmoothedDual
from ibfast.solvers._methods import central_path

_LOWEST = 1e-14  # level, relative to the value that matters
_COPIES = 10  # of the Hessian, in memory at once
_FAR = 100  # a margin beyond which every loss is exponential, with room to spare
_MOST_ITERATIONS = 60
_NOISE = 1e-13  # in a sum of singular values or bounds that is near 1
_BALANCED = 1e-7  # a relative step in the ball's multiplier that leaves an error of its square
_NEAR = 0.1  # below it, only rounding keeps such a step from being half of the last


@dataclasses.dataclass
class Regulariser:
    """A convex term of the barrier at one point. Its Hessian is ``root() @ root().T``."""

    gradient: Floats
    root: Callable[[], Floats]
    drift: Floats  # the derivative of the level times the gradient in log level, over the level


class _Centre(central_path.BarrierPoint):
    """``factor * risk(stretch * predictor) / stretch`` plus a regulariser.

    If `soft`, the risk gives way to minus the one margin that has the same loss.
    """

    def __init__(
        self,
        rows: Rows,
        risk: Risk,
        predictor: Floats,
        term: Regulariser,
        factor: float,
        stretch: float = 1.0,
        soft: bool = False,
    ) -> None:
        self._rows, self._risk, self.predictor, self._term = rows, risk, predictor, term
        self._factor, self._stretch, self._gain, self._bend = factor, stretch, 1.0, 0.0
        self.margins = margins = stretch * rows.margins(predictor)
        if soft:
            margins = margins - max(margins.min() - _FAR, 0)
            overall = np.array([risk.tail.inverse(risk.log_total(margins))])
            shift, self._bend = -risk.tail.log_slopes(overall)[0], risk.tail.decay(overall)[0]
            self._slopes, self._gain = np.exp(risk.log_slopes(margins) + shift), math.exp(shift)
        else:
            self._slopes = risk.slopes(margins)
        self._pull = rows.combine(self._slopes)
        self.gradient = term.gradient - factor * self._pull
        self.sharpening = False  # whether the stretch is the inverse of the level

    def newton(self) -> Floats:
        hessian = self._risk.hessian(self._rows.examples, self._slopes, self._gain)
        hessian -= self._bend * np.outer(self._pull, self._pull)
        self._root = math.sqrt(self._factor * self._stretch) * gram_root(hessian)
        self._system = NormalEquations([self._root, self._term.root()])
        self._move = -self._system.solve(self.gradient)
        return self._move

    def tangent(self) -> Floats:
        sharper = self.sharpening * self._root @ (self.predictor @ self._root)
        return self._system.solve(sharper - self._term.drift)

    def estimate(self, gap: float, moved: bool = True) -> Estimate:
        """With the slopes as the Newton step would leave them."""
        slopes, change = self._slopes, self._stretch * self._rows.margins(self._move)
        dual = slopes - self._risk.curvature(slopes, change, self._gain)
        dual += self._bend * (slopes @ change) * slopes
        return Estimate(self.predictor + moved * self._move, dual, None, gap)


def _axes(norm: Geometry, size: int) -> Floats:
    require_memory("the interior-point method", _COPIES * size**2, TAKE_FEWER)
    return norm.encode(np.eye(size))


def penalised(norm: Geometry, rows: Rows, risk: Risk, strength: float) -> Iterator[Estimate]:
    """Yield ever better minimisers of the risk plus ``strength * norm ** p / p``, for p <= 2."""
    axes, first = _axes(norm, rows.size), risk.total(np.zeros(len(rows)))

    def barrier(predictor: Floats, level: float) -> _Centre | None:
        weight = level / (2 * norm.parts * strength)
        if (smooth := norm.smoothed_value(norm.encode(predictor), weight)) is None:
            return None
        gradient, drift = (norm.decode(one) / weight for one in (smooth.gradient, smooth.drift))
        term = Regulariser(gradient, lambda: smooth.root(axes) / math.sqrt(weight), drift)
        return _Centre(rows, risk, predictor, term, 1 / (strength * weight))

    for level, centre in central_path.centres(barrier, np.zeros(rows.size), first, 0, norm.parts):
        size = norm.rough_value(norm.encode(centre.predictor))
        gap = level / (risk.total(centre.margins) + strength * size**norm.p / norm.p)
        yield centre.estimate(gap)
        if gap < _LOWEST:
            return


def least_risk(rows: Rows, risk: Risk, free: Indices) -> Floats:
    """The minimiser among predictors that are zero outside the `free` coordinates."""
    origin, first = np.zeros(rows.size), risk.total(np.zeros(len(rows)))

    def barrier(predictor: Floats, level: float) -> _SubspaceNewton:
        return _SubspaceNewton(rows, risk, predictor, free, level)

    best = origin
    for _, centre in central_path.centres(barrier, origin, first, _LOWEST**1.5 * first):
        best = centre.predictor + centre.move
    return best


class _SubspaceNewton(central_path.BarrierPoint):
    def __init__(
        self, rows: Rows, risk: Risk, predictor: Floats, free: Indices, level: float
    ) -> None:
        self._rows, self._risk, self._free, self._level = rows, risk, free, level
        self.predictor, self._slopes = predictor, risk.slopes(rows.margins(predictor))
        self.gradient = -rows.combine(self._slopes) / level

    def newton(self) -> Floats:
        hessian = self._risk.hessian(self._rows.examples, self._slopes)
        self.move = solve_within(hessian, self._free, -self._level * self.gradient)
        return self.move

    def tangent(self) -> Floats:
        return np.zeros_like(self.move)


def solve_within(gram: Floats, free: Indices, values: Floats) -> Floats:
    """In the `free` coordinates alone. Directions whose curvature is lost in rounding stay put."""
    scales = np.sqrt(gram.diagonal()[free]) + np.finfo(float).tiny
    factor, order, rank, _ = lapack.dpstrf(gram[np.ix_(free, free)] / scales / scales[:, None])
    kept, solved = order[:rank] - 1, np.zeros(len(values))
    if rank:
        inner = lapack.dpotrs(factor[:rank, :rank], values[free[kept]] / scales[kept])[0]
        solved[free[kept]] = inner / scales[kept]
    return solved


Ball = Callable[[Floats], Regulariser | None]  # a barrier, which is None outside


def unit_ball(norm: Geometry, size: int) -> Ball:
    """The least of ``-sum(log(t**2 - s**2)) - parts * log(1 - sum(t**p))`` over bounds t.

    The s are the predictor's moduli or singular values. The best t are those of `smoothed_value`
    at the weight w with ``sum(t**p) + parts * p * w = 1``, so its derivatives give the barrier's.
    """
    axes, rate, last = _axes(norm, size), (2 + norm.p) * norm.parts, 1.0

    def term(smooth: SmoothedDual, weight: float, rim: Floats) -> Regulariser:
        gradient = norm.decode(smooth.gradient) / weight

        def root() -> Floats:
            return np.column_stack([smooth.root(axes) / math.sqrt(weight), norm.decode(rim)])

        return Regulariser(gradient, root, gradient)

    def barrier(predictor: Floats) -> Regulariser | None:
        nonlocal last
        point = norm.encode(predictor)
        if norm.p == math.inf:
            smooth = norm.smoothed_value(point, 1.0)
            return None if smooth is None else term(smooth, 1.0, 0 * point)
        weight, step = min(last, 1 / rate), math.inf
        for _ in range(_MOST_ITERATIONS):
            if (smooth := norm.smoothed_value(point, weight)) is None:
                break
            # sum(t**p) is point @ gradient + 2 * parts * weight.
            excess = point @ smooth.gradient + rate * weight - 1
            if not (slope := point @ smooth.drift + rate * weight) > 0:  # only by rounding
                break
            stalled = abs(step) < 2 * abs(excess / slope) < _NEAR
            if abs(step) < _BALANCED or abs(excess) < _NOISE or stalled:
                last, scale = weight, math.sqrt(norm.p / (weight * slope))
                return term(smooth, weight, scale * (smooth.gradient - smooth.drift))
            if (step := float(excess / slope)) >= 1:  # the sum exceeds 1 even at a weight of zero
                break
            weight *= 1 - step
        return None

    return barrier


def within_ball(
    ball: Ball, count: int, first: float, rows: Rows, risk: Risk, radius: float
) -> Iterator[Estimate]:
    """Yield ever better minimisers of the risk of `radius` times a predictor in the ball.

    Its barrier has `count` logarithms, and `first` is about the most that a margin can be in it.
    A large radius makes the risk sharp, so the radius rises as the level falls.
    """

    def barrier(predictor: Floats, level: float) -> _Centre | None:
        if (term := ball(predictor)) is None:
            return None
        centre = _Centre(rows, risk, predictor, term, count / level, min(radius, 1 / level), True)
        centre.sharpening = level * radius > 1
        return centre

    least = min(first, 1 / radius)  # the size of a margin that matters, over the radius
    path = central_path.centres(barrier, np.zeros(rows.size), first, _LOWEST * least, count)
    for level, centre in path:
        gap = level / max(float(rows.margins(centre.predictor).min()), least)
        yield centre.estimate(gap, moved=False)
