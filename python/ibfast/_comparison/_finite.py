"""The comparison for a linear network whose loss stays above zero: overlap, and weight decay."""

import copy
import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._comparison._result import Comparison, distances, judged
from ibfast._comparison._theory import Theory, theory_of_decay, theory_of_ray
from ibfast._problem.basis import Basis
from ibfast._problem.risk import Risk
from ibfast._problem.vectors import unit
from ibfast._settling import convex_decay, weight_stationarity
from ibfast.solvers import (
    Certificate,
    Lp,
    Overlap,
    checked_penalty,
    checker_of,
    excess,
    least_with_decay,
)
from ibfast.training import Run


def compare_decay(
    run: Run, X: NDArray[Any], plain: Basis, risk: Risk, decay: float, tol: float, threads: int
) -> Comparison:
    theory = theory_of_decay(run, plain.example)
    if (cost := convex_decay(run.net, plain.example, decay, risk.fits)) is None:
        terms: dict[str, Any] = {"loss": risk.loss, "sample_weight": risk.weights}
        found = weight_stationarity(
            run.net, run.weights, X, risk.targets.y, weight_decay=decay, **terms
        )
        result = judged(run, theory._replace(penalty=None), None, found, found.residual <= tol)
        return dataclasses.replace(result, _decay=decay)
    solution = least_with_decay(X, plain, risk, cost, tol, threads)
    check = checker_of(X, risk.targets, plain)
    squares = sum(np.square(layer, dtype=np.float64).sum() for layer in run.weights)
    loss = risk.total(check.all_margins(plain.join(run.predictor, run.intercept)))
    gap = excess(loss + decay / 2 * squares, solution.lower_bound or 0)
    distance = float(distances(run.direction[None], solution.predictor)[0])
    holds = solution.converged and gap <= tol
    result = judged(run, theory, solution, Certificate(gap, solution.dual), holds, distance)
    return dataclasses.replace(result, _decay=decay)


def compare_ray(run: Run, overlap: Overlap, theory: Theory, insist: bool, tol: float) -> Comparison:
    """A direction that is neither predicted nor insisted on is claimed only if it holds."""
    plain, separable, penalty = overlap.check.plain, overlap.separable, theory.penalty or Lp(2)
    if not checked_penalty(penalty)._geometry_on(plain).convex:  # then p = 1 is the yardstick
        object.__setattr__(penalty := copy.copy(penalty), "p", 1.0)
    norm = checked_penalty(penalty)._geometry_on(plain)
    solution, trained = overlap.solution(norm, tol), plain.join(run.predictor, run.intercept)
    residual = excess(overlap.risk.total(overlap.check.all_margins(trained)), overlap.loss)
    fitted, gap, claimed = overlap.in_span(trained), None, False
    theory = theory_of_ray(run, theory)
    if separable.any():
        least = overlap.check.all_margins(trained - fitted)[separable].min()
        size = norm.value(norm.encode(trained - fitted)) or 1
        gap = float(1 - least / size * solution.lower_bound)
        claimed = gap <= tol or insist or (theory.predicted and run.net.degree == 1)
        residual = max(residual, min(gap, 1) * claimed)
        distance = distances(run.direction[None], solution.predictor)
    else:
        distance = distances(unit(plain.decode(fitted).ravel())[None], solution.offset)
    holds = solution.converged and residual <= tol
    theory = theory._replace(penalty=penalty if claimed else None)
    certificate = Certificate(residual, solution.dual)
    result = judged(run, theory, solution, certificate, holds, float(distance[0]), gap)
    if claimed or gap is None:
        return result
    finding = f"By {penalty!r}, the run's direction has {1 - gap:.1%} of the widest margin."
    return dataclasses.replace(result, _finding=finding)
