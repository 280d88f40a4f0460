"""Whether a flow has reached its limit, judged from the returned weights on the caller's data.

The flow only supplies a witness, its multipliers and their pull. A wrong one can cost a success,
but never earn one.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.labels import Targets
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.networks import Network
from ibfast.solvers._penalty import Geometry

# Over a large column the pull cancels to almost nothing, which no float64 multipliers can express.
# So it counts if it is the multipliers' sum over data that differs from X by this relative error.
_DATA_ROUNDING = 16 * np.finfo(float).eps


def weight_residual(weights: Floats, gradient: Floats, slack: float, degree: float) -> float:
    """That of `weight_stationarity`, for the best multiple of given multipliers.

    `gradient` is their sum of the margins' gradients, and `slack` their sum of the margins'
    excess over the least.
    """
    size = length(weights)
    reached = np.append(gradient, slack * degree / size)
    reached /= length(reached)
    target = np.append(weights / size, 0)
    return length(target - reached * max(float(reached @ target), 0))


def limit_residual(
    net: Network,
    layers: list[Floats],
    examples: NDArray[Any],
    targets: Targets,
    geometry: Geometry | None,
    dual: Floats,
    pull: Floats,
) -> float:
    """The larger of the residuals of the weights and of the predictor.

    `dual` is (N,), or (N, outputs) with zeros for each example's own class. `pull` has the
    predictor's shape.
    """
    flat, beta = examples.reshape(len(examples), -1), np.asarray(net.predictor(layers), np.float64)
    scores = np.einsum("nd,kd->nk", flat, beta.reshape(targets.outputs, -1))
    dual = dual.reshape(scores.shape)
    if targets.labels is None:
        margins, used = scores * targets.signs[:, None], np.ones(scores.shape, bool)
        signed = dual * targets.signs[:, None]
    else:
        used = np.arange(targets.outputs) != targets.labels[:, None]
        margins = scores[~used][:, None] - scores
        signed = np.where(used, -dual, dual.sum(axis=1, keepdims=True))
    margins, multipliers = margins[used], dual[used]
    if not (margins.min() > 0 and multipliers.min() >= 0):
        return math.inf
    support = np.flatnonzero(dual.any(axis=1))
    signed, heavy = signed[support].T, flat[support].astype(np.float64)
    exact, rounding = signed @ heavy, _DATA_ROUNDING * (np.abs(signed) @ np.abs(heavy))
    pull = np.clip(pull.reshape(exact.shape), exact - rounding, exact + rounding)
    gradient = net.backward(layers, pull.reshape(beta.shape))
    residual = weight_residual(
        np.concatenate([np.ravel(layer) for layer in layers]),
        np.concatenate([np.ravel(layer) for layer in gradient]),
        float(multipliers @ (margins - margins.min())),
        net.degree,
    )
    if geometry is not None:
        basis = geometry.basis
        predictor, pull = (basis.encode(one.reshape(basis.shape)) for one in (beta, pull))
        residual = float(
            np.maximum(residual, geometry.residual(predictor, margins, multipliers, pull))
        )
    return residual if math.isfinite(residual) else math.inf
