"""The multipliers that come closest to making a point stationary."""

from collections.abc import Callable

import numpy as np

from ibfast._problem.dense import triangular
from ibfast._problem.groups import Indices
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._methods.euclidean import nonnegative_fit
from ibfast.solvers._methods.working_set import BATCH, lowest
from ibfast.solvers._results import Certificate


def _closest_combination(columns: Floats, goal: Floats) -> tuple[Floats, float]:
    """The amounts a >= 0 for which ``a @ columns`` is nearest a unit vector, and its distance."""
    norms = np.linalg.norm(columns, axis=1)
    norms[norms == 0] = 1
    triangle = triangular(np.vstack([columns / norms[:, None], goal]))
    fit = nonnegative_fit(triangle[:, :-1], triangle[:, -1]) / norms
    return fit, length(fit @ columns - goal)


def fit_multipliers(
    jacobian: Callable[[Indices], Floats],
    correlations: Callable[[Floats], Floats],
    target: Floats,
    slacks: Floats,
) -> Certificate:
    """Minimise |(a @ jacobian - target, a @ slacks)| / |target| over a >= 0.

    `jacobian` gives the chosen examples' rows of that matrix, and `correlations` the product of
    all its rows with the residual of given multipliers. The matrix is never formed whole.
    """
    size = length(target)
    goal = np.append(target / size, 0)
    best = Certificate(1.0, np.zeros(len(slacks)))
    chosen = lowest(slacks, max(2 * BATCH, int((slacks < 1e-4).sum())))[: 4 * BATCH]
    seen = np.zeros(len(slacks), bool)
    while len(chosen):
        columns = np.column_stack([jacobian(chosen), slacks[chosen]])
        fit, residual = _closest_combination(columns, goal)
        if residual < best.residual * (1 - 1e-9):
            dual = np.zeros(len(slacks))
            dual[chosen] = size * fit
            best = Certificate(residual, dual)
            seen[:] = False
        if residual < 1e-14:
            break
        seen[chosen] = True
        gains = correlations(best.dual) - slacks * (best.dual @ slacks)
        wanted = np.flatnonzero((gains > 0) & ~seen)
        if not len(wanted):
            break
        # Near a stationary point only rows with little slack can help, however large their gain.
        order = lowest(-gains[wanted] / (slacks[wanted] + residual), max(BATCH, len(chosen) // 2))
        chosen = np.concatenate([best.support, wanted[order]])
    return best
