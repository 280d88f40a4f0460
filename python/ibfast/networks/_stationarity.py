"""Whether weights are a stationary point of the least squared norm with margins of 1."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.labels import class_targets
from ibfast._problem.rows import Rows, encoded
from ibfast._problem.vectors import length, unit
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.threads import resolve_threads
from ibfast.networks._binding import bind, checked_network
from ibfast.networks._form import LinearForm, layer_arrays
from ibfast.networks._network import Network
from ibfast.solvers import Certificate, fit_multipliers


def weight_stationarity(
    net: Network, weights: Sequence[ArrayLike], X: ArrayLike, y: ArrayLike
) -> Certificate:
    """Check `weights` against the least sum of squares with all margins at least 1.

    This holds for any homogeneous network, whether or not a penalty on its predictor is known.
    Scale the weights w to a smallest margin of 1, and let m be the margins. The residual is the
    least norm of ``(sum(a grad m) - w, sum(a (m - 1)) degree / |w|)`` over multipliers a >= 0,
    divided by ``|w|``. Zero means stationary, which a saddle point is too.

    Parameters
    ----------
    net : Network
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
    net, layers = checked_network(net), layer_arrays("weights", weights)
    examples = checks.examples(X)
    targets = class_targets(y, len(examples), net._outputs)
    form = bind(net, examples.shape[1:], layers)
    flat = unit(form.pack("weights", layers))
    rows = encoded(examples, form.basis, targets, resolve_threads(None))
    with serial_blas():
        found = _certify(form, rows, flat)
    return Certificate(
        found.residual, rows.by_example(found.dual) / rows.scale ** (2 / form.degree)
    )


def _certify(form: LinearForm, rows: Rows, weights: Floats) -> Certificate:
    weights = weights * math.sqrt(len(weights))  # entries of order 1, whose products stay in range
    margins = rows.margins(form.map.predict(weights))
    if not margins.min() > 0:
        return Certificate(math.inf, np.zeros(len(rows)))
    weights = weights / margins.min() ** (1 / form.degree)

    def correlations(dual: Floats) -> Floats:
        misfit = weights - form.map.pull_back(weights, rows.combine(dual))
        return rows.margins(form.map.push_forward(weights, misfit))

    return fit_multipliers(
        lambda chosen: form.images(weights, rows[chosen]),
        correlations,
        form.image_of_weights(weights),
        (margins / margins.min() - 1) * form.degree / length(weights),
    )


def weight_residual(form: LinearForm, rows: Rows, weights: Floats, shares: Floats) -> float:
    """The same residual, with multipliers in proportion to `shares`."""
    margins = rows.margins(form.map.predict(weights))
    if not margins.min() > 0:
        return math.inf
    size = length(weights)
    pull = form.map.pull_back(weights, rows.combine(shares))
    slack = shares @ (margins - margins.min()) * form.degree / size
    factor = (pull @ weights) / (pull @ pull + slack**2)
    return math.hypot(length(factor * pull - weights), factor * slack) / size
