"""The check of weights that are to be a linear network's limit.

A flow only supplies a witness: its multipliers, and their sum of the rows. A wrong one can cost a
success, but never earn one.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._checker.linear import Checker

# In a large column that sum cancels to almost nothing, which no float64 multipliers can express. So
# it counts if it is the multipliers' sum over data that differ from X by this relative error.
_DATA_ROUNDING = 16 * np.finfo(float).eps


def within_rounding(claimed: Floats, total: Floats, terms: Floats) -> Floats:
    """The nearest to `claimed` that rounding allows for a sum, given its terms' summed sizes."""
    slack = _DATA_ROUNDING * terms
    return np.asarray(np.clip(claimed, total - slack, total + slack))


def weight_residual(weights: Floats, vjp: Floats, slack: float, degree: float) -> float:
    """That of `weight_stationarity`, for the best multiple of given multipliers.

    `vjp` is their sum of the margins' gradients, and `slack` their sum of the margins'
    excess over the least.
    """
    size = length(weights)
    reached = np.append(vjp, slack * degree / size)
    reached /= length(reached)
    target = np.append(weights / size, 0)
    return length(target - reached * max(float(reached @ target), 0))


def limit_residual(
    check: Checker,
    weights: Floats,
    beta: Floats,
    pull_back: Callable[[Floats], Floats],
    degree: float,
    witness: tuple[Floats, Floats],
    separable: NDArray[np.bool_] | None,
) -> float:
    """How far flat weights with the predictor `beta` are from stationary.

    The witness has a multiplier for each row. Where classes overlap, only the `separable` rows have
    margins to widen; the others keep theirs, so their multipliers have either sign.
    """
    (dual, gradient), own = witness, slice(None) if separable is None else separable
    if not (np.isfinite(beta).all() and dual[own].min() >= 0 and dual[own].max() > 0):
        return math.inf
    margins = (check.margins(beta) if separable is None else check.all_margins(beta))[own]
    if not margins.min() > 0:
        return math.inf
    table = check.by_example(dual)
    vjp = pull_back(within_rounding(gradient, check.pull(table), check.terms(table)))
    residual = weight_residual(weights, vjp, float(dual[own] @ (margins - margins.min())), degree)
    residual = max(residual, abs(margins.min() - 1) * (separable is None))
    return residual if math.isfinite(residual) else math.inf
