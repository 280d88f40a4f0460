"""A solution with its verdict, and the warning for one that falls short."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._util.errors import warn_unconverged
from ibfast.solvers._results import Solution

_UNEVEN = 1e6  # the ratio of scales from which a warning names them


class Judged(NamedTuple):
    solution: Solution
    error: float  # the larger of the optimality error and the constraints' violation
    violation: float  # that alone, or 0 if it is within the tolerance
    shortfall: str  # what to tell the user unless the solution converged

    def reported(self, cause: NDArray[Any] | str, context: str = "") -> Solution:
        """The solution, after a warning if it did not converge. Examples give a guessed `cause`."""
        if not self.solution.converged:
            cause = cause if isinstance(cause, str) else _likely_causes(cause)
            warn_unconverged(f"{context}{self.shortfall}; {cause}")
        return self.solution


class Violation(NamedTuple):
    """How far the constraints are from met, on the scale of `tol`, and the same in words."""

    size: float
    words: str


def of_margins(least: float) -> Violation:
    return Violation(0.0 if least >= 1 else math.inf, f"its least margin is {least:.17g}, below 1")


def of_targets(misses: NDArray[Any]) -> Violation:
    row = int(np.argmax(misses))
    return Violation(float(misses[row]), f"it misses row {row} by a relative {misses[row]:.3g}")


def sealed(
    solution: Solution, violation: Violation, measure: str, error: float, tol: float
) -> Judged:
    """The only place where a solution is called converged. `measure` names the `error`."""
    error, size = (math.inf if math.isnan(one) else one for one in (error, violation.size))
    feasible = size <= tol
    shortfall = f"the result meets the constraints, but its {measure} is {error:.3g}"
    shortfall += f", above tol={tol:g}"
    if not feasible:
        shortfall = f"the result does not meet the constraints to tol={tol:g}: {violation.words}"
    bound = solution.lower_bound
    bound = None if bound is None else min(max(0.0, bound), solution.value)
    converged = feasible and bool(error <= tol)
    solution = dataclasses.replace(solution, lower_bound=bound, converged=converged)
    return Judged(solution, max(error, size), 0.0 if feasible else size, shortfall)


def _likely_causes(examples: NDArray[Any]) -> str:
    """A guess at why a method stopped short, with the facts about X that speak for it."""
    causes = "the method stalled or ran out of steps, perhaps because of rounding errors"
    flat = examples.reshape(len(examples), -1)
    for name, axis in (("rows", 1), ("columns", 0)):
        high, low = flat.max(axis=axis).astype(float), flat.min(axis=axis).astype(float)
        sizes = np.maximum(high, -low)
        if (least := sizes.min(where=sizes > 0, initial=math.inf)) * _UNEVEN < sizes.max():
            causes += f"; the {name} of X range in size from {least:.1g} to {sizes.max():.1g}"
    offsets = np.divide(sizes, high - low, out=np.zeros_like(sizes), where=high > low)
    if offsets.max() ** 2 > _UNEVEN:
        column = offsets.argmax()
        causes += f"; column {column} of X is {offsets[column]:.1g} times as large as its range"
    return causes
