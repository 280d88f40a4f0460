"""Why a run of steps has not separated classes that its network could, and what to change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast.networks import MLP, Layered
from ibfast.training import Run

_FEW_STEPS = 1000  # a shorter run may fail to separate even well-scaled data
# Descent's steps grow with the squares of these ratios. Raw iris, which stalls, has an offset of 7.
_FAR, _UNEVEN = 3, 10
_USUAL_SIZES = 0.03, 30  # of the entries of X, for which the default `init` is made


def how_to_separate(run: Run, X: NDArray[Any]) -> str:
    net = run.net
    if run._optimizer is None:  # a flow has given its own cause
        return ""
    if run.steps < _FEW_STEPS and run.stop_reason == "steps":
        return "Raise steps."
    if not isinstance(net, MLP | Layered):
        return "Raise steps, unless this network cannot separate them."
    option = "bias" if isinstance(net, MLP) else "intercept"
    remedy = "Standardise each column, as sklearn.preprocessing.scale does"
    remedy += "." if getattr(net, option) else f", and set {option}=True."
    further = "raise steps"
    if isinstance(net, MLP) and net.depth > 1:
        further += " and width, with init=1"  # which keeps the neurons' kinks spread out
    if trouble := _trouble(X):
        return f"{trouble}, which can stall descent. {remedy} If that is not enough, {further}."
    return f"Descent is slow here, or has stalled. {remedy} Then {further}."


def _trouble(X: NDArray[Any]) -> str:
    """How the data are far from standardised, if they are."""
    flat = X.reshape(len(X), -1)
    spreads = flat.std(axis=0, dtype=np.float64)
    varying = spreads > 0
    if not varying.any():
        return ""
    means, spreads = flat.mean(axis=0, dtype=np.float64)[varying], spreads[varying]
    if (offset := np.linalg.norm(means) / np.linalg.norm(spreads)) > _FAR:
        return f"The data are far from the origin, by {offset:.3g} times their spread"
    if spreads.max() > _UNEVEN * spreads.min():
        return f"The columns of X range in spread from {spreads.min():.2g} to {spreads.max():.2g}"
    if not _USUAL_SIZES[0] < spreads.max() < _USUAL_SIZES[1]:
        return f"The spread of X is {spreads.max():.2g}, far from 1"
    return ""
