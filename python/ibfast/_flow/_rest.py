"""The flow to a point of rest: a best fit, or a stationary point under weight decay."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from ibfast._flow._job import FIT_SHARE, Integration
from ibfast._flow._step import State
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._problem.vectors import length
from ibfast._settling import convex_decay, weight_stationarity
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers import Decay, Estimate, checker_of, judge_decay
from ibfast.training import Run

_COARSEST = 1e-4  # a step's error, where rounding errors keep refusing steps
_FIT_STRIDE = 8  # steps between measurements of the distance to a best fit, which cost as much
_PATIENCE = 24  # steps without progress, after which half the tolerance will do


def approach(
    job: Integration,
    path: Trajectory,
    measure: Callable[[State], float],
    tol: float,
    stride: int = 1,
) -> str:
    """Step until the measure is far below `tol`, or else return the reason to stop."""
    least, since = math.inf, 0
    while True:
        if path.steps % stride == 0 and (found := measure(path.point)) < least:
            least, since = found, path.steps
        if found <= tol * (FIT_SHARE if path.steps < since + _PATIENCE else 0.5):
            return ""
        job.observer.watch(path, residual=found)
        if reason := job.advance(path):
            return reason


def ended(job: Integration, path: Trajectory, reason: str, end: Moment | None = None) -> Run:
    observer, now = job.observer, end or path.now
    observer.finish(path, now if reason else observer.resting(now), None if end else path.point)
    return observer.run(now, path.steps, reason or "precision", False)


def judged(job: Integration, run: Run, error: float, goal: str) -> Run:
    """`error` is as the checker measured it, from the run's weights on the caller's data."""
    if error <= job.tol:
        return dataclasses.replace(run, stop_reason="limit", converged=True)
    warn_unconverged(
        f"the flow ended {error:.3g} from {goal}, above tol={job.tol:g}: {job.cause(run, error)}"
    )
    return run


def to_fit(job: Integration) -> Run:
    path = job.trajectory(job.step_error, _COARSEST, True, math.inf)
    reason = approach(job, path, lambda at: job.distance_to_fit(at.predictor), job.tol, _FIT_STRIDE)
    run = ended(job, path, reason)
    if job.problem.form.linear:
        distance = job.best_fits.distance(job.plain.join(run.predictor, run.intercept))
    else:
        distance = job.distance_to_fit(run.decision_function(job.examples).ravel())
    return judged(job, run, distance, "a best fit")


def to_stationary(job: Integration) -> Run:
    """Under weight decay. Where the cost is convex, the loss's slopes prove the least value."""
    convex, problem = job.problem.form.linear and job.form.reaches_penalty, job.problem
    cost = convex_decay(problem.net, problem.shape, job.decay, job.fits) if convex else None
    path = job.toward_limit(cost is not None, math.inf)
    path.anchor()

    def estimate(point: State) -> float:
        if (residual := job.imbalance(point.weights)) > job.tol or cost is None:
            return residual
        return max(residual, _gap(job, cost, point.weights / job.observer.unit))

    reason, now = approach(job, path, estimate, job.tol), path.now
    vanished = not job.imbalance(now.weights) and length(now.weights) < job.vanished
    run = ended(job, path, reason, Moment(0 * now.weights, 0, now.log_time) if vanished else None)
    if cost is not None:
        gap = _gap(job, cost, job.problem.form.pack("weights", run.weights))
        return judged(job, run, gap, "the least loss plus decay")
    options: dict[str, Any] = {"loss": job.risk.loss, "weight_decay": job.decay}
    found = weight_stationarity(run.net, run.weights, job.examples, job.targets.y, **options)
    return judged(job, run, found.residual, "a stationary point")


def _gap(job: Integration, cost: Decay, weights: Floats) -> float:
    """Between the loss plus decay at these weights, and the bound that their own slopes prove."""
    check, beta = checker_of(job.examples, job.targets, job.plain), job.form.affine(weights)
    flat = job.plain.join(*beta)
    found = Estimate(flat, job.risk.slopes(check.all_margins(flat)))
    paid = job.decay * length(weights) ** 2 / 2
    return judge_decay(check, job.risk, cost, found, job.tol, paid).error
