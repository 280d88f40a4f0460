"""From a method's estimates to one result: the first that passes its check, or else the best."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import Basis
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats
from ibfast._util.errors import warn_unconverged
from ibfast.solvers._geometry import Estimate
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import two_product

_LAST = 3  # of the estimates that did not expect to pass, these few may still be the best
_UNEVEN = 1e6  # the ratio of scales from which a warning names them


class Judged(NamedTuple):
    solution: Solution
    error: float


def verdict(
    plain: Basis,
    beta: Floats,
    value: float,
    bound: float | None,
    multipliers: tuple[Floats, Floats | None],
    error: float,
    tol: float,
) -> Judged:
    (dual, tail), intercept = multipliers, plain.intercept(beta)
    offset = intercept if plain.stacked else float(intercept)
    return sealed(Solution(plain.decode(beta), value, bound, dual, False, tail, offset), error, tol)


def sealed(solution: Solution, error: float, tol: float) -> Judged:
    """The only place where a solution is called converged."""
    bound = solution.lower_bound
    bound = None if bound is None else min(max(0.0, bound), solution.value)
    solution = dataclasses.replace(solution, lower_bound=bound, converged=bool(error <= tol))
    return Judged(solution, math.inf if math.isnan(error) else error)


@contextlib.contextmanager
def solving() -> Iterator[None]:
    """A trial step may overflow. What comes of it is refused, by the method or by the checker."""
    with serial_blas(), np.errstate(all="ignore"):
        yield


def best_of(
    estimates: Iterable[Estimate],
    fallback: Estimate,
    judge: Callable[[Estimate], Judged],
    tol: float,
) -> Judged:
    judged: list[Judged] = []
    early = []

    for found in filter(_finite, estimates):
        if found.gap > tol / 2:
            early.append(found)
            continue
        judged.append(judge(found))
        if judged[-1].solution.converged:
            return judged[-1]
    judged += map(judge, [fallback, *early[-_LAST:]])
    return min(judged, key=lambda one: one.error)


def _finite(found: Estimate) -> bool:
    return all(part is None or np.isfinite(part).all() for part in found[:3])


def scaled_dual(dual: Floats, tail: Floats | None, factor: float) -> tuple[Floats, Floats]:
    """Both times a factor, with no loss of digits."""
    product, lost = two_product(dual, np.array([factor]))
    return product, lost if tail is None else lost + factor * tail


def warn_missed(
    measure: str, error: float, tol: float, examples: NDArray[Any], cause: str = ""
) -> None:
    cause += "rounding errors prevent more"
    sizes = np.abs(np.asarray(examples, np.float64)).reshape(len(examples), -1)
    for name, axis in (("columns", 0), ("rows", 1)):
        scales = sizes.max(axis=axis)
        if (least := scales.min(where=scales > 0, initial=math.inf)) * _UNEVEN < scales.max():
            cause += f", and the {name} of X range in size from {least:.1g} to {scales.max():.1g}"
    warn_unconverged(f"the {measure} is {error:.3g}, above tol={tol:g}; {cause}")
