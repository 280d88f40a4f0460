"""Column generation with a linear program, for data on which the search loses its digits.

Examples far from the origin, such as years, or close together have nearly parallel rows. The linear
solvers take any scales, so here they choose the amounts of fixed neurons. The first neurons can
meet any constraints that a network can, and each proof of the checker's names further ones.
"""

from collections.abc import Iterator

import numpy as np

from ibfast._problem.basis import Basis
from ibfast._util.checks import Floats
from ibfast._util.errors import NotSeparableError
from ibfast._util.limits import available_memory
from ibfast.solvers._checker.networks import NetworkChecker, Proof
from ibfast.solvers._geometry import Estimate
from ibfast.solvers._methods.euclidean import nonnegative_fit
from ibfast.solvers._methods.least_squares import LeastSquares, least_on_plane
from ibfast.solvers._methods.working_set import first_within
from ibfast.solvers._penalties.power import Lp
from ibfast.solvers._problem import MarginProblem
from ibfast.solvers._relu.program import Neurons
from ibfast.solvers._sums import EPS, products
from ibfast.solvers._widest import judged_solution

_MOST_ROUNDS = 60
_PATIENCE = 10  # rounds in which the gap must halve
_ROUNDING = 64 * EPS  # of a neuron's outputs, as the linear solvers see them
_BYTES = 128  # that a linear program takes for each entry of its matrix


def exchange(
    check: NetworkChecker, bias: bool, start: Floats, tol: float
) -> Iterator[tuple[list[Neurons], Floats, Proof | None]]:
    """Yield ever cheaper networks, the sparser first, with multipliers and what those prove."""
    count, size = check.rows.shape
    if _BYTES * (count + size) * (len(start) + 4 * count) > available_memory():
        return
    vectors, gaps = np.unique(np.vstack([start, _interpolating(check.rows, bias)]), axis=0), []
    hidden = np.maximum(products(check.rows, vectors), 0)
    dual = np.zeros(count)
    for done in range(_MOST_ROUNDS):
        vectors, hidden = vectors[hidden.any(axis=0)], hidden[:, hidden.any(axis=0)]
        # The vectors keep their lengths, since rounding them would move their kinks. A neuron
        # whose gain is a sum that cancels costs a little less, so that the multipliers leave room
        # for the rounding of that sum.
        costs = np.linalg.norm(vectors, axis=1)
        costs = np.maximum(costs - _ROUNDING * (np.abs(dual) @ hidden), costs / 2)
        if (found := _least_amounts(check, hidden / costs, tol / 10)) is None:
            return
        dual, proof = found.dual, check.prove(found.dual, found.tail, tol)
        value = np.abs(found.predictor).sum()
        yield _networks(vectors, hidden, costs, found.predictor, tol), dual, proof
        if proof is None or (done and not proof.ceiling > 1 + tol / 10):
            break
        gaps.append(proof.ceiling - 1)
        if done > _PATIENCE and min(gaps[-_PATIENCE:]) > min(gaps[1:-_PATIENCE]) / 2:
            break
        new = np.vstack(list(proof.best.values()))
        new = new[np.linalg.norm(new, axis=1) > 1]
        vectors = np.vstack([vectors, new])
        hidden = np.hstack([hidden, np.maximum(products(check.rows, new), 0)])
    if check.equal:
        # The cheapest fit may cancel terms too large for float64, so put a price on those too.
        vectors, hidden = vectors[: len(costs)], hidden[:, : len(costs)]
        terms = ((hidden > 0) * (np.abs(check.rows) @ np.abs(vectors.T))).max(axis=0)
        price = _ROUNDING * value / (tol * np.abs(check.targets).max())
        costs = costs + price * terms
        if found := _least_amounts(check, hidden / costs, tol / 10):
            yield _networks(vectors, hidden, costs, found.predictor, tol), dual, None


def _networks(
    vectors: Floats, hidden: Floats, costs: Floats, amounts: Floats, tol: float
) -> list[Neurons]:
    choices = [_vertex(hidden / costs, amounts, tol), amounts] if amounts.any() else []
    return [
        Neurons(np.sign(one), np.abs(one / costs)[:, None] * vectors).only(one != 0)
        for one in choices
        if one.any()
    ]


def _least_amounts(check: NetworkChecker, hidden: Floats, tol: float) -> Estimate | None:
    """Of least 1-norm, with multipliers under which no column gains much more than 1."""
    if check.equal:
        fit = LeastSquares(hidden, check.targets, relative=True)
        estimates = least_on_plane(Lp(1)._geometry(Basis(hidden.shape[1:])), fit, tol)
        return first_within(filter(Estimate.finite, estimates), tol)
    try:
        found = judged_solution(MarginProblem(hidden, check.targets, Lp(1), 1), tol, None).solution
    except NotSeparableError:  # of these neurons in float64, which proves nothing of others
        return None
    return Estimate(found.predictor, found.dual, found.dual_tail)


def _vertex(hidden: Floats, amounts: Floats, tol: float) -> Floats:
    """About the same outputs and cost from few neurons, where an interior point uses all ties."""
    terms = np.vstack([hidden * amounts, np.abs(amounts)])
    terms = terms[terms.any(axis=1)]
    terms /= np.abs(terms).sum(axis=1, keepdims=True)
    sizes = shares = np.abs(terms).max(axis=0)
    # The first fit also matches the cost, with negligible neurons that the second drops.
    for part in (terms, terms[:-1]):
        used, shares = np.flatnonzero(shares > np.sqrt(tol) / len(amounts)), np.zeros(len(amounts))
        shares[used] = nonnegative_fit(part[:, used] / sizes[used], part.sum(axis=1))
    return np.where(shares > 0, amounts * shares / sizes, 0)


def _interpolating(rows: Floats, bias: bool) -> Floats:
    """Neurons with a kink at each example, as seen in one random plane, and the linear ones."""
    size, spreads = rows.shape[1], np.ptp(rows, axis=0) if bias else np.abs(rows).max(axis=0)
    plane = np.random.default_rng(0).standard_normal((2, size))
    first, second = plane / np.where(spreads > 0, spreads, np.inf)
    second = np.eye(1, size, size - 1)[0] if bias else second
    if size == 2:  # the plane is the whole space, and these axes put the kinks there exactly
        first, second = np.eye(2)
    kinks = np.outer(rows @ first, second) - np.outer(rows @ second, first)
    vectors = np.vstack([kinks, np.eye(size) if size <= len(rows) + 1 else rows])
    return np.vstack([vectors, -vectors])
