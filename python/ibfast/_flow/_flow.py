"""Gradient flow: to a time, to a loss, or to the limit."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize

from ibfast._flow._causes import explain
from ibfast._flow._implicit import Point, column_sizes
from ibfast._flow._observer import Observer
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._flow._verdict import limit_residual, weight_residual, within_rounding
from ibfast._problem.basis import Basis
from ibfast._problem.coupled import Squared, loss_of
from ibfast._problem.rows import Rows, rows_of
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Network
from ibfast.solvers import Geometry, LeastSquares, Penalty, checked_penalty, separate
from ibfast.training._history import checked_keep
from ibfast.training._problem import Init, Problem, pose
from ibfast.training._run import Run

_MOST_STEPS = 200_000
_LAST_LOG_SCALE = 1e8  # by then, what still moves is slower than any tolerance can see
_CAP_TIMES_TOL = 300  # holding the margin turns the direction by 1 / cap, far less than tol
_LEAST_CAP = 1e6  # below it, a deep network may not have chosen its limit yet
_MOST_CAP = 1e12  # above it, rounding hides differences of 1 between margins
_ROUGH = 1e-3  # a step's error, where any path has the same limit
_FINEST, _COARSEST = 1e-9, 1e-4  # a step's error, where the path picks the limit
_STEP_SHARE = 1000  # the errors of about this many steps add up
_LEAST_STEP_ERROR = 1e-13  # below it, rounding would refuse every step
_ROUNDING_FLOOR = 30  # rounding errors of a margin, below which a residual falls only by chance
_FIT_STRIDE = 8  # steps between measurements of the distance to a best fit, which cost as much
_FIT_SHARE = 0.01  # of tol: the distance to a best fit at which nothing is left to follow
_PULL_ROUNDING = 1e-13  # of the gradient, relative to the sum of its terms' sizes
_OUTPUT_ROUNDING = 2e-15  # of a residual, relative to the output that it was taken from
_HUGE = 1e300  # stands for infinity, which the root finder cannot take
_FRACTION_ROUNDING = 1e-15


def flow(
    net: Network,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "exponential",
    time: float | None = None,
    log_loss: float | None = None,
    tol: float = 1e-6,
    init: Init = 0.1,
    seed: int = 0,
    records: int = 200,
    keep: Iterable[str] = (),
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Integrate gradient flow, dw/dt = -grad L, to a time, to a loss, or to its limit.

    Given neither `time` nor `log_loss`, it runs until the examples' own weights certify the
    direction, and returns weights scaled to a smallest margin of 1. Under the squared loss, it
    runs until the predictor is within `tol` of a best fit.

    Parameters
    ----------
    net, X, y, loss, seed, records, keep, threads, progress
        As for `train`.
    time : float, optional
        Stop after this much time.
    log_loss : float, optional
        Stop once the log of the loss is this low.
    tol : float
        At a finite time, about the relative error of the weights. At the limit, the most that the
        residuals of `weight_stationarity` and of `stationarity` for ``net.penalty`` may be.
        Missing it sets ``converged=False`` and warns.
    init : float, list of arrays, or Run
        The scale of random weights, or the weights themselves, or a run to take them from. The
        clock starts at zero.

    Returns
    -------
    Run

    Raises
    ------
    NotSeparableError
        If the limit is asked for and no predictor separates the classes.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(16, 32)
    >>> run = ib.flow(ib.Diagonal(depth=2), X, y)
    >>> run.stop_reason, ib.stationarity(X, y, run.predictor, ib.Lp(1)).residual < 1e-6
    ('limit', True)
    """
    time = None if time is None else checks.nonnegative("time", time)
    level = None if log_loss is None else checks.finite("log_loss", log_loss)
    tol, records = checks.tolerance(tol), checks.integer("records", records, least=0)
    kept, threads = checked_keep(keep), resolve_threads(threads)
    with Progress(progress, "flow", None) as bar:
        problem = pose(net, X, y, loss, init, seed, copies=24 + 3 * records * ("weights" in kept))
        rows = rows_of(problem.rows, problem.model.basis, problem.targets, threads)
        observer = Observer(problem, rows, loss_of(loss, problem.targets), records, kept, bar)
        job = _Job(problem, checks.examples(X), rows, observer, tol)
        # A step that is too long may overflow. It is then refused, like any other that fails.
        with serial_blas(), np.errstate(all="ignore"):
            if time is not None or level is not None:
                return _to_target(job, time, level)
            if loss == "squared":
                return _to_fit(job)
            separate(job.examples, problem.targets, threads)  # else there is no limit direction
            return _to_limit(job)


