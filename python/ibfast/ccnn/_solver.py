"""Minimises a convex loss over a ball of the nuclear norm, and stops on the duality gap.

The ball of radius R is the set of products V U' with |U|^2 + |V|^2 + s^2 = 2 R, where s takes up
any slack. So L-BFGS on that sphere needs no projection. The sphere has saddle points, and U may
have too few columns; a step along the convex problem's own gradient leaves both kinds of trap.
A few passes of stochastic steps may come first, and lower the loss as far as dozens of others.
"""

import collections
import dataclasses
import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from ibfast._util.checks import Floats
from ibfast._util.progress import Progress
from ibfast.ccnn._objective import Evaluation, LayerLoss
from ibfast.ccnn._plan import Plan
from ibfast.ccnn._preconditioner import Preconditioner

_MEMORY = 20  # steps that L-BFGS remembers
_PATIENCE = 40  # passes in which the gap must fall, or else the factors start afresh
_MOST_FAILURES = 3  # fresh starts in a row, within which the gap or the loss must make headway
# The loss is level once this many passes gain less than this share of all that was gained. Accuracy
# on new images had stopped rising by then, on digits, clothes and photographs.
_LEVEL_PASSES, _LEVEL_SHARE = 5, 0.004
_NO_SLOPE = 1e-5  # of the loss at 0, where the features' rounding errors could explain it
_RANK = 32  # columns of the first factors
_EPOCHS, _BATCHES = 6, 40  # after so many stochastic steps, L-BFGS gains more in a pass
# A first stochastic step's length in the Hessian's norm. At 0.2 they diverged on photographs.
_STEP = 0.08
_MOMENTUM = 0.8
_MULTIPLIER = 0.3  # times the loss over the radius: about what the constraint's is at an optimum


@dataclasses.dataclass(frozen=True)
class Iterate:
    coefficients: Floats
    evaluation: Evaluation
    steepest: float  # the gradient's largest singular value
    multiplier: float  # of the constraint, as estimated here
    gap: float

    @property
    def loss(self) -> float:
        return self.evaluation.loss


def solve(loss: LayerLoss, plan: Plan, warm: bool, bar: Progress) -> tuple[Iterate, float, int]:
    """Return the iterate with the least gap or, if quick, loss, the radius, and the passes.

    A `warm` start takes stochastic steps, for which the examples must be many, and shuffled.
    """
    search = _Search(loss, plan, bar)
    latest, radius, failures = search.best, search.radius, 0
    gap, value = latest.gap, latest.loss  # at the last headway, so that small gains add up
    while not search.done and failures < _MOST_FAILURES:
        point = _factors(latest, radius, loss.design.positions)
        if warm and search.passes == 1 and plan.max_iter > 2 * _EPOCHS:
            point = search.warm_start(point)
        latest = search.descend(point)
        failures += 1
        if search.best.gap <= 0.9 * gap or latest.loss <= value * (1 - plan.tol / 100):
            gap, value, failures = search.best.gap, latest.loss, 0
    return search.best, radius, search.passes


def leading_filters(found: Iterate, count: int) -> Floats:
    """Singular vectors on the feature side. Beyond the rank, the gradient's take their place."""
    weight = 1e-6 * (np.linalg.norm(found.coefficients) or 1) / (found.steepest or 1)
    moved = found.coefficients - weight * found.evaluation.gradient
    return np.asarray(linalg.svd(moved, full_matrices=count > len(moved))[2][:count].T)


def _factors(at: Iterate, radius: float, positions: int) -> Floats:
    """A short gradient step from `at`, as a point of the sphere: U over V, flat, and then s."""
    excess = at.gap / radius
    step = min(1 / (positions * max(at.evaluation.curvature, 1e-12)), radius / at.steepest)
    left, values, right = linalg.svd(
        at.coefficients - step * at.evaluation.gradient, full_matrices=False
    )
    values -= step * max(at.multiplier, 0)
    rank = (
        max(_RANK, 2 * int((values > 1e-3 * radius / _RANK).sum()))
        if at.coefficients.any()
        else _RANK
    )
    # A column of zeros, or no slack at all, would stay so for ever.
    floor = 0.01 * step * excess
    values = np.maximum(values[:rank], floor)
    factors = np.vstack([right[:rank].T, left[:, :rank]]) * np.sqrt(values)
    point = np.append(factors, math.sqrt(2 * max(radius - values.sum(), floor)))
    return _on_sphere(point, radius)


def _on_sphere(point: Floats, radius: float) -> Floats:
    return point * math.sqrt(2 * radius / (point @ point))


def _spectral_norm(matrix: Floats) -> float:
    gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    return math.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0))


