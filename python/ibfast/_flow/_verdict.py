"""Whether a flow has reached its limit, judged from the returned weights on the caller's data.

The flow only supplies a witness: its multipliers, and their sum of the rows. A wrong one can cost a
success, but never earn one.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.labels import Targets
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers import Checker, Penalty, checked_penalty, stationarity
from ibfast.training import Run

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
    run: Run,
    examples: NDArray[Any],
    targets: Targets,
    plain: Basis,
    penalty: Penalty | None,
    witness: tuple[Floats, Floats],
    tol: float,
) -> float:
    """The larger of the residuals of the weights and, if those are within `tol`, of the predictor.

    The witness holds multipliers, of shape (N,) or (N, outputs), and their gradient in `plain`.
    """
    net, (dual, gradient), check = run.net, witness, Checker(examples, targets, plain.has_intercept)
    beta = plain.join(run.predictor, run.intercept)
    if not (np.isfinite(beta).all() and dual.min() >= 0 and dual.max() > 0):
        return math.inf
    margins = check.margins(beta)
    if not margins.min() > 0:
        return math.inf
    gradient = within_rounding(gradient, check.pull(dual), check.terms(dual))
    upstream = plain.decode(gradient).reshape(np.shape(net.predictor(run.weights)))
    vjp = net._pull_back(run.weights, upstream, plain.intercept(gradient))
    by_row = (
        dual if targets.labels is None else dual[~np.eye(dual.shape[1], dtype=bool)[targets.labels]]
    )
    residual = weight_residual(
        np.concatenate([np.ravel(layer) for layer in run.weights]),
        np.concatenate([np.ravel(layer) for layer in vjp]),
        float(by_row @ (margins - margins.min())),
        net.degree,
    )
    residual = float(np.maximum(residual, abs(margins.min() - 1)))
    if penalty is not None and residual <= tol:
        found = check.residual(checked_penalty(penalty)._geometry_on(plain), beta, dual)
        if not found <= tol:  # this finds multipliers with more digits
            y = targets.signs if targets.labels is None else targets.labels
            offset = run.intercept if plain.has_intercept else None
            found = stationarity(examples, y, run.predictor, penalty, intercept=offset).residual
        residual = float(np.maximum(residual, found))
    return residual if math.isfinite(residual) else math.inf
