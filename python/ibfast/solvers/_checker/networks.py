"""The checks of two ReLU layers: their outputs, a lower bound on their cost, and infeasibility.

Under coefficients c, a unit vector u gains ``sum(c[n] * relu(u @ rows[n]))``. Let P be the examples
with c > 0, and Z the zonotope of the others: all sums of ``-c[n] * rows[n]``, each times a share
from 0 to 1. By the minimax theorem, the largest gain is the largest distance to Z of
``sum(c[n] * rows[n])`` over an activation pattern of P. Any shares bound such a distance from
above, so nothing rests on the routines that propose them. Multipliers over the largest gain prove a
lower bound.
"""

import math
from typing import NamedTuple

import numpy as np

from ibfast._native import core
from ibfast._problem.groups import Indices
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats
from ibfast.solvers._checker import patterns
from ibfast.solvers._checker.judged import Judged, Violation, of_margins, of_targets, sealed
from ibfast.solvers._checker.linear import OVERLAP
from ibfast.solvers._results import Solution
from ibfast.solvers._sums import EPS, dot, products, scaled_dual

Layers = list[Floats]

_CHUNK = 2048  # patterns at a time, so that Ctrl-C is heard
_KEPT = 64  # of the best neurons of each sign that a proof finds
_MOST_REFINED = 1024  # patterns of each sign, at a millisecond or so each
_MOST_STEPS = 60  # of refinement for one pattern


class Proof(NamedTuple):
    """Multipliers under which no neuron of length 1 gains more than 1."""

    bound: float
    dual: Floats
    tail: Floats
    ceiling: float  # what the given multipliers were divided by
    best: dict[int, Floats]  # for each sign, the directions that gain most


class NetworkChecker:
    """For margins of at least 1 under signs as `targets` or, if `equal`, for exact fits."""

    def __init__(self, rows: Floats, targets: Floats, equal: bool) -> None:
        self.rows, self.targets, self.equal = rows, targets, equal
        self._columns = rows.any(axis=0)

    def judge(self, layers: Layers, dual: Floats, proof: Proof | None, tol: float) -> Judged:
        """As the global optimum. `dual` stands in where there is no proof."""
        bound, dual, tail = proof[:3] if proof else (None, dual, None)
        solution = Solution(None, _cost(layers), bound, dual, False, tail, weights=layers)
        gap = abs(solution.value - proof.bound) / (solution.value or 1) if proof else math.inf
        judged = sealed(solution, self.violation(layers), "duality gap", gap, tol)
        if proof is None and not judged.violation:
            words = "the result meets the constraints, and is the cheapest that was found"
            return judged._replace(shortfall=words)
        return judged

    def violation(self, layers: Layers) -> Violation:
        """A target near zero is judged by the size of its terms, up to the largest target."""
        if not self.equal:
            return of_margins(self.least_margin(layers, 1))
        (first, second), sizes = layers, np.abs(self.targets)
        hidden = np.maximum(products(self.rows, first.T), 0)
        errors = np.abs(dot(hidden, second, size=0) - self.targets) + EPS * hidden @ np.abs(second)
        terms = np.abs(self.rows) @ (np.abs(first) @ np.abs(second))
        sizes = np.maximum(np.maximum(sizes, np.minimum(terms, sizes.max())), np.finfo(float).tiny)
        return of_targets(errors / sizes)

    def least_margin(self, layers: Layers, roundings: int) -> float:
        """Less so many times the most that any order of summation can err by."""
        first, second = layers
        inputs = self.rows @ first
        errors = (len(first) + 1) * EPS / 2 * (np.abs(self.rows) @ np.abs(first))
        hidden = np.maximum(inputs, 0)
        errors = errors * (inputs > -roundings * errors) + (len(second) + 1) * EPS / 2 * hidden
        return float((self.targets * (hidden @ second) - roundings * errors @ np.abs(second)).min())

    def provable(self, dual: Floats) -> bool:
        signed, size = self._signed(dual), int(self._columns.sum())
        return all(patterns.in_reach(int(side.sum()), size) for side in (signed > 0, signed < 0))

    def prove(self, dual: Floats, tail: Floats | None, tol: float) -> Proof | None:
        """The bound that these multipliers give, to about `tol`. None if that is out of reach."""
        if not (
            self.provable(dual) and np.isfinite(dual).all() and (self.equal or dual.min() >= 0)
        ):
            return None
        used, tail = (
            np.flatnonzero(dual * self.rows.any(axis=1)),
            np.zeros_like(dual) if tail is None else tail,
        )
        rows, both = (
            self.rows[used][:, self._columns],
            self._signed(np.array([dual, tail]))[:, used],
        )
        ceiling, best = 0.0, {}
        for sign in (1, -1) if len(used) else ():
            gain, directions = _largest_gain(rows, sign * both, ceiling, tol)
            ceiling, best[sign] = gain, np.zeros((len(directions), self.rows.shape[1]))
            best[sign][:, self._columns] = directions
        dual, tail = scaled_dual(dual, tail, 1 / (ceiling or math.inf))
        levels = self.targets if self.equal else np.ones(len(dual))
        return Proof(float(dot(levels[None], dual, tail)[0]), dual, tail, ceiling, best)

    def cancels(self, coefficients: Floats, leaders: Indices) -> bool:
        """Whether every network's outputs sum to zero under these coefficients, but no targets do.

        A ReLU is half its input plus half its size. The inputs must cancel over all rows, and the
        sizes on each line through the origin. Each row is said to be on the line of its leader.
        All this must hold to the last digits of each column's terms, as for `Checker.overlap`.
        """
        used = np.flatnonzero(coefficients)
        c, rows, lines = coefficients[used], self.rows[used], self.rows[leaders[used]]
        terms = np.abs(c) @ np.abs(rows)
        pivots = np.arange(len(used)), (np.abs(lines) / np.where(terms > 0, terms, 1)).argmax(1)
        factors = rows[pivots] / np.where(lines.any(axis=1), lines[pivots], 1)
        sizes = np.abs(np.bincount(leaders[used], c * np.abs(factors), len(self.rows)))
        errors = np.abs(c) @ np.abs(rows - factors[:, None] * lines) + sizes @ np.abs(self.rows)
        errors += np.abs(dot(rows.T, c, size=0))
        gains = c * self.targets[used]
        unmet = abs(gains.sum()) > OVERLAP * np.abs(gains).sum() and (self.equal or gains.min() > 0)
        return bool(unmet and (errors <= OVERLAP * terms).all())

    def _signed(self, dual: Floats) -> Floats:
        return dual if self.equal else dual * self.targets


