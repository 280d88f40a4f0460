"""The checks of a matrix that is to have given entries and the least nuclear norm."""

import numpy as np

from ibfast._problem.entries import Entries
from ibfast._util.checks import Floats
from ibfast.solvers._checker.judged import Judged, of_targets, sealed
from ibfast.solvers._results import Solution


def entry_misses(examples: Entries, wanted: Floats, matrix: Floats) -> Floats:
    """Relative to the largest target."""
    return np.asarray(np.abs(examples.of(matrix) - wanted) / (np.abs(wanted).max() or 1))


def judge_completion(
    examples: Entries, wanted: Floats, matrix: Floats, dual: Floats, tol: float
) -> Judged:
    dual = dual / (np.linalg.norm(examples.summed(dual), 2) or 1)
    value, bound = float(np.linalg.norm(matrix, "nuc")), float(dual @ wanted)
    violation = of_targets(entry_misses(examples, wanted, matrix))
    gap = abs(value - bound) / (value or 1)
    return sealed(Solution(matrix, value, bound, dual, False), violation, "duality gap", gap, tol)
