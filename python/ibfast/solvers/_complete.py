"""The matrix of least nuclear norm with given entries."""

import math

import numpy as np

from ibfast._problem.entries import Entries
from ibfast._util.checks import Floats, require_memory
from ibfast.solvers._checker.entries import entry_misses, judge_completion
from ibfast.solvers._checker.judged import Judged
from ibfast.solvers._methods.completion import COPIES, MOST_STEPS, completions
from ibfast.solvers._penalties.schatten import Schatten
from ibfast.solvers._results import Solution

NUCLEAR = Schatten(1, of="example")


def complete(examples: Entries, wanted: Floats, penalty: object, tol: float) -> Solution:
    if penalty != NUCLEAR:
        raise TypeError(f"penalty is {penalty!r:.60}; for X from ib.entries, expected {NUCLEAR!r}")
    require_memory(
        "matrix completion", COPIES * math.prod(examples.matrix), "take a smaller matrix"
    )
    counts = examples.summed(np.ones(len(wanted)))
    known = examples.summed(wanted) / np.maximum(counts, 1)
    if (misses := entry_misses(examples, wanted, known)).max() > tol:
        raise ValueError(
            f"no predictor fits y exactly: row {misses.argmax()} gives an entry a second value"
        )

    def judge(matrix: Floats, multipliers: Floats) -> Judged:
        dual = examples.of(multipliers) / examples.of(counts)
        return judge_completion(examples, wanted, matrix, dual, tol)

    best = judge(known, known / (np.abs(known).max() or 1))
    for found in () if best.solution.converged else completions(counts > 0, known, tol):
        if (best := min(best, judge(*found), key=lambda one: one.error)).solution.converged:
            break
    return best.reported(f"the method stops after {MOST_STEPS:,} steps, or at rounding level")
