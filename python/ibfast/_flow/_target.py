"""The flow to a given time or loss."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from ibfast._flow._implicit import Point, column_sizes
from ibfast._flow._job import FIT_SHARE, Job, advance, margin_cap
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._problem.coupled import Squared
from ibfast._problem.vectors import length
from ibfast._util.errors import warn_unconverged
from ibfast.training import Run

_PULL_ROUNDING = 1e-13  # of the gradient, relative to the sum of its terms' sizes
_OUTPUT_ROUNDING = 2e-15  # of a residual, relative to the output that it was taken from
_HUGE = 1e300  # stands for infinity, which the root finder cannot take
_FRACTION_ROUNDING = 1e-15


def to_target(job: Job, time: float | None, level: float | None) -> Run:
    observer, tol = job.observer, job.tol
    targets: dict[str, Callable[[Moment], float]] = {}  # each is reached where it is not negative
    if time is not None:
        log_time = math.log(time) if time else -math.inf
        targets["time"] = lambda now: max(observer.log_time(now) - log_time, -_HUGE) if time else 0
    if level is not None:
        targets["log_loss"] = lambda now: math.asinh(level - observer.log_loss(now))
    cap = margin_cap(tol / 100) if time is None and job.homogeneous else math.inf
    path = job.trajectory(job.step_error, job.step_error, True, cap)
    reason = ""
    while not (reached := [name for name, target in targets.items() if target(path.now) >= 0]):
        observer.record(path.steps, path.now, path.point)
        if reason := "stationary" if _at_rest(job, path.point) else advance(path):
            break
    end = path.now
    if reached:
        fraction, reason = min((_crossing(path, targets[name]), name) for name in reached)
        end = path.within(fraction) if fraction < 1 else end
    elif reason == "stationary" and time is not None:  # the rest of the time changes nothing
        end, reason = Moment(end.weights, 0, log_time + 2 * math.log(observer.unit)), "time"
    observer.record(path.steps, end, None, last=True)
    converged = reason == ("time" if level is None else "log_loss")
    run = observer.run(end, path.steps, reason, converged)
    if not converged:
        cause = {
            "time": "raise time",
            "stationary": "the gradient is zero, so try another init, unless the classes overlap",
        }.get(reason) or job.cause(run)
        warn_unconverged(
            f"the flow ended short of its target, at a log loss of {run.log_loss:.6g} and a log "
            f"time of {observer.log_time(end):.4g}: {cause}"
        )
    return run


def _at_rest(job: Job, point: Point) -> bool:
    """Whether the loss has its least value over all predictors, to rounding."""
    rows, sizes = job.rows, np.abs(point.multipliers)
    if fits := isinstance(job.observer.loss, Squared):
        sizes += _OUTPUT_ROUNDING / _PULL_ROUNDING * np.abs(point.margins)
    pull = rows.combine(point.multipliers)
    if length(pull) > _PULL_ROUNDING * float(sizes @ rows.norms):
        return False
    # Small columns or rows may still have a long way to go.
    if fits:
        return job.distance_to_fit(point) <= job.tol * FIT_SHARE
    return bool((np.abs(pull) <= _PULL_ROUNDING * sizes.sum() * column_sizes(rows)).all())


def _crossing(path: Trajectory, target: Callable[[Moment], float]) -> float:
    """The first fraction of the last step at which the target is reached."""

    def excess(fraction: float) -> float:
        return min(target(path.within(fraction)), _HUGE)

    if path.steps == 0 or excess(1) <= 0:
        return 1.0
    if excess(0) >= 0:
        return 0.0
    nudge = _FRACTION_ROUNDING
    fraction = float(optimize.brentq(excess, 0, 1, xtol=nudge, disp=False))
    while excess(fraction) < 0:
        fraction, nudge = min(fraction + nudge, 1.0), 2 * nudge
    return fraction
