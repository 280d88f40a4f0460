"""Whether two ReLU layers of any width can meet the constraints at all.

A ReLU is half its input plus half its size. Sums of sizes can take any values on different lines
through the origin, but the same on both halves of a line. So the question is a linear one, about
the rows and one indicator for each line, and only examples that share a line can be at fault. With
a bias, only copies of one example share a line.
"""

from collections.abc import Iterator

import numpy as np

from ibfast._problem.basis import Basis
from ibfast._problem.dense import TAKE_FEWER
from ibfast._problem.groups import Indices
from ibfast._problem.labels import Targets, listing
from ibfast._util.checks import Floats, require_memory
from ibfast._util.errors import NotSeparableError
from ibfast.solvers._checker.networks import NetworkChecker
from ibfast.solvers._ray import overlap_proof

_DIGITS = 13  # to which two examples' directions agree if they may share a line
_DUST = 1e-11  # a row's share of a proof, below which it is a rounding error
_SAME, _ON_LINES = "are the same example", "need a bias; VariationNorm and MLP take bias=True"


def require_feasible(check: NetworkChecker, bias: bool, tol: float) -> None:
    """Refuse the constraints if the checker accepts a proof that they contradict each other."""
    for coefficients, leaders, cause in _proofs(check, bias, tol):
        if not check.cancels(coefficients, leaders):
            continue
        named = f"rows {listing(np.flatnonzero(coefficients))} of X, which {cause}"
        if check.equal:
            raise ValueError(f"no two ReLU layers fit y exactly in {named}")
        raise NotSeparableError(
            f"the classes are not separable: no two ReLU layers split {named}",
            np.abs(coefficients) / np.abs(coefficients).sum(),
        )


def _proofs(check: NetworkChecker, bias: bool, tol: float) -> Iterator[tuple[Floats, Indices, str]]:
    """Candidates, the plainest first: coefficients, each row's leader, and the cause in words."""
    rows, targets, leaders = check.rows, check.targets, _leaders(check.rows)
    changes = targets - targets[leaders]
    if abs(changes[row := np.abs(changes).argmax()]) > 2 * min(tol, 0.5) * np.abs(targets).max():
        pair = np.zeros(len(rows))
        pair[[row, leaders[row]]] = np.sign(changes[row]) * np.array([1, -1])
        yield pair, leaders, _SAME
    if bias:
        return
    scaled = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=0))[1])
    sizes = np.where(rows.any(axis=1), np.abs(scaled).max(axis=1), 1)
    directions = scaled / sizes[:, None]
    # Rounding may put rows on one line that the checker tells apart, so exact lines come second.
    for keys in (directions.round(_DIGITS), directions):
        sides = np.sign(keys[np.arange(len(rows)), (keys != 0).argmax(axis=1)])[:, None]
        leaders = _leaders(sides * keys)
        shared = np.flatnonzero((np.bincount(leaders)[leaders] > 1) | (sides[:, 0] == 0))
        if not len(shared):
            return
        lines = np.unique(leaders[shared])
        require_memory(
            "two ReLU layers", 4 * len(shared) * (len(lines) + rows.shape[1]), TAKE_FEWER
        )
        linear = sides[shared] * (sides * directions)[leaders[shared]]
        features = np.hstack([linear, (leaders[shared, None] == lines) * np.abs(sides[shared])])
        coefficients = np.zeros(len(rows))
        if check.equal:
            coefficients[shared] = _residuals(features, (targets / sizes)[shared], tol)
        else:
            coefficients[shared] = _overlap(features, targets[shared])
        yield coefficients / sizes, leaders, _ON_LINES


def _leaders(rows: Floats) -> Indices:
    """For each row, the first that equals it."""
    keys = np.ascontiguousarray(rows + 0.0).view(f"V{rows[0].nbytes}").ravel()
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[groups])


def _overlap(features: Floats, signs: Floats) -> Floats:
    proof = overlap_proof(features, Basis(features.shape[1:]), Targets(1, signs), 1)
    return np.zeros(len(signs)) if proof is None else proof * signs


def _residuals(features: Floats, wanted: Floats, tol: float) -> Floats:
    """Those of the least-squares fit, or zeros if that is within the tolerance."""
    residuals = wanted
    for _ in range(2):  # the second pass makes small residuals orthogonal on their own scale
        residuals = residuals - features @ np.linalg.lstsq(features, residuals)[0]
    if (largest := np.abs(residuals).max()) <= max(tol, _DUST) * np.abs(wanted).max():
        return np.zeros(len(wanted))
    return np.where(np.abs(residuals) > _DUST * largest, residuals, 0)
