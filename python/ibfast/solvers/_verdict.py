"""From a method's estimates to one result: the first that passes its check, or else the best."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ibfast._util.blas import serial_blas
from ibfast.solvers._checker.judged import Judged
from ibfast.solvers._geometry import Estimate

AIM = 0.01  # of the tolerance, where a run is to be measured against the solution's bound
_LAST = 3  # of the estimates that did not expect to pass, these few may still be the best


@contextlib.contextmanager
def solving() -> Iterator[None]:
    """A trial step may overflow. What comes of it is refused, by the method or by the checker."""
    with serial_blas(), np.errstate(all="ignore"):
        yield


def aimed(estimates: Iterable[Estimate], tol: float) -> Iterator[Estimate]:
    """Only those that expect to be well within the tolerance will expect to pass."""
    return (found._replace(gap=float(found.gap > AIM * tol)) for found in estimates)


def best_of(
    estimates: Iterable[Estimate],
    fallback: Estimate,
    judge: Callable[[Estimate], Judged],
    tol: float,
) -> Judged:
    judged: list[Judged] = []
    early = []

    for found in filter(Estimate.finite, estimates):
        if found.gap > tol / 2:
            early.append(found)
            continue
        judged.append(judge(found))
        if judged[-1].solution.converged:
            return judged[-1]
    judged += map(judge, [fallback, *early[-_LAST:]])
    return min(judged, key=lambda one: one.error)
