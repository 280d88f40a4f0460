"""The largest eigenvalue of the loss's Hessian, by Lanczos's method on differences of gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.own_loss import Loss
from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model, layer_arrays
from ibfast.training._problem import pose

# Of the weights' norm. A step is shortened until it meets no kink and little change of curvature.
_LONGEST_STEP, _SHORTEST_STEP = 1e-3, 1e-10
_SETTLED = 1e-6  # the most by which two steps may differ; extrapolation then squares it
_USABLE = 1e-3  # the same, below which a product that never settles is still worth having
_ROUNDING = 2e-15  # relative, in a gradient that has passed through the log loss
_RESIDUAL = 1e-8  # of the eigenvector, relative; the eigenvalue's error is about its square
_DENSE = 20  # weights, up to which the whole Hessian takes no more products
_UNDERFLOW = -800  # a log loss at which the Hessian is zero in float64


def sharpness(
    net: Model,
    weights: Sequence[ArrayLike],
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "exponential",
    sample_weight: ArrayLike | None = None,
    threads: int | None = None,
) -> float:
    """Return the largest eigenvalue of the summed loss's Hessian in the weights.

    Plain descent is stable only while this is below ``2 / step_size``. Kinks add nothing to it, as
    in automatic differentiation. On a kink it is not defined; that warns, and gives NaN.

    Parameters
    ----------
    net, X, y, loss, sample_weight, threads
        As for `train`.
    weights : list of array_like

    Examples
    --------
    >>> round(ib.sharpness(ib.Diagonal(2), [[3], [4]], [[1]], [12], loss="squared"), 6)
    25.0
    """
    layers = layer_arrays("weights", weights)
    problem = pose(net, X, y, loss, layers, 0, 60, sample_weight=sample_weight, init_name="weights")
    return sharpness_at(problem.objective(resolve_threads(threads)), problem.start)


def sharpness_at(objective: core.Objective, weights: Floats) -> float:
    from scipy.sparse import linalg

    level = objective.measure(weights, with_gradient=False)[0]
    if not math.isfinite(level):
        raise ValueError("the loss is not finite at these weights, so it has no sharpness")
    if level < _UNDERFLOW:
        return 0.0
    # Gradients are in units of the loss, unless that is so small that it may be an exact fit.
    hessian, size = _Hessian(objective, weights, max(level, 0.0)), len(weights)
    try:
        if size <= _DENSE:
            matrix = np.array([hessian.times(axis) for axis in np.eye(size)])
            largest = np.linalg.eigvalsh(matrix + matrix.T)[-1] / 2
        else:
            first = unit(np.random.default_rng(0).standard_normal(size))
            if not (scale := length(hessian.times(first))):
                return 0.0
            # The shift keeps ARPACK's relative tolerance meaningful for an eigenvalue near zero.
            shifted = linalg.LinearOperator(
                (size, size), lambda v: hessian.times(v.ravel()) / scale + v.ravel(), dtype=float
            )
            found = linalg.eigsh(shifted, 1, which="LA", v0=first, tol=_RESIDUAL)[0][0]
            largest = (found - 1) * scale
    except _RoughError:
        warn_unconverged(
            "the sharpness is NaN, since the gradient jumps within rounding of these weights: they "
            "lie on a kink, or the gradient is not computed in float64"
        )
        return math.nan
    with np.errstate(over="ignore"):
        return float(largest * np.exp(hessian.level)) if largest else 0.0


class _RoughError(Exception):
    """No step gives a derivative of the gradient."""


class _Hessian:
    """In units of exp(level)."""

    def __init__(self, objective: core.Objective, weights: Floats, level: float) -> None:
        self._objective, self._weights, self.level = objective, weights, level
        self._reach = length(weights) or 1.0
        self._step = _LONGEST_STEP  # the last that served
        self._largest = 0.0  # among the products so far, against which errors are judged

    def times(self, vector: Floats) -> Floats:
        direction, step = unit(vector), min(4 * self._step, _LONGEST_STEP)
        best = math.inf, direction, step
        while step >= _SHORTEST_STEP and best[0] > _SETTLED:
            with np.errstate(all="ignore"):
                long, short = (self._difference(direction, h) for h in (step, step / 2))
                error = length(long - short) / (max(length(short), self._largest) or 1.0)
            if error < best[0]:
                best = error, (4 * short - long) / 3, step  # Richardson's extrapolation
            step /= 8
        error, product, self._step = best
        if error > _USABLE:
            raise _RoughError
        self._largest = max(self._largest, length(product))
        return length(vector) * product

    def _difference(self, direction: Floats, step: float) -> Floats:
        ends, step = [], step * self._reach
        for sign in (1, -1):
            log_loss, gradient = self._objective.measure(
                self._weights + sign * step * direction, with_gradient=True
            )
            ends.append(np.exp(log_loss - self.level) * gradient)
        change: Floats = ends[0] - ends[1]
        constant = length(change) <= _ROUNDING * (1 + abs(log_loss)) * length(ends[0])
        return np.zeros_like(change) if constant else change / (2 * step)
