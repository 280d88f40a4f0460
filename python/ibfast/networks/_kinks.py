"""The multipliers and subgradients that come closest to making weights stationary.

A margin's subgradients are the hull of finitely many, one for each choice of sides at its kinks.
Each round adds those that best meet what is still missing, and fits all multipliers again.
"""

import numpy as np

from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.networks._margins import Kinked
from ibfast.solvers import Certificate, closest_combination

_MOST_ROUNDS = 200
_EXACT = 1e-13  # a residual that is only rounding
_PATIENCE, _HEADWAY = 5, 0.97  # so many rounds must lower the residual to this share
_SPARE = 48  # margins that are tried beside those in use


def with_subgradients(
    margins: Kinked, weights: Floats, slacks: Floats, unit: float, start: Certificate
) -> Certificate:
    """Improve on the plain gradients. An error counts as slack does, which is `unit` times it."""
    size = length(weights)
    goal, rows = np.append(weights / size, 0), start.support
    columns = np.column_stack(
        [margins.images(weights, rows).reshape(len(rows), len(weights)), slacks[rows]]
    )
    fit, residuals = start.dual[rows] / size, [start.residual]
    while residuals[-1] > _EXACT and len(residuals) <= _MOST_ROUNDS:
        if len(residuals) > _PATIENCE and residuals[-1] > _HEADWAY * residuals[-1 - _PATIENCE]:
            break
        missing = goal - fit @ columns
        tried = np.union1d(rows, np.argsort(slacks, kind="stable")[: len(set(rows)) + _SPARE])
        gradients, errors = margins.subgradients(weights, tried, missing[:-1], -missing[-1] * unit)
        new = np.column_stack([gradients, slacks[tried] + unit * errors])
        useful = new @ missing > _EXACT * residuals[-1] * np.linalg.norm(new, axis=1)
        candidates = np.vstack([columns, new[useful]])
        amounts, residual = closest_combination(candidates, goal) if useful.any() else (fit, np.inf)
        if not residual < residuals[-1]:
            break
        used = amounts > 0
        rows, columns = np.append(rows, tried[useful])[used], candidates[used]
        fit, residuals = amounts[used], [*residuals, residual]
    return Certificate(residuals[-1], np.bincount(rows, size * fit, len(slacks)).astype(np.float64))
