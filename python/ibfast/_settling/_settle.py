"""Takes any model to a stationary point, and has the certificate decide whether it got there."""

from __future__ import annotations

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ibfast._optimizers import Recipe
from ibfast._problem.own_loss import Loss
from ibfast._settling._certificate import certificate_of
from ibfast._settling._goal import Arguments, Goal
from ibfast._settling._multipliers import Multipliers
from ibfast._settling._neuron_norm import NeuronNorm
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast.networks import Layered, Model, NonLinear
from ibfast.solvers import Certificate, solving
from ibfast.training import Init, Run, matched, train

STEPS = 500_000
# Rounds in which the residual must fall to this share, or in which the classes must be separated.
_HEADWAY, _PATIENCE, _PATIENCE_TO_SEPARATE = 0.9, 200, 20
_MOST_CHECKS = 5  # by the certificate, of weights that the method itself takes for settled
_STEEP = 20  # minus a margin, beyond which a step of L-BFGS lowers the log loss by only about 1


class Settled(NamedTuple):
    run: Run
    certificate: Certificate
    cause: str  # why it did not converge, and what to do


def settle(
    net: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    init: Init = 0.1,
    loss: str | Loss = "exponential",
    weight_decay: float = 0.0,
    penalty: NeuronNorm | None = None,
    tol: float = 1e-6,
    seed: int = 0,
    steps: int = STEPS,
    max_seconds: float | None = None,
    reduction: str = "sum",
    sample_weight: ArrayLike | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Go from `init` to a stationary point nearby, which descent would approach only slowly.

    Without decay, it is one of the least sum of squares with all margins at least 1, and the
    weights come at a smallest margin of 1. With decay, it is one of the loss plus
    ``weight_decay / 2`` times the sum of squares. Strong decay or a small start can end at zero.

    It does not follow descent's path. To learn where a run is heading, pass that run as `init`.

    Parameters
    ----------
    net : Model
        A built-in network, or your own if it has no kinks. Without decay, it needs a `degree`.
    X, y, seed, reduction, sample_weight, threads, progress
        As for `train`.
    init : float, "he", list of arrays, or Run
        As for `train`. Without decay, only the direction of its weights matters.
    loss : {"exponential", "logistic", "squared"} or Loss
        Without decay it must be one of the first two, which have the same stationary points.
    weight_decay : float
    penalty : NeuronNorm, optional
        It takes the place of the sum of squares.
    tol : float
        The most that the residual of `weight_stationarity` may be, for the weights returned.
        Missing it sets ``converged=False``, with a warning that names the cause.
    steps : int
        About the most gradients to compute.
    max_seconds : float, optional
        Stop after about this long, and then check the best weights so far.

    Returns
    -------
    Run
        Its `steps` counts gradients, and its history has one record. Its `stop_reason` is "limit"
        if it converged, and else "steps", "time" or "stalled".

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> run = ib.settle(ib.MLP(3, width=32), X, y)
    >>> run.converged, ib.weight_stationarity(run.net, run.weights, X, y).residual < 1e-6
    (True, True)
    """
    X, y = matched(X, y, init if isinstance(init, Run) else None)
    arguments = Arguments(net, X, y, loss, weight_decay, penalty, reduction, sample_weight, threads)
    tol, steps = checks.tolerance(tol), checks.integer("steps", steps, least=1)
    seconds = math.inf if max_seconds is None else checks.positive("max_seconds", max_seconds)
    run, _, cause = settled(arguments, init, tol, steps, progress, seed, seconds)
    if cause:
        warn_unconverged(cause)
    return run


def settled(
    arguments: Arguments,
    init: Init,
    tol: float,
    steps: int,
    progress: bool | None,
    seed: int = 0,
    seconds: float = math.inf,
) -> Settled:
    deadline, bar = time.monotonic() + seconds, Progress(progress, "settle", None, "gradient")
    start = _measured(arguments, init, seed)
    while arguments.weight_decay and arguments.loss == "exponential" and start.margin < -_STEEP:
        if not any(map(np.any, start.weights)):
            break
        start = _measured(arguments, [layer / 2 for layer in start.weights], seed)
    goal = Goal(arguments, start.weights, "init")

    def judged(flat: Floats) -> tuple[list[Floats], Certificate]:
        weights = goal.form.unpack(flat.copy())
        return weights, certificate_of(arguments, weights)

    def goes_on() -> bool:
        bar.update(method.gradients, residual=best[0])
        return time.monotonic() < deadline

    with bar, solving():
        method = Multipliers(goal)
        best, mark, waited, wanted, checked = (math.inf, method.weights), math.inf, 0, tol / 2, 0
        # A limit may be stationary already, and the first rounds could leave it for another.
        found = judged(method.weights) if getattr(init, "stop_reason", "") == "limit" else None
        while not (found and found[1].residual <= tol):
            patience = _PATIENCE if best[0] < math.inf else _PATIENCE_TO_SEPARATE
            if (
                method.gradients >= steps
                or not goes_on()
                or waited > patience
                or checked == _MOST_CHECKS
            ):
                found = judged(best[1])
                break
            method.round(goes_on, steps)
            if method.residual <= best[0] and np.isfinite(method.weights).all():
                best = method.residual, method.weights
            mark, waited = (best[0], 0) if best[0] < _HEADWAY * mark else (mark, waited + 1)
            if best[0] < wanted:
                found, wanted, checked = judged(best[1]), best[0] / 4, checked + 1
    assert found
    weights, certificate = found
    reason = "steps" if method.gradients >= steps else "stalled"
    reason = "time" if time.monotonic() >= deadline else reason
    reason = "limit" if certificate.residual <= tol else reason
    end, penalty = _measured(arguments, weights, seed), arguments.penalty
    run = dataclasses.replace(
        end,
        weights=weights,
        steps=method.gradients,
        stop_reason=reason,
        converged=reason == "limit",
        history=end.history | {"step": end.history["step"] + method.gradients},
        feature_names=start.feature_names,
        _target_names=start._target_names,
        _resume=None,
        # Like a flow it has no optimiser, unless a penalty puts it outside descent's theory.
        _optimizer=Recipe("settle", {"penalty": repr(penalty)}, None) if penalty else None,
        _weight_decay=goal.decay / math.exp(goal.criterion.log_scale),
    )
    return Settled(run, certificate, "" if run.converged else _cause(run, certificate, tol))


def _measured(arguments: Arguments, init: Init, seed: int) -> Run:
    """The run that has taken no step from there."""
    shared = ("net", "X", "y", "loss", "reduction", "sample_weight", "threads")
    options = {name: getattr(arguments, name) for name in shared}
    if isinstance(init, Run):
        init = dataclasses.replace(init, _resume=None)
    return train(steps=0, init=init, seed=seed, progress=False, **options)


def _cause(run: Run, certificate: Certificate, tol: float) -> str:
    state = f"the residual is {certificate.residual:.2g}, above tol={tol:g}"
    if apart := certificate.residual == math.inf:
        state = "no weights were found that separate the classes"
    if run.stop_reason == "time":
        advice = "raise max_seconds"
    elif run.stop_reason == "steps":
        advice = "raise steps"
    elif apart:
        advice = (
            "if the classes overlap, give a weight_decay; else standardise X, use a wider network "
            "or one with a bias, or start from a run that separates them"
        )
    else:
        advice = "it has stopped falling; standardise X, raise tol, or try another start"
    if not (apart or isinstance(run.net, Layered | NonLinear)):
        advice += (
            f". If {type(run.net).__name__} has kinks, as a ReLU does, build it from ib.layers"
        )
    return f"after {run.steps:,} gradients, {state}; {advice}"
