"""Stationary points of the max-margin problem for p < 1, and their certificate."""

import math

import numpy as np

from ibfast._problem.rows import Rows
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast.solvers._fit import fit_multipliers
from ibfast.solvers._penalty import Family
from ibfast.solvers._results import Certificate

# A root turns noise of 1e-12 in the zeros into a residual of 1e-6 or far more. So the predictor
# without its moduli below this share of the largest is tried too, and the better result counts.
_NOISE = 1e-10
_MOST_ROUNDS = 500


def weighted_certificate(rows: Rows, geometry: Family, predictor: Floats) -> Certificate:
    found, pruned = _certificate(rows, geometry, predictor), geometry.pruned(predictor, _NOISE)
    if np.array_equal(pruned, predictor):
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
    return predictor, certificate
