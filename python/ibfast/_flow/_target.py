"""The flow to a given time or loss."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from ibfast._flow._job import FIT_SHARE, GRADIENT_ROUNDING, Integration, margin_cap
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._problem.vectors import length
from ibfast._util.errors import warn_unconverged
from ibfast.training import Run

_OUTPUT_ROUNDING = 2e-15  # of a residual, relative to the output that it was taken from
_FROZEN_STRIDE = 16  # steps between checks, each of which costs two gradients
_BALANCED = 1e-11  # a relative difference of the gradient and the decay that is mostly rounding
_HIDDEN = 1e-9  # a multiplier this far below the largest may be lost in the others' rounding


def to_target(job: Integration, time: float | None, level: float | None) -> Run:
    observer, tol = job.observer, job.tol
    targets: dict[str, Callable[[Moment], float]] = {}  # each is reached where it is not negative
    if time is not None:
        log_time = math.log(time) if time else -math.inf
        targets["time"] = lambda now: observer.log_time(now) - log_time if time else 0
    if level is not None:
        targets["log_loss"] = lambda now: math.asinh(level - observer.log_loss(now))
    cap = (
        margin_cap(tol / 100)
        if time is None and job.problem.form.degree and not job.decay
        else math.inf
    )
    path = job.trajectory(job.step_error, job.step_error, True, cap)
    # On classes, the weights may go on growing long after the loss has stopped falling.
    can_rest = time is None or job.fits or job.decay
    reason = ""
    while not (reached := [name for name, target in targets.items() if target(path.now) >= 0]):
        observer.watch(path)
        if can_rest and _at_rest(job, path):
            reason = "stationary"
        elif path.steps % _FROZEN_STRIDE == 0 and _frozen(job, path):
            reason = "precision"
        if reason := reason or job.advance(path):
            break
    end = path.now
    if reached:
        fraction, reason = min((path.crossing(targets[name]), name) for name in reached)
        end = path.within(fraction) if fraction < 1 else end
        reason = "precision" if reason == "time" and _frozen(job, path) else reason
    elif reason == "stationary" and time is not None:  # the rest of the time changes nothing
        end, reason = observer.resting(end, log_time), "time"
    observer.finish(path, end, None)
    converged = reason == ("time" if level is None else "log_loss")
    run = observer.run(end, path.steps, reason, converged)
    if not converged:
        warn_unconverged(
            f"the flow ended short of its target, at a log loss of {run.log_loss:.6g} and a log "
            f"time of {observer.log_time(end):.4g}: {_cause(job, path, run, bool(reached))}"
        )
    return run


def _cause(job: Integration, path: Trajectory, run: Run, arrived: bool) -> str:
    if run.stop_reason == "precision" and _frozen(job, path):
        return "this network can lower the loss only by less than rounding errors, so stop earlier"
    if run.stop_reason in ("time", "stationary") and _at_rest(job, path):
        where = "under this decay" if job.decay else "at the least loss that any predictor has"
        return f"the gradient is zero {where}, so raise log_loss"
    return "raise time" if arrived else job.cause(run)


def _frozen(job: Integration, path: Trajectory) -> bool:
    """Whether the network has cancelled the gradient to rounding, and so may have hidden motion.

    It can where it is too narrow for the best predictor, or is not linear.
    """
    point = path.point
    if job.fits or job.decay or point.margins.min() > 0:
        return False
    if point.multipliers.min() > _HIDDEN * point.multipliers.max():
        return False
    columns = job.model.columns
    size = np.abs(point.gradient / np.where(columns > 0, columns, 1)).max()
    size = size if path.protected else point.multipliers.sum()
    probe = size * columns * np.cos(np.arange(len(columns)) ** 2)
    vjp, terms = (job.model.vjp(point.weights, one) for one in (point.gradient, probe))
    noise = GRADIENT_ROUNDING * np.abs(terms)
    drift = length(noise) * np.exp(path.now.log_time - point.shift)
    return bool((np.abs(vjp) <= noise).all() and drift > job.tol * length(point.weights))


def _at_rest(job: Integration, path: Trajectory) -> bool:
    """Whether, to rounding, the loss is the least of any predictor, or balances the decay."""
    if job.decay:  # only a long step shows that no tiny weight is about to grow
        return job.imbalance(path.point.weights) <= (
            job.tol * FIT_SHARE if path.stable else _BALANCED
        )
    point = path.point
    rows, sizes = job.rows, np.abs(point.multipliers)
    if job.fits:
        sizes += _OUTPUT_ROUNDING / GRADIENT_ROUNDING * np.abs(point.margins)
    gradient = rows.combine(point.multipliers)
    if length(gradient) > GRADIENT_ROUNDING * float(sizes @ rows.norms):
        return False
    # Small columns or rows may still have a long way to go.
    if job.fits:
        return job.distance_to_fit(point.predictor) <= job.tol * FIT_SHARE
    return job.gradient_vanishes(dataclasses.replace(point, gradient=gradient))
