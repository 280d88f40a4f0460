"""The flow to its limit on classes: a direction, a best fit where they overlap, or both."""

import dataclasses
import math

import numpy as np

from ibfast._flow._job import Integration, margin_cap
from ibfast._flow._rest import approach, ended, judged
from ibfast._flow._step import State
from ibfast._flow._trajectory import Moment, Trajectory
from ibfast._problem.rows import ChosenRows, Rows
from ibfast._settling import weight_stationarity
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers import (
    Checker,
    Geometry,
    Overlap,
    Penalty,
    checked_penalty,
    excess,
    limit_residual,
    stationarity,
    weight_residual,
    within_rounding,
)
from ibfast.training import Run

_LAST_LOG_SCALE = 1e8  # by then, what still moves is slower than any tolerance can see
_ROUNDING_FLOOR = 30  # rounding errors of a margin, below which a residual falls only by chance
_USUAL_OFFSET = 30  # as a margin. A larger one turns the direction more, unless the cap rises too
_ARRIVED = 1e-2  # the distance of a margin from the best fit's, within which it is held at that


def to_limit(job: Integration) -> Run:
    penalty, overlap, cap = _penalty(job), job.overlap, margin_cap(job.tol)
    geometry = None if penalty is None else checked_penalty(penalty)._geometry_on(job.plain)
    convex = geometry is not None and geometry.convex
    if overlap is not None:
        return _along_ray(job, overlap, geometry if convex else None)
    path = job.toward_limit(convex, cap)
    point, reason = _widen(job, path, geometry)
    margin = point.margins.min()
    weights = point.weights / (margin ** (1 / job.model.degree) if margin > 0 else 1)
    run = job.observer.run(Moment(weights, 0, math.inf), path.steps, reason, False)
    residual = _checked_residual(job, run, path, point, geometry)
    if path.capped and residual <= job.tol:
        return dataclasses.replace(run, stop_reason="limit", converged=True)
    state = f"a residual of {residual:.3g}, above tol={job.tol:g}"
    state = state if job.tol < residual < math.inf else f"a margin of {run.margin:.3g}"
    warn_unconverged(f"the flow ended short of its limit, with {state}: {job.cause(run, residual)}")
    return run


def _along_ray(job: Integration, overlap: Overlap, geometry: Geometry | None) -> Run:
    """Once the rows that overlap have settled, they are held there while the others widen."""
    separable, best, tol = overlap.separable, overlap.margins, job.tol
    cap = margin_cap(tol / max(np.abs(best).max() / _USUAL_OFFSET, 1))
    path, slopes = job.toward_limit(geometry is not None, cap), overlap.rest.slopes(best)

    def distance(point: State) -> float:
        """Its square is about the loss's relative excess."""
        moved = math.sqrt(slopes @ np.square(point.margins - best) / slopes.sum())
        return max(moved, np.exp(-point.margins.min(where=separable, initial=math.inf) / 2))

    if not separable.any():
        run, residual = ended(job, path, approach(job, path, distance, tol)), 0.0
    elif reason := approach(job, path, distance, math.sqrt(tol)):
        run, residual = ended(job, path, reason), 1.0
    else:
        reached, best = path.point.margins[overlap.anchors], best[overlap.anchors]
        path.hold(
            separable, overlap.anchors, np.where(abs(reached - best) < _ARRIVED, best, reached)
        )
        point, reason = _widen(job, path, geometry)
        run = job.observer.run(Moment(point.weights, 0, math.inf), path.steps, reason, False)
        residual = _checked_residual(job, run, path, point, geometry)
    margins = overlap.check.all_margins(job.plain.join(run.predictor, run.intercept))
    return judged(
        job, run, max(residual, excess(job.risk.total(margins), overlap.loss)), "its limit"
    )


