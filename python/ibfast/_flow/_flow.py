"""Gradient flow: to a time, to a loss, or to the limit."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from ibfast._flow._implicit import Point
from ibfast._flow._observer import Observer
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._problem.coupled import Squared, loss_of
from ibfast._problem.rows import Rows, rows_of
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.errors import warn_unconverged
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Network
from ibfast.networks._model import Model
from ibfast.networks._stationarity import weight_residual
from ibfast.solvers import Geometry, LeastSquares, checked_penalty, separate
from ibfast.training._history import checked_keep
from ibfast.training._problem import Init, Problem, pose
from ibfast.training._run import Run

_MOST_STEPS = 200_000
_CAUSES = {
    "stationary": "the gradient is zero, so try another init, unless the classes overlap",
    "precision": "rounding errors hide any further progress, as happens on barely separable data "
    "or with a tiny init",
    "steps": f"it took {_MOST_STEPS:,} steps",
}
_LAST_LOG_SCALE = 1e8  # by then, what still moves is slower than any tolerance can see
_CAP_TIMES_TOL = 300  # holding the margin turns the direction by 1 / cap, far less than tol
_LEAST_CAP = 1e6  # below it, a deep network may not have chosen its limit yet
_MOST_CAP = 1e12  # above it, rounding hides differences of 1 between margins
_ROUGH = 1e-3  # a step's error, where any path has the same limit
_FINEST, _COARSEST = 1e-9, 1e-4  # a step's error, where the path picks the limit
_STEP_SHARE = 1000  # the errors of about this many steps add up
_LEAST_STEP_ERROR = 1e-13  # below it, rounding would refuse every step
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
    bar = Progress(progress, "flow", None)
    problem = pose(net, X, y, loss, init, seed, copies=24 + 3 * records * ("weights" in kept))
    if time is None and level is None and loss != "squared":
        separate(checks.examples(X), problem.targets, threads)  # else there is no limit direction
    rows = rows_of(problem.rows, problem.model.basis, problem.targets, threads)
    observer = Observer(problem.model, rows, loss_of(loss, problem.targets), records, kept)
    # A step that is too long may overflow. It is then refused, like any other that fails.
    with serial_blas(), np.errstate(all="ignore"), bar:
        if time is None and level is None:
            return (_to_fit if loss == "squared" else _to_limit)(problem, rows, observer, tol, bar)
        return _to_target(problem, rows, observer, time, level, tol, bar)


def _trajectory(
    problem: Problem, rows: Rows, observer: Observer, tol: float, entrywise: bool, cap: float
) -> Trajectory:
    start, loss = problem.start * observer.unit, observer.loss
    return Trajectory(problem.model, rows, loss, start, tol=tol, entrywise=entrywise, cap=cap)


def _cap(tol: float) -> float:
    return min(max(_CAP_TIMES_TOL / tol, _LEAST_CAP), _MOST_CAP)


def _step_error(tol: float) -> float:
    return max(tol / _STEP_SHARE, _LEAST_STEP_ERROR)


def _to_limit(problem: Problem, rows: Rows, observer: Observer, tol: float, bar: Progress) -> Run:
    model, geometry = problem.model, _geometry(problem)
    # A convex penalty has the same minimum along any path, so the path needs little accuracy.
    unique = geometry is not None and geometry.convex
    accuracy = _ROUGH if unique else min(max(tol, _FINEST), _COARSEST)
    path = _trajectory(problem, rows, observer, accuracy, not unique, _cap(tol))
    residual, reason = math.inf, "steps"
    while path.steps < _MOST_STEPS:
        observer.record(path.steps, path.now, path.point)
        if not path.advance() or path.now.log_scale > _LAST_LOG_SCALE:
            reason = "precision" if path.steps else "stationary"
            break
        # Without a penalty to check against, a tiny weight that is about to grow would pass.
        if path.capped and (geometry is not None or path.stable or not model.exact_curvature):
            last, residual = residual, _residual(model, rows, geometry, path.point, tol)
            # Aim well below the tolerance while that is cheap, to leave room for other checks.
            if residual <= tol / 10 or last <= residual <= tol / 2:
                break
        bar.update(path.steps, log_loss=observer.log_loss(path.now, path.point), residual=residual)
    reason = "limit" if residual <= tol else reason
    observer.record(path.steps, path.now, path.point, last=True)
    margin = path.point.margins.min()
    weights = path.now.weights / (margin ** (1 / model.degree) if margin > 0 else 1)
    run = observer.run(problem, Moment(weights, 0, math.inf), path.steps, reason, reason == "limit")
    if not run.converged:
        state = (
            f"a residual of {residual:.3g}, above tol={tol:g}"
            if residual < math.inf
            else (f"a margin of {margin:.3g}")
        )
        warn_unconverged(f"the flow ended short of its limit, with {state}; {_CAUSES[reason]}")
    return run


def _to_fit(problem: Problem, rows: Rows, observer: Observer, tol: float, bar: Progress) -> Run:
    assert isinstance(observer.loss, Squared)
    fit = LeastSquares(rows.examples, observer.loss.targets)
    path = _trajectory(problem, rows, observer, _step_error(tol), True, math.inf)
    reason = ""
    while (residual := fit.distance(path.point.predictor)) > tol / 100 and not reason:
        observer.record(path.steps, path.now, path.point)
        bar.update(path.steps, log_loss=observer.log_loss(path.now, path.point), residual=residual)
        reason = _advance(path, observer)
    reason = "limit" if residual <= tol else reason
    observer.record(path.steps, path.now, path.point, last=True)
    if reason != "limit":
        warn_unconverged(
            f"the flow ended {residual:.3g} from a best fit, above tol={tol:g}; the network may be "
            f"too narrow to reach one, or else {_CAUSES[reason]}"
        )
    return observer.run(problem, path.now, path.steps, reason, reason == "limit")


def _advance(path: Trajectory, observer: Observer) -> str:
    """Take a step, or return the reason to stop."""
    if observer.at_rest(path.point):
        return "stationary"
    if path.steps == _MOST_STEPS:
        return "steps"
    return "" if path.advance() else "precision" if path.steps else "stationary"


def _residual(
    model: Model, rows: Rows, geometry: Geometry | None, point: Point, tol: float
) -> float:
    """The larger of the two residuals, with the examples' weights as multipliers."""
    residual = weight_residual(model, rows, point.weights, point.multipliers)
    if geometry is None or residual > tol:
        return residual
    vectors = np.array([point.predictor, rows.combine(point.multipliers)])
    predictor, pull = geometry.basis.encode(model.basis.decode(vectors))
    return max(residual, geometry.residual(predictor, point.margins, point.multipliers, pull))


