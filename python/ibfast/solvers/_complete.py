"""The matrix of least nuclear norm with given entries."""

import numpy as np

from ibfast._problem.entries import Entries, EntryFits
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers._methods.completion import completions
from ibfast.solvers._penalties.schatten import Schatten
from ibfast.solvers._results import Solution
from ibfast.solvers._verdict import Judged, sealed

NUCLEAR = Schatten(1, of="example")


def complete(examples: Entries, wanted: Floats, penalty: object, tol: float) -> Solution:
    if penalty != NUCLEAR:
        raise TypeError(f"penalty is {penalty!r:.60}; for X from ib.entries, expected {NUCLEAR!r}")
    fits, counts = EntryFits(examples, wanted), examples.summed(np.ones(len(wanted)))
    if (misses := np.abs(fits.fitted - wanted) > tol * np.abs(wanted).max()).any():
        raise ValueError(
            f"no predictor fits y exactly: row {misses.argmax()} gives an entry a second value"
        )

    def judge(matrix: Floats, multipliers: Floats) -> Judged:
        dual = examples.of(multipliers) / examples.of(counts)
        dual /= np.linalg.norm(examples.summed(dual), 2) or 1
        value, bound = float(np.linalg.norm(matrix, "nuc")), float(dual @ wanted)
        error = np.maximum(abs(value - bound) / (value or 1), fits.distance(matrix))
        return sealed(Solution(matrix, value, bound, dual, False), float(error), tol)

    known = examples.summed(wanted) / np.maximum(counts, 1)
    best = judge(known, known)
    for found in () if best.solution.converged else completions(counts > 0, known, tol):
        if (best := min(best, judge(*found), key=lambda one: one.error)).solution.converged:
            break
    if not best.solution.converged:
        warn_unconverged(f"the duality gap is {best.error:.3g}, above tol={tol:g}; raise tol")
    return best.solution
