"""How far weights are from a stationary point. It sees only the weights and the data."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.groups import Indices
from ibfast._problem.own_loss import Loss
from ibfast._problem.rows import rows_of
from ibfast._problem.vectors import length
from ibfast._settling._goal import Arguments, Goal
from ibfast._settling._misfit import Misfit
from ibfast._settling._neuron_norm import NeuronNorm
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm, Model, layer_arrays
from ibfast.solvers import Certificate, fit_multipliers, solving

# Entries of a Jacobian, up to which a direct fit is quick. It keeps more digits on raw data.
_SMALL = 2**21


def weight_stationarity(
    net: Model,
    weights: Sequence[ArrayLike],
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss = "exponential",
    weight_decay: float = 0.0,
    penalty: NeuronNorm | None = None,
    reduction: str = "sum",
    sample_weight: ArrayLike | None = None,
    threads: int | None = None,
) -> Certificate:
    """Check `weights` against the least sum of squares with all margins at least 1.

    This holds for any homogeneous model, whether or not a penalty on its predictor is known.
    Scale the weights w to a smallest margin of 1, and let m be the margins. The residual is the
    least norm of ``(sum(a grad m) - w, sum(a (m - 1)) degree / |w|)`` over multipliers a >= 0,
    divided by ``|w|``. Zero means stationary, which a saddle point is too.

    With `weight_decay`, the weights are checked as they are, against the loss L plus half that
    times their sum of squares. The residual is ``|grad L / weight_decay + w| / |w|``, at most 1.
    With a `penalty`, half its gradient takes the place of w as the vector to match, and divide by.

    In a built-in network, a unit on its kink may take any slope between its two, and tied entries
    of a pooling window may share it in any way. That also holds within 1e-4 of a kink or tie,
    relative to the largest value in its layer; the change that it would make to the margin is then
    added to ``m - 1``, also under decay, with a degree of 1. Your own model's gradient is taken as
    it is, so on a kink its residual can be above zero at a stationary point.

    With kinks, or many examples and weights, the multipliers and slopes are found by iteration,
    without storing the examples' gradients. The residual can then be above the least, never below.

    Parameters
    ----------
    net : Model
        Without decay, it needs a `degree`.
    weights : list of array_like
    X : array_like, shape (N, D) or (N, H, W)
    y : array_like, shape (N,)
    loss, weight_decay, penalty, reduction, sample_weight, threads
        As for `settle`.

    Returns
    -------
    Certificate
        Without decay, its residual is infinite if the weights leave any margin at or below zero.
        With decay, its `dual` is minus the loss's gradient in the outputs, over `weight_decay`.

    Examples
    --------
    >>> net = ib.Diagonal(2)
    >>> ib.weight_stationarity(net, [[1, 0], [1, 0]], [[2, 1]], [1]).residual < 1e-12
    True
    >>> round(ib.weight_stationarity(net, [[2, 0], [1, 0]], [[2, 1]], [1]).residual, 6)
    0.6
    """
    arguments = Arguments(net, X, y, loss, weight_decay, penalty, reduction, sample_weight, threads)
    return certificate_of(arguments, weights)


def certificate_of(arguments: Arguments, weights: Sequence[ArrayLike]) -> Certificate:
    goal = Goal(arguments, layer_arrays("weights", weights), "weights")
    with solving():
        residual, dual = _least_residual(goal)
    if (given := goal.problem.sample_weight) is None:
        return Certificate(residual, dual)
    spread = np.zeros((len(given), *dual.shape[1:]))
    spread[given > 0] = dual
    return Certificate(residual, spread)


def _least_residual(goal: Goal) -> tuple[float, Floats]:
    form, leads = goal.form, goal.leads
    if goal.decay:
        residual, slopes = Misfit(goal, goal.problem.start).least()
        return float(np.fmin(residual, 1)), slopes.reshape(-1, *form.stacked)
    if (weights := goal.normalised(goal.problem.start)) is None:
        return math.inf, leads.by_example(np.zeros(leads.shape))
    if goal.kinks or not (form.linear or math.prod(leads.shape) * form.size <= _SMALL):
        residual, dual = Misfit(goal, weights).least()
        return residual, leads.by_example(dual)
    found = _fitted(goal, weights)
    return found.residual, leads.by_example(found.dual)


def _fitted(goal: Goal, weights: Floats) -> Certificate:
    """By least squares on the gradients of a working set of margins."""
    form, leads, target = goal.form, goal.leads, goal.penalty_gradient(weights)
    model, margins = goal.derivatives, goal.margins(weights)
    assert form.degree is not None

    def gradients(chosen: Indices) -> Floats:
        return np.array([vjp(np.eye(1, len(margins), row)) for row in chosen])

    def vjp(dual: Floats) -> Floats:
        return model.vjp(weights, leads.slopes(dual))

    def correlations(dual: Floats) -> Floats:
        return leads.of(model.jvp(weights, target - vjp(dual))).ravel()

    slacks = (margins / margins.min() - 1) * form.degree / length(weights)
    if not isinstance(form, LinearForm):
        return fit_multipliers(gradients, correlations, target, slacks)
    # A linear network's gradients have a shorter form.
    rows = rows_of(goal.problem.inputs.copy(), form.basis, goal.problem.targets, goal.threads)
    return fit_multipliers(
        lambda chosen: rows.scale * form.jacobian_rows(weights, rows[chosen]),
        correlations,
        form.reduced_weights(weights),
        slacks,
    )