def _cost(layers: Layers) -> float:
    return float(sum(np.square(layer).sum() for layer in layers)) / 2


def _largest_gain(rows: Floats, both: Floats, known: float, tol: float) -> tuple[float, Floats]:
    """A bound on it, at least `known`, and good directions. `both` is coefficients and tails."""
    positive = both[0] > 0
    every, terms = patterns.patterns(rows[positive]), rows * both[0][:, None]
    small, rounding = terms, (len(rows) + 4) * EPS * np.abs(terms).sum(axis=0)
    if terms.shape[1] > len(terms):  # the same lengths, in as many coordinates as there are rows
        small = np.asarray(np.linalg.qr(terms.T, mode="r")).T
        rounding = np.full(len(rows), (sum(terms.shape) + 8) * EPS * length(small))

    def shares(chosen: Indices) -> Floats:
        """Of each coefficient, for each of these patterns."""
        result = np.empty((len(chosen), len(rows)))
        result[:, positive] = every[chosen]
        sums = every[chosen] @ small[positive]
        result[:, ~positive] = core.zonotope_shares(sums, -small[~positive]).clip(0, 1)
        return result

    chunks = np.array_split(np.arange(len(every)), -(-len(every) // _CHUNK))
    bounds = np.concatenate(
        [np.linalg.norm(np.abs(shares(chunk) @ small) + rounding, axis=1) for chunk in chunks]
    )
    order = np.argsort(-bounds)
    gaps = list(shares(order[:_KEPT]) @ terms)
    # Where the terms cancel, the shares and sums above lose digits. Redo those that matter.
    if length(rounding) > tol / 100 * bounds.max():
        for place, index in enumerate(order[:_MOST_REFINED]):
            # Neurons that gain more than 1 are worth offering, even if they are not the best.
            if bounds[index] <= (enough := min(known, 1) if place < _KEPT else known):
                break
            gap = _refined_gap(rows, both, shares(order[[place]])[0], enough)
            bounds[index] = np.fmin(bounds[index], length(gap) * (1 + 8 * EPS))
            known, gaps[place : place + 1] = max(known, bounds[index]), [gap]
    gaps.sort(key=length, reverse=True)
    return float(np.maximum(known, bounds.max())), np.array(gaps[:_KEPT])


def _refined_gap(rows: Floats, both: Floats, shares: Floats, enough: float) -> Floats:
    """The rows' exact sum under these shares, which are improved until its length is `enough`.

    It is bounded-variable least squares, with the weights and residuals in twice the precision.
    """
    (weights, tail), free = both * shares, (shares > 0) & (shares < 1)
    losing, norms = both[0] < 0, np.linalg.norm(rows, axis=1)
    best = gap = dot(rows.T, weights, tail, 0)
    for _ in range(_MOST_STEPS):
        if not length(gap) > enough:
            break
        slopes, noise = rows @ gap / norms, 4 * EPS * length(gap)
        if (np.abs(slopes) <= noise)[free].all():
            inward = np.where(weights == 0, slopes, -slopes) - noise
            if not (inward := np.where(losing & ~free, inward, 0)).max() > 0:
                break
            free[inward.argmax()] = True
        move = np.zeros(len(rows))
        move[free] = np.linalg.lstsq(rows[free].T / norms[free], -gap, EPS)[0] / norms[free]
        ends = both * (move < 0)
        rooms = np.where(move == 0, np.inf, ((ends[0] - weights) + (ends[1] - tail)) / move)
        tail = tail + min(rooms.min(), 1) * move
        weights, tail = weights + tail, tail - ((weights + tail) - weights)
        blocked = rooms <= min(rooms.min(), 1) * (1 + 8 * EPS)
        (weights, tail), free = np.where(blocked, ends, [weights, tail]), free & ~blocked
        best = min(best, gap := dot(rows.T, weights, tail, 0), key=length)
    return best
