"""Stops the flow of a network that is too narrow for the best fit of classes that overlap.

Such a flow has no goal within reach, and would crawl on for all of its steps.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ibfast._comparison._result import Comparison
from ibfast._flow import flow
from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast.networks import FullyConnected, Network

_RANK = 1e-6  # singular values below this share of the largest are the solver's error
_STAGE, _MOST_STAGES = 10.0, 24  # each stage is that many times as long as the last
_HEADWAY = 0.01  # of the loss above its infimum; a flow that gets there loses most of it in a stage
_ROUGH = 1e-2  # a tolerance for such a flow, which the loss meets far better than the weights do


class Stall(NamedTuple):
    options: dict[str, Any]  # for a flow that ends once the loss has levelled off
    advice: str


def stall_of(
    net: Network, X: Any, y: ArrayLike, options: dict[str, Any], compare: Callable[..., Comparison]
) -> Stall | None:
    """None unless the flow with these options is to go to its limit, and would stall."""
    goal = options.get("time"), options.get("log_loss"), options.get("weight_decay") or None
    if not isinstance(net, FullyConnected) or net.depth == 1 or goal != (None,) * 3:
        return None
    if net.width is None or (width := int(np.min(net.width))) >= net.outputs - 1:
        return None
    shared = {key: options[key] for key in options.keys() & {"loss", "init", "seed", "threads"}}
    run = flow(net, X, y, time=0, progress=False, **shared)
    ray = compare(net, X, y, run=run).solution
    if ray is None or ray.loss is None or not ray.converged:
        return None
    parts = (ray.predictor, ray.intercept), (ray.offset, ray.offset_intercept)
    both = sum(unit(np.c_[beta.reshape(net.outputs, -1), b].ravel()) for beta, b in parts)
    if (rank := np.linalg.matrix_rank(np.reshape(both, (net.outputs, -1)), rtol=_RANK)) <= width:
        return None
    # Another ray may have a lower rank, so only the flow itself can tell.
    first = len(X) * (math.log(net.outputs) if run._loss == "logistic" else net.outputs - 1)
    time = 1 / (len(X) * float(np.abs(checks.examples(X)).max()) ** (2 / net.depth))
    excess = math.inf
    for _ in range(_MOST_STAGES):
        time, shared["init"] = time * _STAGE, run
        run = flow(net, X, y, time=time, tol=_ROUGH, progress=False, **shared)
        before, excess = excess, float(np.exp(run.log_loss)) - ray.loss
        if excess < _HEADWAY * (first - ray.loss):
            return None
        # Near the loss of zero weights, it is only the plateau of a small start.
        if (1 - _HEADWAY) * before < excess < (1 - _HEADWAY) * (first - ray.loss):
            advice = (
                f"The loss levelled off near {excess + ray.loss:.4g}, so the flow was stopped. The "
                f"solver's best fit has rank {rank}, which a width of {width} cannot give; set "
                f"width={net.outputs - 1} or more."
            )
            return Stall({"time": time, "tol": _ROUGH}, advice)
    return None