def _geometry(problem: Problem) -> Geometry | None:
    """Of the penalty that the limit must meet."""
    shape = problem.model.basis.shape
    penalty = problem.net.penalty(shape[problem.targets.outputs > 1 :])
    if penalty is None or not problem.model.reaches_penalty:
        return None
    return checked_penalty(penalty)._geometry(shape)


def _to_target(
    problem: Problem,
    rows: Rows,
    observer: Observer,
    time: float | None,
    level: float | None,
    tol: float,
    bar: Progress,
) -> Run:
    targets: dict[str, Callable[[Moment], float]] = {}  # each is reached where it is not negative
    if time is not None:
        log_time = math.log(time) if time else -math.inf
        targets["time"] = lambda now: max(observer.log_time(now) - log_time, -_HUGE) if time else 0
    if level is not None:
        targets["log_loss"] = lambda now: math.asinh(level - observer.log_loss(now))
    cap = _cap(tol / 100) if time is None else math.inf
    path = _trajectory(problem, rows, observer, _step_error(tol), True, cap)
    reason = ""
    while not (reached := [name for name, target in targets.items() if target(path.now) >= 0]):
        observer.record(path.steps, path.now, path.point)
        bar.update(path.steps, log_loss=observer.log_loss(path.now, path.point))
        if reason := _advance(path, observer):
            break
    end = path.now
    if reached:
        fraction, reason = min((_crossing(path, targets[name]), name) for name in reached)
        end = path.within(fraction) if fraction < 1 else end
    elif reason == "stationary" and time is not None:  # the rest of the time changes nothing
        end, reason = Moment(end.weights, 0, log_time + 2 * math.log(observer.unit)), "time"
    observer.record(path.steps, end, None, last=True)
    converged = reason == ("time" if level is None else "log_loss")
    run = observer.run(problem, end, path.steps, reason, converged)
    if not converged:
        warn_unconverged(
            f"the flow ended short of its target, at a log loss of {run.log_loss:.6g} and a log "
            f"time of {observer.log_time(end):.4g}; {_CAUSES.get(reason, 'raise time')}"
        )
    return run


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
