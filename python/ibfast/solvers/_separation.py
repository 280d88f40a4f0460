"""Decides whether the classes are separable, with a separator or with a proof of overlap."""

from collections.abc import Iterator

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._problem.labels import listing
from ibfast._problem.rows import Rows
from ibfast._util.checks import Floats
from ibfast._util.errors import NotSeparableError
from ibfast.solvers._checker.linear import Checker
from ibfast.solvers._geometry import Estimate
from ibfast.solvers._methods.euclidean import InfeasibleError, shortest_for_all
from ibfast.solvers._methods.scaling import equilibrate
from ibfast.solvers._sums import dot

NO_INTERCEPT = "; there is no intercept, but intercept=True adds one"
_DUST = 1e-13  # a row's share of a proof, below which it is a rounding error
_ANY = 0.5  # a tolerance that asks for little more than positive margins


def separator(
    rows: Rows, check: Checker, tol: float, advice: str = "", ending: str = ""
) -> Estimate | None:
    """A predictor with positive margins, or NotSeparableError, or None if rounding hides which.

    On data of even scales it is the shortest, and then expects a gap of 0. The error
    gives `advice`, unless two examples are the same, and then the `ending`.
    """
    try:
        return shortest_for_all(rows, tol)
    except InfeasibleError as failure:
        _refuse_if_proven(rows, check, failure.weights, advice, ending)
    # Scaling rows and columns changes the shortest separator, but not whether there is one.
    by_example, by_column = equilibrate(rows.examples)
    scaled = rows.mapped(lambda examples: examples * by_example[:, None] * by_column)
    by_row = rows.spread(by_example)
    try:
        found = shortest_for_all(scaled, _ANY)
    except InfeasibleError as failure:
        _refuse_if_proven(rows, check, failure.weights * by_row, advice, ending)
        return None
    predictor = found.predictor.reshape(-1, len(by_column)) * by_column
    return Estimate(predictor.ravel(), found.dual * by_row, gap=1.0)


def _refuse_if_proven(
    rows: Rows, check: Checker, weights: Floats, advice: str, ending: str
) -> None:
    for proof in _proofs(rows, _twins(rows), weights):
        proof = rows.by_example(proof / proof.sum())
        if not check.overlap(proof):
            continue
        guilty = np.unique(np.nonzero(proof)[0])
        if len(guilty) == 1:
            cause = f"row {guilty[0]} of X is all zeros{advice}"
        elif len(guilty) == 2 and check.same(*guilty):
            cause = f"rows {guilty[0]} and {guilty[1]} of X are the same example with both labels"
        else:
            cause = f"no plane splits rows {listing(guilty)} of X{advice}"
        raise NotSeparableError(f"the classes are not separable: {cause}{ending}", proof) from None


def _proofs(rows: Rows, twins: Indices | None, weights: Floats) -> Iterator[Floats]:
    """Candidates, the plainest first."""
    zeros = np.flatnonzero(rows.norms == 0)[:1]
    if len(zeros) or twins is not None:
        plain = zeros if len(zeros) or twins is None else twins
        yield np.isin(np.arange(len(rows)), plain).astype(np.float64)
    if not weights.any():
        return
    sizes = weights * rows.norms
    used = np.flatnonzero((sizes >= _DUST * sizes.max()) & (weights > 0))
    terms = weights[used, None] * rows[used]
    terms /= np.where(terms.any(axis=0), np.abs(terms).sum(axis=0), 1)
    # One step of refinement on each weight's factor, whose mean stays at 1.
    errors = np.append(dot(terms.T, np.ones(len(used)), size=0), 0)
    factors = 1 - np.linalg.lstsq(np.vstack([terms.T, np.ones(len(used))]), errors, rcond=1e-10)[0]
    proof = np.zeros(len(rows))
    proof[used] = weights[used] * np.where(factors > 1e-3, factors, 0)
    yield proof


def _twins(rows: Rows) -> Indices | None:
    """Two rows that are each other's negative, found by their equal projections."""
    keys = rows.margins(np.cos(np.arange(rows.size) ** 2))
    _, first, second = np.intersect1d(keys, -keys, return_indices=True)
    pairs = (np.array(pair) for pair in zip(first, second, strict=True))
    return next((pair for pair in pairs if not rows[pair].sum(axis=0).any()), None)
