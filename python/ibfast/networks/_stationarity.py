"""Whether weights are a stationary point of the least squared norm with margins of 1."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.labels import class_targets
from ibfast._problem.vectors import length, unit
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast.networks._binding import bind, checked_model
from ibfast.networks._form import layer_arrays
from ibfast.networks._interface import Model
from ibfast.networks._kinks import with_subgradients
from ibfast.networks._margins import Kinked, Margins, margins_of
from ibfast.solvers import Certificate, fit_multipliers


def weight_stationarity(
    net: Model, weights: Sequence[ArrayLike], X: ArrayLike, y: ArrayLike
) -> Certificate:
    """Check `weights` against the least sum of squares with all margins at least 1.

    This holds for any homogeneous model, whether or not a penalty on its predictor is known.
    Scale the weights w to a smallest margin of 1, and let m be the margins. The residual is the
    least norm of ``(sum(a grad m) - w, sum(a (m - 1)) degree / |w|)`` over multipliers a >= 0,
    divided by ``|w|``. Zero means stationary, which a saddle point is too.

    In a built-in network, a unit on its kink may take any slope between its two, and tied entries
    of a pooling window may share it in any way. That also holds within 1e-4 of a kink or tie,
    relative to the largest value in its layer; the change that it would make to the margin is then
    added to ``m - 1``. Your own model's gradient is taken as it is, so on a kink its residual can
    be above zero at a stationary point.

    Parameters
    ----------
    net : Model
        It needs a `degree`.
    weights : list of array_like
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)

    Returns
    -------
    Certificate
        Its residual is infinite if the weights leave any margin at or below zero.

    Examples
    --------
    >>> net = ib.Diagonal(2)
    >>> ib.weight_stationarity(net, [[1, 0], [1, 0]], [[2, 1]], [1]).residual < 1e-12
    True
    >>> round(ib.weight_stationarity(net, [[2, 0], [1, 0]], [[2, 1]], [1]).residual, 6)
    0.6
    """
    net, layers = checked_model(net), layer_arrays("weights", weights)
    examples = checks.examples(X)
    form = bind(net, examples, layers)
    if form.degree is None:
        raise ValueError(
            f"{type(net).__name__}.degree is None; expected the degree of homogeneity, without "
            "which there is no least norm for the weights to be stationary for"
        )
    targets = class_targets(y, len(examples), form.outputs)
    # Entries of order 1, whose products stay in range.
    flat = unit(form.pack("weights", layers)) * math.sqrt(form.size)
    margins = margins_of(form, examples, targets)
    with serial_blas():
        found = _certify(margins, form.degree, flat)
    dual = margins.by_example(found.dual) / margins.scale ** (2 / form.degree)
    return Certificate(found.residual, dual)


def _certify(margins: Margins, degree: float, weights: Floats) -> Certificate:
    values = margins.at(weights)
    if not values.min() > 0:
        return Certificate(math.inf, np.zeros(len(values)))
    weights = weights / values.min() ** (1 / degree)
    unit_of_slack = degree / length(weights)
    slacks = (values / values.min() - 1) * unit_of_slack
    found = fit_multipliers(
        lambda chosen: margins.images(weights, chosen),
        lambda dual: margins.along(weights, weights - margins.pull(weights, dual)),
        margins.image_of_weights(weights),
        slacks,
    )
    if isinstance(margins, Kinked):
        return with_subgradients(margins, weights, slacks, unit_of_slack, found)
    return found
