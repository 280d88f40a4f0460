"""Whether two ReLU layers of any width can meet the constraints at all.

A ReLU is half its input plus half its size. Sums of sizes can take any values on different lines
through the origin, but the same on both halves of a line. So the question is a linear one, about
the rows and one indicator for each line, and only examples that share a line can be at fault.
"""

import numpy as np

from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets, listing
from ibfast._problem.vectors import unit
from ibfast._util.checks import Floats
from ibfast._util.errors import NotSeparableError
from ibfast.solvers._problem import separate

_DIGITS = 13  # to which two examples' directions agree if they share a line


def require_separable(rows: Floats, signs: Floats, bias: bool) -> None:
    shared, features, sizes = _features(rows)
    try:
        if len(shared):
            separate(features, Targets(1, signs[shared]), 1)
    except NotSeparableError as error:
        proof = np.zeros(len(rows))
        proof[shared] = error.weights / sizes
        raise NotSeparableError(
            "the classes are not separable: no two ReLU layers split "
            + _named(np.flatnonzero(proof), bias),
            proof / proof.sum(),
        ) from None


def require_fit(rows: Floats, targets: Floats, bias: bool, tol: float) -> None:
    shared, features, sizes = _features(rows)
    if len(shared):
        wanted = targets[shared] / sizes
        misses = np.abs(features @ np.linalg.lstsq(features, wanted)[0] - wanted)
        if (missed := misses > max(tol, 10.0 ** (1 - _DIGITS)) * np.abs(wanted).max()).any():
            raise ValueError(f"no two ReLU layers fit y exactly in {_named(shared[missed], bias)}")


def _named(rows: Indices, bias: bool) -> str:
    cause = "are the same example" if bias else "need a bias; VariationNorm and MLP take bias=True"
    return f"rows {listing(rows)} of X, which {cause}"


def _features(rows: Floats) -> tuple[Indices, Floats, Floats]:
    """The examples that are zero or share a line, their features at length 1, and their sizes."""
    columns = np.abs(rows).max(axis=0)
    scaled = rows / np.where(columns > 0, columns, 1)
    directions = unit(scaled)
    rounded = directions.round(_DIGITS)
    sides = np.sign(rounded[np.arange(len(rows)), (rounded != 0).argmax(axis=1)])[:, None]
    _, first, lines, counts = np.unique(
        sides * rounded + 0.0, return_index=True, return_inverse=True, return_counts=True, axis=0
    )
    shared = np.flatnonzero((counts[lines] > 1) | (sides[:, 0] == 0))
    sizes, lines = np.vecdot(scaled, directions)[shared], lines[shared]
    linear = sides[shared] * (sides * directions)[first[lines]]
    indicators = (lines[:, None] == np.unique(lines)) * np.abs(sides[shared])
    return shared, np.hstack([linear, indicators]), np.where(sizes > 0, sizes, 1)
