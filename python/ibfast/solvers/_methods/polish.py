"""Newton's method on the optimality conditions, once the zeros and the active rows are known."""

import math

import numpy as np
from scipy.linalg import lapack

from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.groups import Groups
from ibfast._util.checks import Floats, require_memory

_MOST_ITERATIONS = 12
_MOST_TIES = 2048  # groups in use beyond one for each row, above which the dense system is too slow
# Ties make the system singular. This much on its diagonal mends that, and the next iteration
# corrects the error that it causes.
_RIDGE = 1e-11


def polish(
    rows: Floats, levels: Floats, groups: Groups, p: float, predictor: Floats, dual: Floats
) -> tuple[Floats, Floats]:
    """Solve ``c |c| ** (p - 2) = dual @ rows`` where c is not zero, and ``rows @ c = levels``.

    The caller checks the outcome: a wrong guess of the zeros gives a worse point.
    """
    used = groups.norms(predictor) > 0
    if not (len(rows) and 0 < used.sum() <= len(rows) + _MOST_TIES):
        return predictor, dual
    kept, columns = groups.only(used)
    require_memory(
        "Newton's method on the support", 4 * (len(rows) + len(columns)) ** 2, TAKE_FEWER
    )
    matrix, values, last = rows[:, columns], predictor[columns], math.inf
    together, factors = kept.labels[:, None] == kept.labels, None
    for _ in range(_MOST_ITERATIONS):
        sizes = kept.norms(values)[kept.labels]
        if not sizes.min() > 0:
            break
        phases = values / sizes
        if factors is None or p != 1 or kept.count < len(values):  # else the system is linear
            # In these units, the Hessian is I - (2 - p) phase phase'.
            units = sizes ** (1 - p / 2)
            norms = np.linalg.norm(matrix * units, axis=1) + np.finfo(float).tiny
            scaled, factors = matrix * units / norms[:, None], None
        slopes = dual @ matrix - phases * sizes ** (p - 1)
        error = np.concatenate([units * slopes, (levels - matrix @ values) / norms])
        if not (size := float(np.abs(error).max())) < last:
            break
        if factors is None:
            hessian = (1 + _RIDGE) * np.eye(len(values))
            hessian -= (2 - p) * np.outer(phases, phases) * together
            system = np.block([[hessian, scaled.T], [scaled, -_RIDGE * np.eye(len(rows))]])
            factors = lapack.dgetrf(system.T, overwrite_a=True)[:2]
        move = lapack.dgetrs(*factors, error)[0]
        values = values + units * move[: len(values)]
        dual, last = dual - move[len(values) :] / norms, size / 2
    predictor = np.zeros_like(predictor)
    predictor[columns] = values
    return predictor, dual