@dataclasses.dataclass(frozen=True)
class _Job:
    problem: Problem
    examples: NDArray[Any]  # the caller's own
    rows: Rows
    observer: Observer
    tol: float

    def trajectory(self, tol: float, coarsest: float, entrywise: bool, cap: float) -> Trajectory:
        model, start = self.problem.model, self.problem.start * self.observer.unit
        loss, beat = self.observer.loss, self.observer.show
        return Trajectory(
            model,
            self.rows,
            loss,
            start,
            beat,
            tol=tol,
            coarsest=coarsest,
            entrywise=entrywise,
            cap=cap,
        )

    @property
    def step_error(self) -> float:
        """For a path that is accurate to about `tol`."""
        return max(self.tol / _STEP_SHARE, _LEAST_STEP_ERROR)

    @functools.cached_property
    def best_fits(self) -> LeastSquares:
        assert self.problem.targets.values is not None
        examples = Basis(self.examples.shape[1:]).encode(self.examples)
        return LeastSquares(examples, self.problem.targets.values)

    def distance_to_fit(self, point: Point) -> float:
        predictor = self.problem.model.basis.decode(point.predictor) / self.rows.scale
        return self.best_fits.distance(predictor.ravel())

    def cause(self, run: Run, residual: float = math.inf) -> str:
        if run.stop_reason == "steps":
            return f"it was still moving after {_MOST_STEPS:,} steps, so go on with init=run"
        start = self.problem.model.unpack(self.problem.start)
        return explain(run, self.examples, start, self.tol, residual)


def _cap(tol: float) -> float:
    return min(max(_CAP_TIMES_TOL / tol, _LEAST_CAP), _MOST_CAP)


def _advance(path: Trajectory) -> str:
    """Take a step, or return the reason to stop."""
    if path.steps == _MOST_STEPS:
        return "steps"
    return "" if path.advance() else "precision" if path.steps else "stationary"


def _to_limit(job: _Job) -> Run:
    problem, observer, tol = job.problem, job.observer, job.tol
    model, penalty = problem.model, _penalty(problem)
    geometry = None if penalty is None else checked_penalty(penalty)._geometry(model.basis.shape)
    # A convex penalty has the same minimum along any path, so the path needs little accuracy.
    unique = geometry is not None and geometry.convex
    accuracy = _ROUGH if unique else min(max(tol, _FINEST), _COARSEST)
    path = job.trajectory(accuracy, _ROUGH, not unique, _cap(tol))
    # Near the rounding errors the residual jitters, so the best point so far is kept.
    least, best = math.inf, None
    while True:
        observer.record(path.steps, path.now, path.point, residual=least)
        if reason := _advance(path):
            break
        reason = "precision"
        # Without a penalty to check against, a tiny weight that is about to grow would pass.
        if path.capped and (geometry is not None or path.stable or not model.exact_curvature):
            estimate = _estimate(job, geometry, path.point)
            if improved := estimate < least:
                least, best = estimate, path.point
            floor = _ROUNDING_FLOOR * path.rounding if path.rounding > tol else tol / 2
            # Aim well below the tolerance while that is cheap, to leave room for other checks.
            if least <= (tol / 10 if improved else floor):
                break
        if path.now.log_scale > _LAST_LOG_SCALE:
            break
    point = best or path.point
    end = dataclasses.replace(path.now, weights=point.weights)
    observer.record(path.steps, end, point, last=True)
    margin = point.margins.min()
    weights = point.weights / (margin ** (1 / model.degree) if margin > 0 else 1)
    run = observer.run(Moment(weights, 0, math.inf), path.steps, reason, False)
    dual, pull = _witness(job.rows, point)
    witness = job.rows.by_example(dual), job.rows.scale * model.basis.decode(pull)
    residual = limit_residual(run, job.examples, problem.targets, penalty, witness, tol)
    if best and residual <= tol:
        return dataclasses.replace(run, stop_reason="limit", converged=True)
    state = f"a residual of {residual:.3g}, above tol={tol:g}"
    state = state if tol < residual < math.inf else f"a margin of {run.margin:.3g}"
    warn_unconverged(f"the flow ended short of its limit, with {state}: {job.cause(run, residual)}")
    return run


