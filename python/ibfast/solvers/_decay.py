"""The least loss plus weight decay, where the network's cost is convex."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import Basis, StackedBasis
from ibfast._problem.entries import Entries
from ibfast._problem.risk import Risk
from ibfast._problem.rows import Rows, encoded
from ibfast._util.checks import Floats
from ibfast.solvers._checker.risk import Decay, checker_of, judge_decay
from ibfast.solvers._geometry import Estimate, Family, Geometry, Grouped
from ibfast.solvers._methods.least_risk import penalised
from ibfast.solvers._methods.sparse_risk import on_entries, on_support
from ibfast.solvers._penalties.schatten import SchattenGeometry
from ibfast.solvers._results import Solution
from ibfast.solvers._verdict import aimed, best_of


def least_with_decay(
    examples: NDArray[Any] | Entries,
    plain: Basis,
    risk: Risk,
    decay: Decay,
    tol: float,
    threads: int,
) -> Solution:
    check = checker_of(examples, risk.targets, plain)
    origin = Estimate(np.zeros(plain.size), risk.slopes(np.zeros(risk.size)))
    if isinstance(examples, Entries):
        estimates = on_entries(examples, risk, decay.strength)
    else:
        estimates = _estimates(examples, plain, risk, decay, threads)
    best = best_of(
        aimed(estimates, tol),
        origin,
        lambda found: judge_decay(check, risk, decay, found, tol),
        tol,
    )
    return best.reported(
        "the method ran out of steps" if isinstance(examples, Entries) else examples
    )


def _estimates(
    examples: NDArray[Any], plain: Basis, risk: Risk, decay: Decay, threads: int
) -> Iterator[Estimate]:
    """The interior-point method takes any norm, and any case that the quicker method leaves."""
    if isinstance(norm := decay.norm, Grouped) and norm.p == 1:
        yield from on_support(norm, plain.join(examples, 1.0), risk, decay.strength)
    rows, slopes = encoded(examples, plain, risk.targets, threads), risk.slopes(np.zeros(risk.size))
    strength = decay.strength / rows.scale**decay.power
    if norm.dual_norm(norm.encode(rows.combine(slopes))) <= strength * (decay.power == 1):
        yield Estimate(np.zeros(rows.size), slopes)
    smaller, reduced, lift = in_span(norm, rows, decay.power)
    for found in penalised(smaller, reduced, risk, strength):
        yield found._replace(predictor=lift(found.predictor) / rows.scale)


def in_span(
    norm: Geometry, rows: Rows, power: int
) -> tuple[Geometry, Rows, Callable[[Floats], Floats]]:
    """The same problem on no more features than examples, and the map back from its predictors.

    That needs a norm that rotations of the features keep. A 2-norm comes as one whose p is `power`.
    """
    count, width = rows.examples.shape
    outputs, euclidean = rows.size // width, isinstance(norm, Family) and norm.p == 2
    if not (euclidean or (isinstance(norm, SchattenGeometry) and norm.basis.stacked)):
        return norm, rows, lambda predictor: predictor
    size = min(count, width)
    sides = (1, (outputs * size,)) if euclidean else (outputs, (size,))
    smaller = SchattenGeometry(StackedBasis(*sides), power if euclidean else norm.p)
    if size == width:
        return smaller, rows, lambda predictor: predictor
    axes, upper = np.linalg.qr(rows.examples.T)
    return smaller, rows.mapped(lambda _: upper.T), lambda b: (b.reshape(-1, size) @ axes.T).ravel()
