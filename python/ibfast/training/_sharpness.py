"""The largest eigenvalue of the loss's Hessian, by Lanczos's method."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.differences import Extrapolated, RoughError
from ibfast._problem.own_loss import Loss
from ibfast._problem.vectors import length, unit
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model, layer_arrays
from ibfast.training._problem import Problem, pose

_ROUNDING = 2e-15  # relative, in a gradient that has passed through the log loss
_COPIES = 60  # of the weights, that Lanczos's method holds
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
    reduction: str = "sum",
    sample_weight: ArrayLike | None = None,
    threads: int | None = None,
) -> float:
    """Return the largest eigenvalue of the loss's Hessian in the weights.

    Plain descent is stable only while this is below ``2 / step_size``. Kinks add nothing to it, as
    in automatic differentiation. For your own model or loss it takes differences of gradients.
    Those fail on a kink, which warns and gives NaN.

    Parameters
    ----------
    net, X, y, loss, reduction, sample_weight, threads
        As for `train`.
    weights : list of array_like

    Examples
    --------
    >>> round(ib.sharpness(ib.Diagonal(2), [[3], [4]], [[1]], [12], loss="squared"), 6)
    25.0
    """
    layers = layer_arrays("weights", weights)
    mean = checks.one_of("reduction", reduction, ("sum", "mean")) == "mean"
    options = {"sample_weight": sample_weight, "mean": mean, "init_name": "weights"}
    problem = pose(net, X, y, loss, layers, 0, _COPIES, **options)  # type: ignore[arg-type]
    return Sharpness(problem, resolve_threads(threads))(problem.start)


class Sharpness:
    """A function of flat weights, in float64."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self._criterion, self._objective = problem.criterion, problem.objective(threads)
        self._model = problem.form.derivatives(problem.inputs, threads)

    def __call__(self, weights: Floats) -> float:
        log_loss = self._objective.measure(weights, with_gradient=False)[0]
        if not math.isfinite(log_loss):
            raise ValueError("the loss is not finite at these weights, so it has no sharpness")
        if log_loss < _UNDERFLOW:
            return 0.0
        # Products are in units of the loss, unless a small one may be an exact fit.
        tailed = self._criterion.loss in ("exponential", "logistic")
        level = log_loss if tailed else max(log_loss, 0.0)
        times = self._model.loss_hvp(self._criterion, weights, level)
        times = times or self._differenced(weights, level, log_loss)
        try:
            largest = _largest_eigenvalue(times, len(weights))
        except RoughError:
            warn_unconverged(
                "the sharpness is NaN, since the gradient jumps within rounding of these weights: "
                "they lie on a kink, or the gradient is not computed in float64"
            )
            return math.nan
        with np.errstate(over="ignore"):
            return float(largest * np.exp(level)) if largest else 0.0

    def _differenced(
        self, weights: Floats, level: float, log_loss: float
    ) -> Callable[[Floats], Floats]:
        def gradient(at: Floats) -> Floats:
            there, of_log_loss = self._objective.measure(at, with_gradient=True)
            return np.asarray(np.exp(there - level) * of_log_loss)

        return Extrapolated(gradient, weights, _ROUNDING * (1 + abs(log_loss)))


def _largest_eigenvalue(times: Callable[[Floats], Floats], size: int) -> float:
    from scipy.sparse import linalg

    if size <= _DENSE:
        matrix = np.array([times(axis) for axis in np.eye(size)])
        return float(np.linalg.eigvalsh(matrix + matrix.T)[-1] / 2)
    first = unit(np.random.default_rng(0).standard_normal(size))
    if not (scale := length(times(first))):
        return 0.0
    # The shift keeps ARPACK's relative tolerance meaningful for an eigenvalue near zero.
    shifted = linalg.LinearOperator(
        (size, size), lambda v: times(v.ravel()) / scale + v.ravel(), dtype=float
    )
    return float(linalg.eigsh(shifted, 1, which="LA", v0=first, tol=_RESIDUAL)[0][0] - 1) * scale