def _witness(rows: Rows, point: Point) -> tuple[Floats, Floats]:
    """Multipliers that are not negative, and their pull."""
    dual = np.maximum(point.dual, 0)
    support = np.flatnonzero(dual)
    pull = point.pull + rows.combine(dual - point.dual)
    terms = dual[support] @ np.abs(rows[support])
    return dual, within_rounding(pull, rows.combine(dual), terms / 2)  # half, to leave room


def _estimate(job: _Job, geometry: Geometry | None, point: Point) -> float:
    """What `limit_residual` should find, from the integrator's own figures. It says when to ask."""
    model, (dual, pull) = job.problem.model, _witness(job.rows, point)
    slack = float(dual @ (point.margins - point.margins.min()))
    gradient = model.map.pull_back(point.weights, pull)
    residual = weight_residual(point.weights, gradient, slack, model.degree)
    if geometry is None or residual > job.tol:
        return residual
    vectors = model.basis.decode(np.array([point.predictor, pull]))
    predictor, pull = geometry.basis.encode(vectors)
    return max(residual, geometry.residual(predictor, point.margins, dual, pull))


def _to_fit(job: _Job) -> Run:
    observer, tol = job.observer, job.tol
    path = job.trajectory(job.step_error, _COARSEST, True, math.inf)
    reason, distance = "", math.inf
    while not reason:
        if path.steps % _FIT_STRIDE == 0:
            distance = job.distance_to_fit(path.point)
        if distance <= tol * _FIT_SHARE:
            break
        observer.record(path.steps, path.now, path.point, residual=distance)
        reason = _advance(path)
    observer.record(path.steps, path.now, path.point, last=True)
    run = observer.run(path.now, path.steps, reason or "precision", False)
    distance = job.best_fits.distance(run.predictor.ravel())
    if distance <= tol:
        return dataclasses.replace(run, stop_reason="limit", converged=True)
    warn_unconverged(
        f"the flow ended {distance:.3g} from a best fit, above tol={tol:g}: "
        f"{job.cause(run, distance)}"
    )
    return run


def _penalty(problem: Problem) -> Penalty | None:
    """The one that the limit must meet."""
    shape = problem.model.basis.shape
    penalty = problem.net.penalty(shape[problem.targets.outputs > 1 :])
    if penalty is None or not problem.model.reaches_penalty:
        return None
    return penalty


def _to_target(job: _Job, time: float | None, level: float | None) -> Run:
    observer, tol = job.observer, job.tol
    targets: dict[str, Callable[[Moment], float]] = {}  # each is reached where it is not negative
    if time is not None:
        log_time = math.log(time) if time else -math.inf
        targets["time"] = lambda now: max(observer.log_time(now) - log_time, -_HUGE) if time else 0
    if level is not None:
        targets["log_loss"] = lambda now: math.asinh(level - observer.log_loss(now))
    cap = _cap(tol / 100) if time is None else math.inf
    path = job.trajectory(job.step_error, job.step_error, True, cap)
    reason = ""
    while not (reached := [name for name, target in targets.items() if target(path.now) >= 0]):
        observer.record(path.steps, path.now, path.point)
        if reason := "stationary" if _at_rest(job, path.point) else _advance(path):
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


def _at_rest(job: _Job, point: Point) -> bool:
    """Whether the loss has its least value over all predictors, to rounding."""
    rows, sizes = job.rows, np.abs(point.multipliers)
    if fits := isinstance(job.observer.loss, Squared):
        sizes += _OUTPUT_ROUNDING / _PULL_ROUNDING * np.abs(point.margins)
    pull = rows.combine(point.multipliers)
    if length(pull) > _PULL_ROUNDING * float(sizes @ rows.norms):
        return False
    # Small columns or rows may still have a long way to go.
    if fits:
        return job.distance_to_fit(point) <= job.tol * _FIT_SHARE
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
