"""Stationary points of the max-margin problem for p < 1, and their certificate."""

import math
from collections.abc import Iterator

import numpy as np

from ibfast._base.checks import Floats
from ibfast._base.groups import Indices
from ibfast._base.rows import Rows
from ibfast.solvers._fit import fit_multipliers
from ibfast.solvers._interior_point import least_sum_of_norms
from ibfast.solvers._polish import polish
from ibfast.solvers._power import PowerGeometry
from ibfast.solvers._results import Certificate
from ibfast.solvers._working_set import BATCH, lowest, solve_by_rows

# A root turns noise of 1e-12 in the zeros into a residual of 1e-6 or far more. So the predictor
# without its groups below this share of the largest is tried too, and the better result counts.
_NOISE = 1e-10
_MOST_ROUNDS = 500


def weighted_certificate(rows: Rows, geometry: PowerGeometry, predictor: Floats) -> Certificate:
    return min(_certificates(rows, geometry, predictor), key=lambda found: found.residual)


def _certificates(rows: Rows, geometry: PowerGeometry, predictor: Floats) -> Iterator[Certificate]:
    yield _certificate(rows, geometry, predictor)
    moduli = geometry.moduli(predictor)[geometry.groups.labels]
    noise = moduli < _NOISE * moduli.max()
    if moduli[noise].any():
        yield _certificate(rows, geometry, np.where(noise, 0, predictor))


def _certificate(rows: Rows, geometry: PowerGeometry, predictor: Floats) -> Certificate:
    margins = rows.margins(predictor)
    if not margins.min() > 0:
        return Certificate(math.inf, np.zeros(len(rows)))
    factors, target = geometry.condition(predictor / margins.min())
    used = np.flatnonzero(factors)
    return fit_multipliers(
        lambda chosen: rows.values[np.ix_(chosen, used)] * factors[used],
        lambda dual: rows.margins(factors * (target - factors * rows.combine(dual))),
        target[used],
        margins / margins.min() - 1,
    )


def stationary_point(
    rows: Rows, geometry: PowerGeometry, separator: Floats, start: Floats | None, tol: float
) -> tuple[Floats, Certificate]:
    """Descend from `start`, or else from `separator`, by minimising the penalty's tangents."""
    predictor = separator if start is None else start
    if not rows.margins(predictor).min() > 0:
        # Its zeros would stay zero, and the rest may be unable to separate.
        sizes = np.abs(predictor) + 1e-3 * np.abs(separator) / np.abs(separator).max()
        predictor, _ = _tangent_step(rows, geometry, sizes, rows.margins(separator))
        predictor = predictor if rows.margins(predictor).min() > 0 else separator
    certificate = weighted_certificate(rows, geometry, predictor)
    for _ in range(_MOST_ROUNDS):
        if certificate.residual <= tol / 10:
            break
        following, dual = _tangent_step(rows, geometry, predictor, rows.margins(predictor))
        # The tangents converge only linearly where phases can turn, so Newton's method helps.
        following = min(
            _polished(rows, geometry, following, dual),
            following,
            key=lambda candidate: _cost(rows, geometry, candidate),
        )
        gain = 1 - _cost(rows, geometry, following) / _cost(rows, geometry, predictor)
        found = weighted_certificate(rows, geometry, following)
        if not (gain > 1e-14 or found.residual < 0.9 * certificate.residual):
            break
        predictor, certificate = following, found
    return predictor, certificate


def _cost(rows: Rows, geometry: PowerGeometry, predictor: Floats) -> float:
    margin = rows.margins(predictor).min()
    if not margin > 0:
        return math.inf
    return float(geometry.counts @ geometry.moduli(predictor / margin) ** geometry.p)


def _tangent_step(
    rows: Rows, geometry: PowerGeometry, around: Floats, margins: Floats
) -> tuple[Floats, Floats]:
    moduli = geometry.moduli(around)
    groups, columns = geometry.groups.only(moduli > 0)
    units = (moduli / moduli.max()) ** (1 - geometry.p) / np.sqrt(geometry.counts)
    units = units[geometry.groups.labels[columns]]

    def solve(chosen: Indices) -> tuple[Floats, Floats]:
        matrix = rows.values[np.ix_(chosen, columns)] * units
        scaled, dual = least_sum_of_norms(matrix, groups, 1e-9)
        predictor = np.zeros_like(around)
        predictor[columns] = scaled * units
        return predictor, dual

    near = int((margins < 1.001 * margins.min()).sum())
    return solve_by_rows(rows, solve, lowest(margins, min(near, len(columns)) + BATCH), 1e-11)


def _polished(rows: Rows, geometry: PowerGeometry, predictor: Floats, dual: Floats) -> Floats:
    # Both sides are brought to order 1, and the pairs' double count goes into the coordinates.
    counts = geometry.counts[geometry.groups.labels]
    gains = counts ** (1 / geometry.p - 0.5)
    shares = geometry.moduli(predictor) ** geometry.p
    scaled = predictor * gains * (shares > 1e-8 * shares.max())[geometry.groups.labels]
    active = np.flatnonzero(dual > 1e-7 * dual.max())
    size = np.abs(scaled).max()
    total = (geometry.groups.norms(scaled / size) ** geometry.p).sum()
    multipliers = dual[active] * total / dual[active].sum()
    matrix = rows.values[active] * (size / gains)
    polished, _ = polish(matrix, geometry.groups, geometry.p, scaled / size, multipliers)
    return np.asarray(polished * size / gains)
