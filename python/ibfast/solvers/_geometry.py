"""What the methods and the checker need to know of a penalty."""

import abc
import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ibfast._problem.basis import Basis, for_outputs, with_intercept
from ibfast._problem.groups import Groups, Indices
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import conjugate, length
from ibfast._util.checks import Floats, Shape

# A root turns noise of 1e-12 in the zeros into a residual of 1e-6 or far more. So for p < 1, the
# predictor is also tried without its moduli below this share of the largest.
NOISE = 1e-10


def plain_basis(example: Shape, outputs: int, intercept: bool) -> Basis:
    """The caller's own coordinates, laid flat: each output's entries, and then its intercept."""
    basis = for_outputs(Basis(example), outputs)
    return with_intercept(basis) if intercept else basis


class Estimate(NamedTuple):
    """A method's proposal. The multipliers are ``dual + tail``, up to a positive factor."""

    predictor: Floats
    dual: Floats
    tail: Floats | None = None
    gap: float = 0.0  # what the method expects, which says only whether a check is worth its cost

    def finite(self) -> bool:
        return all(part is None or np.isfinite(part).all() for part in self[:3])


class SmoothedDual(abc.ABC):
    """A smooth, convex stand-in for ``dual_norm ** q / q``, near one point. See `smoothing`."""

    gradient: Floats
    drift: Floats  # the gradient's derivative in the log of the barrier's weight

    @abc.abstractmethod
    def root(self, rows: Floats) -> Floats:
        """A matrix R with ``R @ R.T = rows @ hessian @ rows.T``."""

    @abc.abstractmethod
    def times(self, vector: Floats) -> Floats:
        """``hessian @ vector``."""


class Geometry(abc.ABC):
    """A norm or quasi-norm for predictors of one shape, on coordinates in `basis`."""

    basis: Basis
    parts: int  # how many moduli or singular values the dual norm looks at
    convex, p = True, 1.0

    @abc.abstractmethod
    def value(self, predictor: Floats) -> float: ...

    @abc.abstractmethod
    def dual_norm(self, gradient: Floats) -> float: ...

    @abc.abstractmethod
    def smoothed(self, gradient: Floats, weight: float) -> SmoothedDual | None:
        """With a barrier of this weight. None means that the point is outside its domain."""

    @abc.abstractmethod
    def smoothed_value(self, predictor: Floats, weight: float) -> SmoothedDual | None:
        """The same for ``value ** p / p``, which for p = inf is a barrier for the unit ball."""

    def rough_value(self, predictor: Floats) -> float:
        """The value's order of magnitude, at little cost."""
        return self.value(predictor)

    def sparse(
        self, rows: Floats, levels: Floats, predictor: Floats, dual: Floats, pull: Floats
    ) -> tuple[Floats, Floats] | None:
        """A nearby solution of ``rows @ predictor = levels`` with exact zeros, if any are due.

        It comes with the rows' multipliers, and is only as good as its guess of the zeros.
        """
        return None

    def reported(
        self, predictor: Floats, value: float, bound: float | None, pull: Floats
    ) -> tuple[float, float | None]:
        """The penalty's value and bound, where this norm only stands in for it."""
        return value, bound

    def with_intercept(self) -> "Geometry":
        """The same penalty on the predictor and its intercept together."""
        raise ValueError("intercept is True, which a penalty of bounded kernels does not take")

    def encode(self, flat: Floats) -> Floats:
        """From the coordinates of `plain_basis`."""
        if self.basis.has_intercept:
            return self.basis.convert(flat, self._plain)
        return self.basis.encode(flat.reshape(*flat.shape[:-1], *self.basis.shape))

    def decode(self, coordinates: Floats) -> Floats:
        if self.basis.has_intercept:
            return self._plain.convert(coordinates, self.basis)
        return self.basis.decode(coordinates).reshape(coordinates.shape)

    @functools.cached_property
    def _plain(self) -> Basis:
        return plain_basis(self.basis.example, self.basis.outputs, intercept=True)

    def residual(self, predictor: Floats, margins: Floats, weights: Floats, pull: Floats) -> float:
        """How far a predictor with positive margins is from stationary.

        The multipliers are in proportion to `weights`, and `pull` is the rows' sum under those.
        """
        bound = weights.sum() / (self.dual_norm(pull) or math.nan)
        return float(np.maximum(1 - bound * margins.min() / self.value(predictor), 0))


class Condition(NamedTuple):
    """At a stationary point, the linear map `weigh` takes the rows' weighted sum to `target`."""

    weigh: Callable[[Floats], Floats]  # along the last axis
    transposed: Callable[[Floats], Floats]
    target: Floats


class Family(Geometry):
    """The p-norm of some moduli of the predictor. For p < 1 it is not convex."""

    def __init__(self, basis: Basis, p: float) -> None:
        self.basis, self.p, self.convex = basis, p, p >= 1

    def with_intercept(self) -> Self:
        return type(self)(with_intercept(self.basis), self.p)

    def like(self, p: float) -> Self:
        return type(self)(self.basis, p)

    def smoothed_value(self, predictor: Floats, weight: float) -> SmoothedDual | None:
        return self._dual.smoothed(predictor, weight)

    @functools.cached_property
    def _dual(self) -> Self:
        return self.like(conjugate(self.p))

    @abc.abstractmethod
    def condition(self, predictor: Floats) -> Condition:
        """The paper's, times each modulus, so that no threshold decides which ones are zero."""

    @abc.abstractmethod
    def pruned(self, predictor: Floats, share: float) -> Floats:
        """Without its parts whose moduli are below this share of the largest."""

    @abc.abstractmethod
    def descend(self, rows: Rows, around: Floats, margins: Floats) -> Floats:
        """A separating predictor that minimises a bound on the penalty which is tight at `around`.

        `margins` says which rows are likely to be active.
        """

    @abc.abstractmethod
    def descend_fit(self, rows: Floats, targets: Floats, around: Floats) -> Floats:
        """The same among predictors with ``rows @ predictor = targets``, as `around` is one."""

    def cost(self, rows: Rows, predictor: Floats) -> float:
        """The penalty at a smallest margin of 1."""
        margin = rows.margins(predictor).min()
        return self.value(predictor / margin) if margin > 0 else math.inf

    def residual(self, predictor: Floats, margins: Floats, weights: Floats, pull: Floats) -> float:
        if self.convex:
            return super().residual(predictor, margins, weights, pull)
        weigh, _, target = self.condition(predictor / margins.min())
        reached = np.append(weigh(pull), weights @ (margins / margins.min() - 1))
        reached, target = reached / (length(reached) or 1), np.append(target, 0) / length(target)
        return length(target - reached * max(reached @ target, 0))


class Grouped(Family):
    """A family whose moduli belong to fixed groups of coordinates."""

    groups: Groups
    gains: Floats  # one per group: the penalty is the p-norm of the groups' norms times these

    @abc.abstractmethod
    def tangent(self, around: Floats) -> tuple["Grouped", Indices, Floats]:
        """A 1-norm, the coordinates that are not zero, and units for those.

        In these units, the penalty's tangent is in proportion to that norm.
        """

    @abc.abstractmethod
    def inner_ball(self, around: Floats) -> tuple["Grouped", Indices, Floats]:
        """The same, in units in which that norm's unit ball is where the tangent is at most 1."""
