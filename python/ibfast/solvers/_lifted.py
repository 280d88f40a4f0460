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

from ibfast._problem.dense import Symmetric
from ibfast._util.checks import Floats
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
    """A point of the dual problem, and its barrier: -log det(I - A A') - share sum log(dual)."""

    def __init__(self, norm: Lifted, rows: Floats, dual: Floats, share: float) -> None:
        self.dual, self.share, self.pull = dual, share, dual @ rows
        gram = norm.gram(self.pull, self.pull)
        self._factor, failed = lapack.dpotrf(np.eye(len(gram)) - gram)
        self.barrier = math.inf
        if not failed and (share == 0 or dual.min() > 0):
            signs = share * np.log(dual).sum() if share else 0
            self.barrier = -2 * np.log(self._factor.diagonal()).sum() - signs

    def inverse(self) -> Floats:
        root = lapack.dtrtri(self._factor)[0]
        return np.asarray(root @ root.T)


def least_lifted(norm: Lifted, rows: Floats, tol: float, levels: Floats | None = None) -> Found:
    """The least norm with margins of at least 1 or, on orthonormal rows, of exactly `levels`."""
    # With their full weight, many rows would press the iterates against the curved constraint.
    share, bounds = (min(1, 4 / len(rows)), np.ones(len(rows))) if levels is None else (0, levels)
    start = bounds / np.linalg.norm(rows, axis=1)
    point = _Dual(norm, rows, start * (0.5 / norm.dual_norm(start @ rows)), share)
    weight = float(bounds @ point.dual) / 2
    best = Found(np.zeros(rows.shape[1]), point.inverse(), math.inf, point.dual)
    lower, idle = 0.0, 0
    for _ in range(_MOST_STEPS):
        matrix, dual = point.inverse(), point.dual
        raised, pushes = norm.metric(matrix, rows), share / dual if share else 0 * dual
        hessian = 2 * raised @ rows.T + 4 * norm.bend(matrix, point.pull, rows)
        hessian.flat[:: len(rows) + 1] += pushes**2 / (share or 1)
        system = Symmetric(hessian)
        descent = bounds / weight + pushes - 2 * raised @ point.pull
        move = system.solve(descent)
        if not descent @ move > 0.1 * (share or 1):
            # The step's own multipliers are a primal point, which meets the constraints.
            change = move @ rows
            moved = matrix + 2 * matrix @ norm.gram(change, point.pull) @ matrix
            predictor = norm.metric(moved, point.pull) + norm.metric(matrix, change)
            predictor, margin = (
                (predictor, (rows @ predictor).min()) if share else (bounds @ rows, 1)
            )
            value, idle = (
                norm.bound(moved, predictor) / margin if margin > 0 else math.inf,
                idle + 1,
            )
            if value < best.value:
                best, idle = Found(predictor, moved, value, best.dual), 0
            if (proven := float(bounds @ dual) / norm.dual_norm(point.pull)) > lower:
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
    """Shorten the step for as long as that helps."""
    best, least = None, start.barrier
    for step in 0.6 ** np.arange(40):
        point = _Dual(norm, rows, start.dual + step * move, start.share)
        if (value := point.barrier - step * (gains @ move)) < least:
            best, least = point, value
        elif best is not None:
            break
    return best


def widest_lifted(norm: Lifted, rows: Floats, tol: float) -> tuple[Floats, Floats]:
    """As `Geometry.solve`, with multipliers of exactly zero on the rows that have slack."""

    def proven(dual: Floats) -> float:
        return float(dual.sum()) / norm.dual_norm(dual @ rows) if dual.any() else 0

    found = least_lifted(norm, rows, tol)
    margins, dual = rows @ found.predictor, found.dual
    if margins.min() > 0:
        sparse = dual * (dual / dual.max() > margins / margins.min() - 1)
        dual = sparse if proven(sparse) >= min(proven(dual), found.value * (1 - tol / 2)) else dual
    return found.predictor, dual
