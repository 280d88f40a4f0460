"""Newton's method on the optimality conditions, once the zeros and the active rows are known."""

import math

import numpy as np
from scipy import linalg

from ibfast._problem.groups import Groups
from ibfast._util.checks import Floats


def polish(
    rows: Floats,
    groups: Groups,
    p: float,
    predictor: Floats,
    dual: Floats,
    levels: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Solve ``c |c| ** (p - 2) = dual @ rows`` and margins of 1, where c and dual are not zero.

    Given `levels`, all margins must equal those, and multipliers may have either sign. The
    caller checks the outcome: a wrong guess of the zeros gives a worse point.
    """
    active = np.flatnonzero(dual) if levels is None else np.arange(len(dual))
    wanted, used = 1 if levels is None else levels, groups.norms(predictor) > 0
    if not (len(active) and used.any()):
        return predictor, dual
    kept, columns = groups.only(used)
    matrix, values = rows[np.ix_(active, columns)], predictor[columns]
    together = kept.labels[:, None] == kept.labels
    multipliers, last = dual[active], math.inf
    for _ in range(12):
        sizes = kept.norms(values)[kept.labels]
        if not sizes.min() > 0:
            break
        # In units of sizes ** (1 - p / 2), the Hessian is I - (2 - p) phase phase'.
        phases, units = values / sizes, sizes ** (1 - p / 2)
        scaled = matrix * units
        norms = np.linalg.norm(scaled, axis=1) + np.finfo(float).tiny
        scaled /= norms[:, None]
        hessian = np.eye(len(values)) - (2 - p) * np.outer(phases, phases) * together
        system = np.block([[hessian, scaled.T], [scaled, np.zeros((len(active),) * 2)]])
        errors = units * (multipliers @ matrix) - values / units, (wanted - matrix @ values) / norms
        error = np.concatenate(errors)
        if not (size := float(np.abs(error).max())) < last:
            break
        move = linalg.lstsq(system, error, cond=1e-13, lapack_driver="gelsy")[0]
        values = values + units * move[: len(values)]
        multipliers, last = multipliers - move[len(values) :] / norms, size / 2
    predictor, dual = np.zeros_like(predictor), np.zeros_like(dual)
    predictor[columns], dual[active] = values, multipliers
    return predictor, np.maximum(dual, 0) if levels is None else dual