class _Search:
    def __init__(self, loss: LayerLoss, plan: Plan, bar: Progress) -> None:
        self._loss, self.radius, self._plan, self._bar = loss, plan.radius, plan, bar
        self._preconditioner = Preconditioner(loss.design.sample())
        self._split = loss.shape[1]
        self._losses: list[float] = []
        self.best = zero = self._evaluate(np.zeros(loss.shape))
        # An intercept's slope says nothing of the features' strength.
        slope = _spectral_norm(loss.design.without_intercept(zero.evaluation.gradient))
        if slope > _NO_SLOPE:
            self.radius = max(self.radius, plan.reach / slope)
            self.best = dataclasses.replace(zero, gap=self.radius * zero.steepest)

    @property
    def passes(self) -> int:
        return len(self._losses)

    @property
    def done(self) -> bool:
        plan, best = self._plan, self.best
        if best.gap <= plan.tol * best.loss or self.passes >= plan.max_iter:
            return True
        lately = min(self._losses[:-_LEVEL_PASSES], default=math.inf) - best.loss
        return plan.quick and 0 < lately < _LEVEL_SHARE * (self._losses[0] - best.loss)

    def warm_start(self, point: Floats) -> Floats:
        """Preconditioned stochastic steps with Nesterov's momentum, whose length falls to zero."""
        design = self._loss.design
        lengths = iter(np.linspace(_STEP, 0, _EPOCHS * _BATCHES, endpoint=False))
        momentum, recent = np.zeros_like(point), self.best.loss
        for _ in range(_EPOCHS):
            for batch in design.batches(math.ceil(design.count / _BATCHES)):
                found = self._loss(self._coefficients(point), batch)
                slope = self._slope(point, found.gradient)
                momentum += (1 - _MOMENTUM) * (slope - momentum)
                slope += _MOMENTUM * (momentum - slope)
                recent += (1 - _MOMENTUM) * (found.loss - recent)
                # The loss stands in for the curvature, which would vanish after a step too far.
                curvature = recent / len(self._loss.contrasts)
                move = self._metric(point, curvature, _MULTIPLIER * recent / self.radius)(slope)
                if (square := move @ slope) > 0:
                    point = _on_sphere(
                        point - next(lengths) / math.sqrt(square) * move, self.radius
                    )
            self._losses.append(recent)
            self._bar.update(self.passes, loss=recent)
        return point

    def descend(self, point: Floats) -> Iterate:
        """L-BFGS from `point`, for as long as it makes progress."""
        here, slope = self._visit(point)
        history: collections.deque[tuple[Floats, Floats]] = collections.deque(maxlen=_MEMORY)
        mark, marked = here, self.passes
        while not self.done and self.passes < marked + _PATIENCE:
            direction = -self._inverse_hessian(point, here, history, slope)
            decrease = direction @ slope
            if not decrease < 0:
                break
            step = min(1, 0.5 * math.sqrt(2 * self.radius / (direction @ direction)))
            for _ in range(10):
                trial = _on_sphere(point + step * direction, self.radius)
                there, new_slope = self._visit(trial)
                if self.done or there.loss <= here.loss + 1e-4 * step * decrease:
                    break
                step *= 0.4
            else:
                break
            move, change = trial - point, new_slope - slope
            if move @ change > 0:
                history.append((move, change))
            point, here, slope = trial, there, new_slope
            if here.gap < 0.7 * mark.gap or here.loss < mark.loss - 0.1 * min(here.gap, here.loss):
                mark, marked = here, self.passes
        return here

    def _inverse_hessian(
        self,
        point: Floats,
        here: Iterate,
        history: collections.deque[tuple[Floats, Floats]],
        slope: Floats,
    ) -> Floats:
        damping = max(here.multiplier, here.steepest / 2)
        tangent_guess = self._metric(point, here.evaluation.curvature, damping)
        result, shares = slope.copy(), []
        for move, change in reversed(history):
            shares.append(move @ result / (move @ change))
            result -= shares[-1] * change
        result = tangent_guess(result)
        if history:
            move, change = history[-1]
            result *= move @ change / (change @ tangent_guess(change))
        for move, change in history:
            result += (shares.pop() - change @ result / (move @ change)) * move
        return np.asarray(result - point * (result @ point) / (point @ point))

    def _metric(
        self, point: Floats, curvature: float, damping: float
    ) -> Callable[[Floats], Floats]:
        """The preconditioner, as a map from slopes to moves along the sphere."""

        def solve(values: Floats) -> Floats:
            parts = self._matrix(point), self._matrix(values)
            found = self._preconditioner.solve(*parts, self._split, curvature, damping)
            return np.append(found, values[-1] / damping)

        # Moving along the preconditioned normal, and not the plain one, keeps the metric's shape.
        normal = solve(point)
        return lambda values: solve(values) - normal * (normal @ values) / (normal @ point)

    def _matrix(self, point: Floats) -> Floats:
        return point[:-1].reshape(sum(self._loss.shape), -1)

    def _coefficients(self, point: Floats) -> Floats:
        filters, readout = np.split(self._matrix(point), [self._split])
        return readout @ filters.T

    def _slope(self, point: Floats, gradient: Floats) -> Floats:
        """In the factors, from the gradient in the coefficients."""
        filters, readout = np.split(self._matrix(point), [self._split])
        return np.append(np.vstack([gradient.T @ readout, gradient @ filters]), 0)

    def _visit(self, point: Floats) -> tuple[Iterate, Floats]:
        """The iterate at a point of the sphere, and the loss's slope along the sphere."""
        found = self._evaluate(self._coefficients(point))
        if self._plan.quick:
            better = found.loss < self.best.loss
        else:
            tighter = found.gap * self.best.loss < self.best.gap * found.loss
            better = tighter or found.loss < self.best.loss - self.best.gap / 2
        if better:
            self.best = found
        return found, self._slope(point, found.evaluation.gradient) + found.multiplier * point

    def _evaluate(self, coefficients: Floats) -> Iterate:
        evaluation = self._loss(coefficients)
        gradient = evaluation.gradient
        steepest = _spectral_norm(gradient)
        multiplier = -float(np.vdot(gradient, coefficients)) / self.radius
        gap = max(self.radius * (steepest - multiplier), 0)
        self._losses.append(evaluation.loss)
        self._bar.update(self.passes, loss=evaluation.loss, gap=gap)
        return Iterate(coefficients, evaluation, steepest, multiplier, gap)
