"""The flow to its limit: a direction for classes, and a best fit for real targets."""

import dataclasses
import math

import numpy as np

from ibfast._flow._job import FIT_SHARE, Integration, margin_cap
from ibfast._flow._step import State
from ibfast._flow._trajectory import Moment
from ibfast._flow._verdict import limit_residual, weight_residual, within_rounding
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.networks import weight_stationarity
from ibfast.solvers import Geometry, Penalty, checked_penalty
from ibfast.training import Run

_LAST_LOG_SCALE = 1e8  # by then, what still moves is slower than any tolerance can see
_ROUGH = 1e-3  # a step's error, where any path has the same limit
_FINEST, _COARSEST = 1e-9, 1e-4  # a step's error, where the path picks the limit
_ROUNDING_FLOOR = 30  # rounding errors of a margin, below which a residual falls only by chance
_FIT_STRIDE = 8  # steps between measurements of the distance to a best fit, which cost as much


def to_limit(job: Integration) -> Run:
    model, observer, tol, penalty = job.model, job.observer, job.tol, _penalty(job)
    geometry = None if penalty is None else checked_penalty(penalty)._geometry_on(job.plain)
    # A convex penalty has the same minimum along any path, so the path needs little accuracy.
    unique = geometry is not None and geometry.convex
    accuracy = _ROUGH if unique else min(max(tol, _FINEST), _COARSEST)
    exact = observer.pending  # the times that were asked for need an accurate path
    path = job.trajectory(
        job.step_error if exact else accuracy, _ROUGH, exact or not unique, margin_cap(tol)
    )
    # Near the rounding errors the residual jitters, so the best point so far is kept.
    least, best = math.inf, None
    while True:
        observer.watch(path, residual=least)
        if exact and not (exact := observer.pending):
            path.set_accuracy(accuracy, not unique)
        if reason := job.advance(path):
            break
        reason = "precision"
        # Without a penalty to check against, a tiny weight that is about to grow would pass.
        if path.capped and (geometry is not None or path.stable or not model.exact_curvature):
            estimate = _estimate(job, geometry, path.point)
            if improved := estimate < least:
                least, best = estimate, path.point
            floor = _ROUNDING_FLOOR * rounding if (rounding := path.rounding) > tol else tol / 2
            # Aim well below the tolerance while that is cheap, to leave room for other checks.
            if least <= (tol / 10 if improved else floor):
                break
        if path.now.log_scale > _LAST_LOG_SCALE:
            break
    point = best or path.point
    end = dataclasses.replace(path.now, weights=point.weights)
    observer.finish(path, end, point)
    margin = point.margins.min()
    weights = point.weights / (margin ** (1 / model.degree) if margin > 0 else 1)
    run = observer.run(Moment(weights, 0, math.inf), path.steps, reason, False)
    residual = _checked_residual(job, run, point, penalty)
    if best and residual <= tol:
        return dataclasses.replace(run, stop_reason="limit", converged=True)
    state = f"a residual of {residual:.3g}, above tol={tol:g}"
    state = state if tol < residual < math.inf else f"a margin of {run.margin:.3g}"
    warn_unconverged(f"the flow ended short of its limit, with {state}: {job.cause(run, residual)}")
    return run


def _checked_residual(job: Integration, run: Run, point: State, penalty: Penalty | None) -> float:
    rows, targets = job.rows, job.targets
    if not job.problem.form.linear:
        y = targets.signs if targets.labels is None else targets.labels
        return weight_stationarity(run.net, run.weights, job.examples, y).residual
    dual, gradient = _witness(rows, point)
    witness = rows.by_example(dual), rows.scale * job.plain.convert(gradient, job.form.basis)
    return limit_residual(run, job.examples, targets, job.plain, penalty, witness, job.tol)


def _witness(rows: Rows, point: State) -> tuple[Floats, Floats]:
    """Multipliers that are not negative, and their gradient."""
    dual = np.maximum(point.dual, 0)
    support = np.flatnonzero(dual)
    gradient = point.gradient + rows.combine(dual - point.dual)
    terms = dual[support] @ np.abs(rows[support])
    return dual, within_rounding(gradient, rows.combine(dual), terms / 2)  # half, to leave room


def _estimate(job: Integration, geometry: Geometry | None, point: State) -> float:
    """What `limit_residual` should find, from the integrator's own figures. It says when to ask."""
    model, (dual, gradient) = job.model, _witness(job.rows, point)
    slack = float(dual @ (point.margins - point.margins.min()))
    vjp = model.vjp(point.weights, gradient)
    residual = weight_residual(point.weights, vjp, slack, model.degree)
    if geometry is None or residual > job.tol:
        return residual
    both = np.array([point.predictor, gradient])
    predictor, gradient = geometry.basis.convert(both, job.form.basis)
    return max(residual, geometry.residual(predictor, point.margins, dual, gradient))


def to_fit(job: Integration) -> Run:
    observer, tol = job.observer, job.tol
    path = job.trajectory(job.step_error, _COARSEST, True, math.inf)
    reason, distance = "", math.inf
    while not reason:
        if path.steps % _FIT_STRIDE == 0:
            distance = job.distance_to_fit(path.point.predictor)
        if distance <= tol * FIT_SHARE:
            break
        observer.watch(path, residual=distance)
        reason = job.advance(path)
    observer.finish(path, path.now if reason else observer.resting(path.now), path.point)
    run = observer.run(path.now, path.steps, reason or "precision", False)
    if job.problem.form.linear:
        distance = job.best_fits.distance(job.plain.join(run.predictor, run.intercept))
    else:
        distance = job.distance_to_fit(run.decision_function(job.examples).ravel())
    if distance <= tol:
        return dataclasses.replace(run, stop_reason="limit", converged=True)
    warn_unconverged(
        f"the flow ended {distance:.3g} from a best fit, above tol={tol:g}: "
        f"{job.cause(run, distance)}"
    )
    return run


def _penalty(job: Integration) -> Penalty | None:
    """The one that the limit must meet."""
    reaches = job.problem.form.linear and job.form.reaches_penalty
    return job.problem.net.penalty(job.problem.shape) if reaches else None
