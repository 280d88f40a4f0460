"""A run's sample weights. Those of zero leave examples out; the others weigh the loss."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._comparison._result import Comparison
from ibfast._problem.basis import Basis
from ibfast._problem.entries import Entries
from ibfast._problem.labels import class_targets, listing, value_targets
from ibfast._util.checks import Floats, finite_array
from ibfast.solvers import best_fits, plain_basis

_BY_EXAMPLE = "dual", "dual_tail", "separable", "overlap"  # among the fields of a solution


def weights_for(given: ArrayLike | None, count: int) -> Floats | None:
    """One for each of `count` examples, from which those of weight 0 may have been left out."""
    if given is None:
        return None
    weights = finite_array("sample_weight", given)
    if weights.ndim != 1 or not weights.any() or weights.min() < 0:
        raise ValueError(
            "sample_weight must hold one number per row of X, at least 0 and not all 0"
        )
    if count not in (len(weights), np.count_nonzero(weights)):
        raise ValueError(
            f"X has {count} examples, but there are sample weights for {len(weights)}; expected "
            "the data that they are for"
        )
    return weights if count == len(weights) else weights[weights > 0]


def counted(
    X: NDArray[Any], y: ArrayLike, weights: Floats | None, outputs: int, classifies: bool
) -> tuple[NDArray[Any], ArrayLike]:
    """The examples of positive weight, and their targets."""
    if weights is None or (kept := weights > 0).all():
        return X, y
    targets = (class_targets if classifies else value_targets)(y, len(X), outputs).only(kept)
    if targets.labels is None:
        return X[kept], targets.y  # signs stand even if one class is left
    assert targets.classes is not None
    if len(absent := np.delete(targets.classes, targets.labels)):
        raise ValueError(
            f"sample_weight is 0 for all examples of the classes {listing(absent)}; compare needs "
            "some of each, so train without those classes and their outputs"
        )
    return X[kept], targets.labels


def best_outputs(X: NDArray[Any], plain: Basis, wanted: Floats, weights: Floats) -> Floats:
    """Those of the weighted least-squares fits. The weights are positive."""
    if isinstance(X, Entries):
        return X.of(X.summed(weights * wanted)) / X.of(X.summed(weights))
    roots = np.sqrt(weights / weights.max())
    rows = plain.each.join(X, 1.0) * roots[:, None]
    fit = best_fits(rows, plain_basis(rows.shape[1:], plain.outputs, False), (wanted.T * roots).T)
    return np.asarray((fit.fitted.T / roots).T)


def with_all_examples(result: Comparison, weights: Floats | None) -> Comparison:
    """Give the examples of weight 0 multipliers of 0, so that rows keep their numbers."""
    if weights is None or (kept := weights > 0).all():
        return result

    def padded(dual: Floats) -> Floats:
        spread = np.zeros((len(kept), *dual.shape[1:]), dual.dtype)
        spread[kept] = dual
        return spread

    if (solution := result.solution) is not None:
        tables = {name: getattr(solution, name) for name in _BY_EXAMPLE}
        tables = {name: padded(table) for name, table in tables.items() if table is not None}
        solution = dataclasses.replace(solution, **tables)
    certificate = dataclasses.replace(result.certificate, dual=padded(result.certificate.dual))
    return dataclasses.replace(result, solution=solution, certificate=certificate)
