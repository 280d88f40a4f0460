"""The checks of a predictor that is to have the least loss, alone or with a penalty.

For any slopes q that the loss can have, and any predictor b, Fenchel's inequality gives

    loss(b) >= risk.least(q) - b @ (the rows' sum under q).
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.entries import Entries
from ibfast._problem.labels import Targets
from ibfast._problem.risk import Risk
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._checker.judged import Judged, Violation, of_margins, sealed
from ibfast.solvers._checker.linear import Checker
from ibfast.solvers._geometry import Estimate, Geometry
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import scaled_dual

# A margin is zero if it is so exactly once each entry of X changes by at most this share.
_TIE = 1e-12
_LEAST_SHARE = 1e-9  # of some column's terms, that each row must have in a proof of overlap


class Decay(NamedTuple):
    """The penalty ``strength * norm ** power / power``, where the power is 1 or 2."""

    norm: Geometry
    strength: float
    power: int

    def value(self, beta: Floats) -> float:
        return self.strength * self.norm.value(self.norm.encode(beta)) ** self.power / self.power


class _OnEntries:
    """What `judge_decay` needs of a `Checker`. These sums have one term each, or a few."""

    def __init__(self, examples: Entries) -> None:
        self._examples, self.all_margins, self.by_example = examples, examples.of, np.asarray

    def pull(self, dual: Floats, size: float) -> Floats:
        return self._examples.summed(dual).ravel()

    def solution(self, beta: Floats, value: float, bound: float, dual: Floats, _: None) -> Solution:
        return Solution(beta.reshape(self._examples.matrix), value, bound, dual, False)


def checker_of(examples: NDArray[Any] | Entries, targets: Targets, plain: Basis) -> Any:
    if isinstance(examples, Entries):
        return _OnEntries(examples)
    return Checker(examples, targets, plain.has_intercept)


def judge_decay(
    check: Checker, risk: Risk, decay: Decay, found: Estimate, tol: float, paid: float | None = None
) -> Judged:
    """As the least loss plus the penalty, or plus what a network `paid` in its place.

    The multipliers have one value for each row.
    """
    loss = risk.total(check.all_margins(found.predictor))
    value = loss + (decay.value(found.predictor) if paid is None else paid)
    slopes = risk.feasible(found.dual)
    dual = check.by_example(slopes)
    # Only errors that are notable beside the penalty's slope need exact sums.
    steepest = decay.norm.dual_norm(decay.norm.encode(check.pull(dual, size=1e4 * decay.strength)))
    if decay.power == 2:
        bound = risk.least(slopes) - steepest**2 / (2 * decay.strength)
    else:
        factor = min(1, decay.strength / (steepest or decay.strength))
        bound, dual = risk.least(factor * slopes), factor * dual
    solution = check.solution(found.predictor, value, bound, dual, None)
    gap = abs(value - bound) / (value or 1)
    return sealed(
        dataclasses.replace(solution, loss=loss), Violation(0, ""), "duality gap", gap, tol
    )


class Ray(NamedTuple):
    """A method's proposal for classes that overlap. Masks and weights have one value per row."""

    separable: NDArray[np.bool_]
    proof: Floats  # positive on the other rows, which it cancels
    offset: Floats
    slopes: Floats  # which also cancel those rows, and bound their loss


def judge_ray(
    check: Checker, risk: Risk, norm: Geometry, ray: Ray, direction: Estimate, tol: float
) -> Judged:
    """The direction is to have the least norm with margins of 1 or more, and of 0 on the rest."""
    beta, separable, rest = direction.predictor, ray.separable, risk.without(ray.separable)
    margins, sizes = check.all_margins(beta), check.sizes(beta)
    violation = of_margins(margins.min(where=separable, initial=1))
    if not ((np.abs(margins) <= _TIE * sizes) == ~separable).all():
        violation = Violation(math.inf, "rounding hides which margins of the direction are zero")
    proof, slopes = check.by_example(ray.proof), risk.feasible(ray.slopes * ~separable)
    if not (check.overlap(proof) and ((check.shares(proof) > _LEAST_SHARE) == ~separable).all()):
        violation = Violation(math.inf, "some examples were neither separated nor shown to overlap")

    loss = rest.total(check.all_margins(ray.offset))
    least = rest.least(slopes) if check.overlap(check.by_example(slopes)) else 0.0
    value, bound, factor = norm.value(norm.encode(beta)), 0.0, 0.0
    dual, tail = direction.dual, 0 * direction.dual if direction.tail is None else direction.tail
    if separable.any() and dual[separable].min() >= 0:
        pull = check.pull(check.by_example(dual), check.by_example(tail))
        factor = 1 / (norm.dual_norm(norm.encode(pull)) or math.inf)
        bound = factor * float(dual[separable].sum())
    solution = dataclasses.replace(
        check.solution(beta, value, bound, *map(check.by_example, scaled_dual(dual, tail, factor))),
        offset=check.plain.decode(ray.offset),
        offset_intercept=check.intercept_of(ray.offset),
        separable=check.by_example(separable),
        overlap=proof / proof.sum(),
        loss=loss,
        # Then the separated rows' losses are lost in rounding, with much to spare.
        _reach=1e3 * (1 + float(np.abs(check.all_margins(ray.offset)).max())),
    )
    gap = max(abs(value - bound) / (value or 1), abs(1 - least / loss))
    return sealed(solution, violation, "duality gap", gap, tol)


def decay_residual(weights: Floats, descent: Floats, decay: float) -> float:
    """``|descent / decay - weights| / |weights|``, at most 1. `descent` is minus the gradient."""
    if not (weights.any() or descent.any()):
        return 0.0
    return float(np.fmin(length(descent / decay - weights) / (length(weights) or math.nan), 1))


def excess(value: float, least: float) -> float:
    """The share of a value by which it exceeds the least."""
    return float(np.fmin(abs(1 - least / value), 1)) if value else 0.0