def _widen(job: Integration, path: Trajectory, geometry: Geometry | None) -> tuple[State, str]:
    """Follow the growing margins until the direction settles, and end the history there."""
    # Near the rounding errors the residual jitters, so the best point so far is kept.
    least, best, tol = math.inf, None, job.tol
    while True:
        job.observer.watch(path, residual=least)
        if reason := job.advance(path):
            break
        # Without a penalty to check against, a tiny weight that is about to grow would pass.
        if path.capped and (geometry is not None or path.stable or not job.model.exact_curvature):
            estimate = _estimate(job, geometry, path)
            if improved := estimate < least:
                least, best = estimate, path.point
            floor = _ROUNDING_FLOOR * rounding if (rounding := path.rounding) > tol else tol / 2
            # Aim well below the tolerance while that is cheap, to leave room for other checks.
            if least <= (tol / 10 if improved else floor):
                break
        if path.now.log_scale > _LAST_LOG_SCALE:
            break
    point = best or path.point
    job.observer.finish(path, dataclasses.replace(path.now, weights=point.weights), point)
    return point, reason or "precision"


def _checked_residual(
    job: Integration, run: Run, path: Trajectory, point: State, geometry: Geometry | None
) -> float:
    """The larger of the residuals of the weights and, if those are within `tol`, the predictor."""
    net, targets, y, tol = run.net, job.targets, job.targets.y, job.tol
    if not job.problem.form.linear:
        return weight_stationarity(net, run.weights, job.examples, y).residual
    plain, separable = job.plain, None if job.overlap is None else job.overlap.separable
    check = Checker(job.examples, targets, plain.has_intercept)
    beta, (dual, gradient) = plain.join(run.predictor, run.intercept), _witness(path.rows, point)
    dual = path.rows.on_whole(dual) if isinstance(path.rows, ChosenRows) else dual
    witness = dual, job.rows.scale * plain.convert(gradient, job.form.basis)

    def pull_back(gradient: Floats) -> Floats:
        upstream = plain.decode(gradient).reshape(np.shape(net.predictor(run.weights)))
        return _flat(net._pull_back(run.weights, upstream, plain.intercept(gradient)))

    weights = _flat(run.weights)
    residual = limit_residual(check, weights, beta, pull_back, net.degree, witness, separable)
    if geometry is None or residual > tol:
        return residual
    found = check.residual(geometry, beta, check.by_example(dual), separable=separable)
    if separable is None and not found <= tol:  # this finds multipliers with more digits
        penalty, offset = net.penalty(plain.example), run.intercept if plain.has_intercept else None
        found = stationarity(job.examples, y, run.predictor, penalty, intercept=offset).residual
    return max(residual, found) if math.isfinite(found) else math.inf


def _flat(layers: list[Floats]) -> Floats:
    return np.concatenate([np.ravel(layer) for layer in layers])


def _witness(rows: Rows, point: State) -> tuple[Floats, Floats]:
    """Multipliers that are not negative, and their gradient."""
    dual = np.maximum(point.dual, 0)
    support = np.flatnonzero(dual)
    gradient = point.gradient + rows.combine(dual - point.dual)
    terms = dual[support] @ np.abs(rows[support])
    return dual, within_rounding(gradient, rows.combine(dual), terms / 2)  # half, to leave room


def _estimate(job: Integration, geometry: Geometry | None, path: Trajectory) -> float:
    """What the checker should find, from the integrator's own figures. It says when to ask."""
    model, point, (dual, gradient) = job.model, path.point, _witness(path.rows, path.point)
    dual, margins = dual[path.growing], point.margins[path.growing]
    vjp = model.vjp(point.weights, gradient)
    residual = weight_residual(point.weights, vjp, dual @ (margins - margins.min()), model.degree)
    if job.overlap is not None:
        loss = job.risk.total(job.rows.margins(point.predictor))
        residual = max(residual, excess(loss, job.overlap.loss))
    if geometry is None or residual > job.tol:
        return residual
    both = np.array([point.predictor, gradient])
    predictor, gradient = geometry.basis.convert(both, job.form.basis)
    return max(residual, geometry.residual(predictor, margins, dual, gradient))


def _penalty(job: Integration) -> Penalty | None:
    """The one that the limit must meet."""
    reaches = job.problem.form.linear and job.form.reaches_penalty
    return job.problem.net.penalty(job.problem.shape) if reaches else None
