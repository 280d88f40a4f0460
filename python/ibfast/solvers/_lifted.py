"""Norms whose dual norm is the largest singular value of a matrix A(g) that is linear in g.

The norm of b is then the least of sqrt(tr(S) b' inv(M(S)) b) over S >= 0, where
g' M(S) g = tr(S A A'). The dual of the max-margin problem has one unknown per row and the
constraint A A' <= I, so a barrier method needs only systems of the size of the number of rows.
"""

import abc
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ibfast._base.checks import Floats
from ibfast._base.dense import Symmetric
from ibfast.solvers._penalty import Geometry

_FADE = 0.15  # of the barrier, from one centre to the next
_MOST_STEPS = 400


class Lifted(Geometry):
    @abc.abstractmethod
    def gram(self, first: Floats, second: Floats) -> Floats:
        """The symmetric part of A(first) A(second)'."""

    @abc.abstractmethod
    def metric(self, matrix: Floats, vectors: Floats) -> Floats:
        """M(matrix) times each vector."""

    @abc.abstractmethod
    def bend(self, matrix: Floats, pull: Floats, rows: Floats) -> Floats:
        """tr(S T S T') for each pair of rows, with S the matrix and T = gram(row, pull)."""

    @abc.abstractmethod
    def bound(self, matrix: Floats, predictor: Floats) -> float:
        """An upper bound on the norm, which is tight if the matrix is the best S."""

    def dual_norm(self, gradient: Floats) -> float:
        largest = np.abs(gradient).max() or 1.0
        square = np.linalg.eigvalsh(self.gram(gradient / largest, gradient / largest))[-1]
        return float(largest * math.sqrt(max(square, 0)))


class Found(NamedTuple):
    predictor: Floats
    matrix: Floats  # S, up to a factor
    value: float  # an upper bound on the least norm
    dual: Floats


class _Dual:
    """A point of the dual problem, and its barrier: -log det(I - A A') - sum log(dual)."""

    def __init__(self, norm: Lifted, rows: Floats, dual: Floats) -> None:
        self.dual, self.pull = dual, dual @ rows
        gram = norm.gram(self.pull, self.pull)
        self._factor, failed = lapack.dpotrf(np.eye(len(gram)) - gram)
        self.barrier = math.inf
        if not failed and dual.min() > 0:
            self.barrier = -2 * np.log(self._factor.diagonal()).sum() - np.log(dual).sum()

    def inverse(self) -> Floats:
        root = lapack.dtrtri(self._factor)[0]
        return np.asarray(root @ root.T)


def least_lifted(norm: Lifted, rows: Floats, bounds: Floats, tol: float) -> Found:
    """The least norm with ``rows @ predictor >= bounds``, as nearly as rounding allows."""
    start = 1 / np.linalg.norm(rows, axis=1)
    point = _Dual(norm, rows, start * (0.5 / norm.dual_norm(start @ rows)))
    weight = float(bounds @ point.dual) / 2
    best = Found(np.zeros(rows.shape[1]), point.inverse(), math.inf, point.dual)
    lower, idle = 0.0, 0
    for _ in range(_MOST_STEPS):
        matrix, dual = point.inverse(), point.dual
        raised = norm.metric(matrix, rows)
        hessian = 2 * raised @ rows.T + 4 * norm.bend(matrix, point.pull, rows)
        hessian.flat[:: len(rows) + 1] += dual**-2
        system = Symmetric(hessian)
        descent = bounds / weight + 1 / dual - 2 * raised @ point.pull
        move = system.solve(descent)
        if not descent @ move > 0.1:
            # The step's own multipliers are a primal point, which meets the bounds exactly.
            change = move @ rows
            moved = matrix + 2 * matrix @ norm.gram(change, point.pull) @ matrix
            predictor = norm.metric(moved, point.pull) + norm.metric(matrix, change)
            value, idle = _value(norm, rows, bounds, moved, predictor), idle + 1
            if value < best.value:
                best, idle = Found(predictor, moved, value, best.dual), 0
            if (proven := _proven(norm, rows, bounds, dual)) > lower:
                best, lower, idle = best._replace(dual=dual), proven, 0
            if best.value <= lower * (1 + tol / 10) or idle == 2 or not np.isfinite(move).all():
                break
            # Along the tangent to the path of centres.
            move += (1 - _FADE) * system.solve(bounds / weight)
            weight *= _FADE
        if (following := _search(norm, rows, bounds / weight, point, move)) is None:
            break
        point = following
    return best


def _search(norm: Lifted, rows: Floats, gains: Floats, start: _Dual, move: Floats) -> _Dual | None:
    """Halve the step for as long as that helps."""
    best, least = None, start.barrier
    for step in 0.6 ** np.arange(40):
        point = _Dual(norm, rows, start.dual + step * move)
        if (value := point.barrier - step * (gains @ move)) < least:
            best, least = point, value
        elif best is not None:
            break
    return best


def _value(norm: Lifted, rows: Floats, bounds: Floats, matrix: Floats, predictor: Floats) -> float:
    # Rounding would swamp the share of a bound that is nearly zero. Those belong to `value` of a
    # norm, which applies the matrix to its own predictor.
    counted = bounds > 1e-4 * bounds.max()
    share = float(((rows @ predictor)[counted] / bounds[counted]).min())
    return norm.bound(matrix, predictor) / share if share > 0 else math.inf


def _proven(norm: Lifted, rows: Floats, bounds: Floats, dual: Floats) -> float:
    return float(bounds @ dual) / norm.dual_norm(dual @ rows)


def widest_lifted(norm: Lifted, rows: Floats, tol: float) -> tuple[Floats, Floats]:
    """As `Geometry.solve`, with multipliers of exactly zero on the rows that have slack."""
    ones = np.ones(len(rows))
    found = least_lifted(norm, rows, ones, tol)
    margins, dual = rows @ found.predictor, found.dual
    if margins.min() > 0:
        sparse = dual * (dual / dual.max() > margins / margins.min() - 1)
        least = min(_proven(norm, rows, ones, dual), found.value * (1 - tol / 2))
        dual = sparse if sparse.any() and _proven(norm, rows, ones, sparse) >= least else dual
    return found.predictor, dual
