"""Stationary points for p < 1, each found by minimising the penalty's tangents in turn."""

import math
from collections.abc import Iterator

import numpy as np

from ibfast._problem.losses import MarginLoss
from ibfast._problem.rows import Rows
from ibfast._problem.vectors import length, unit
from ibfast._util.checks import Floats
from ibfast.solvers._geometry import NOISE, Estimate, Family, Grouped
from ibfast.solvers._methods.ball import least_loss
from ibfast.solvers._methods.fit import fit_multipliers
from ibfast.solvers._methods.least_squares import LeastSquares, least_on_plane
from ibfast.solvers._methods.working_set import first_within
from ibfast.solvers._results import Certificate

_MOST_ROUNDS = 500
TANGENT = 1e-10  # the tolerance for each tangent's problem


def weighted_certificate(rows: Rows, geometry: Family, predictor: Floats) -> Certificate:
    found, pruned = _certificate(rows, geometry, predictor), geometry.pruned(predictor, NOISE)
    least = rows.margins(predictor).min()
    if np.array_equal(pruned, predictor) or not least > 0:
        return found
    if abs(rows.margins(pruned).min() / least - 1) >= found.residual:
        return found
    return min(found, _certificate(rows, geometry, pruned), key=lambda one: one.residual)


def _certificate(rows: Rows, geometry: Family, predictor: Floats) -> Certificate:
    margins = rows.margins(predictor)
    if not margins.min() > 0:
        return Certificate(math.inf, np.zeros(len(rows)))
    weigh, transposed, target = geometry.condition(predictor / margins.min())
    return fit_multipliers(
        lambda chosen: weigh(rows[chosen]),
        lambda dual: rows.margins(transposed(target - weigh(rows.combine(dual)))),
        target,
        margins / margins.min() - 1,
    )


def stationary_point(
    rows: Rows, geometry: Family, separator: Floats, start: Floats | None, tol: float
) -> tuple[Floats, Certificate]:
    """Descend from `start`, or else from `separator`."""
    predictor = separator if start is None else start
    if not rows.margins(predictor).min() > 0:
        # Its zeros would stay zero, and the rest may be unable to separate.
        around = predictor + 1e-3 * unit(separator)
        predictor = geometry.descend(rows, around, rows.margins(separator))
        predictor = predictor if rows.margins(predictor).min() > 0 else separator
    certificate = weighted_certificate(rows, geometry, predictor)
    for _ in range(_MOST_ROUNDS):
        if certificate.residual <= tol / 10:
            break
        following = geometry.descend(rows, predictor, rows.margins(predictor))
        gain = 1 - geometry.cost(rows, following) / geometry.cost(rows, predictor)
        found = weighted_certificate(rows, geometry, following)
        if not (gain > 1e-14 or found.residual < 0.9 * certificate.residual):
            break
        predictor, certificate = following, found
    # Noise in what should be zero would count in the value, magnified by the root.
    found = _certificate(rows, geometry, pruned := geometry.pruned(predictor, NOISE))
    kept = geometry.cost(rows, pruned) < geometry.cost(rows, predictor)
    if kept and found.residual <= max(certificate.residual, tol / 10):
        return pruned, found
    return predictor, certificate


def stationary_fits(geometry: Family, fit: LeastSquares, tol: float) -> Iterator[Estimate]:
    """Descend among the best fits, from that for p = 1."""
    if not (start := first_within(least_on_plane(geometry.like(1), fit, TANGENT), TANGENT)):
        return
    rows, axes = geometry.encode(fit.rows), geometry.encode(fit.axes)
    predictor, dual = geometry.encode(start.predictor), np.zeros(len(axes))
    for _ in range(_MOST_ROUNDS):
        pruned = geometry.pruned(predictor, NOISE)
        predictor = pruned if fit.misfit(geometry.decode(pruned)) <= tol / 10 else predictor
        weigh, _, target = geometry.condition(predictor)
        dual[:] = np.linalg.lstsq(weigh(axes).T, target)[0]
        if length(weigh(dual @ axes) - target) <= tol / 10 * length(target):
            break
        before, predictor = predictor, geometry.descend_fit(rows, fit.fitted, predictor)
        if np.array_equal(before, predictor):
            break
    yield fit.estimate(geometry.decode(predictor), dual, miss=tol / 2)


def stationary_loss(
    geometry: Grouped, rows: Floats, loss: MarginLoss, radius: float, start: Estimate, tol: float
) -> Iterator[Estimate]:
    """Descend within the unit ball, whose tangent at each point lies inside it."""
    predictor, rows = geometry.encode(start.predictor), geometry.encode(rows)
    if (value := geometry.value(predictor)) <= 1:
        yield start
    if not value > 0:
        return
    predictor, best = predictor / max(value, 1), math.inf
    for _ in range(_MOST_ROUNDS):
        norm, columns, units = geometry.inner_ball(predictor)
        found = next(least_loss(norm, rows[:, columns] * units, loss, radius, tol / 100), None)
        if found is None or not found.predictor.any():
            return
        predictor = np.zeros_like(predictor)
        predictor[columns] = found.predictor * units
        yield found._replace(predictor=geometry.decode(predictor))
        if not (value := loss.log_total(radius * (rows @ predictor))) < best:
            return
        best = value
