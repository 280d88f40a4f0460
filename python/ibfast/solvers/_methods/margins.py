"""The least norm with margins of at least 1, on a few separable rows."""

import math
from collections.abc import Iterator

import numpy as np

from ibfast._util.checks import Floats
from ibfast.solvers._geometry import Estimate, Geometry
from ibfast.solvers._methods.least_norm import NormCentre, centres, require_room
from ibfast.solvers._methods.scaling import Plane, refined_shares
from ibfast.solvers._sums import EPS, dot

_ROUGH = 3e-3  # the level from which an estimate shows which other rows are violated
SETTLED = 1e-5  # the level from which the zeros and the active rows can usually be told
_MISJUDGED = 100  # the factor by which a guess may miss the least norm before units are chosen anew
_MOST_GUESSES = 12
_CANCELLATION = 1e-3  # a slack's unit is at least this share of its margin's terms


def widest(
    norm: Geometry, rows: Floats, guess: Floats, tol: float, ties: int = 0
) -> Iterator[Estimate]:
    """Yield ever better estimates. `guess` has about the sizes of the solution.

    The last `ties` rows are to have margins of exactly 0, and their multipliers have either sign.
    """
    require_room(*rows.shape)
    for remaining in reversed(range(_MOST_GUESSES)):
        constraints = _Constraints(norm, rows, guess, ties)
        for level, centre in centres(norm, *constraints.system()):
            if remaining and level > _ROUGH and constraints.misjudged(centre):
                guess = constraints.predictor(centre)
                break
            if level <= _ROUGH:
                yield from constraints.estimates(centre, level, tol)
        else:
            return


class _Constraints:
    """``rows @ predictor - slacks = levels``, in units that bring the guess and slacks near 1."""

    def __init__(self, norm: Geometry, rows: Floats, guess: Floats, ties: int) -> None:
        self._norm, self._rows, self._width = norm, rows, rows.shape[1]
        self._count = len(rows) - ties
        self._levels = 1.0 * (np.arange(len(rows)) < self._count)
        self._size = norm.rough_value(norm.encode(guess))
        terms = np.abs(rows) @ np.abs(guess)
        self._units = np.maximum(np.maximum(np.abs(rows @ guess), 1), _CANCELLATION * terms)
        slacks = -np.eye(len(rows), self._count)
        self._matrix = np.hstack([rows * (self._size / self._units[:, None]), slacks])
        self._plane = Plane(self._matrix)

    def system(self) -> tuple[Floats, Floats, Floats]:
        """The axes, bounds and start that `centres` takes."""
        plane = self._plane
        axes, slacks = np.split(plane.axes, [self._width], axis=1)
        bounds = np.column_stack([-slacks, plane.transform @ (self._levels / self._units)])
        start = plane.axes @ self._matrix[: self._count].sum(axis=0)
        return np.ascontiguousarray(self._norm.encode(axes)), bounds, start

    def misjudged(self, centre: NormCentre) -> bool:
        return not 1 / _MISJUDGED < centre.prices[-1] < _MISJUDGED

    def predictor(self, centre: NormCentre) -> Floats:
        coordinates, amounts, _ = centre.primal()
        point = np.append(self._norm.decode(coordinates), amounts[:-1]) / amounts[-1]
        for _ in range(2):
            point += self._plane.correction(self._levels / self._units - self._matrix @ point)
        return np.asarray(point[: self._width] * self._size)

    def estimates(self, centre: NormCentre, level: float, tol: float) -> Iterator[Estimate]:
        norm, rows, predictor = self._norm, self._rows, self.predictor(centre)
        prices = np.maximum(centre.position @ centre.bounds[:, :-1], 0)
        signed = np.append(prices, centre.position @ self._plane.transform[:, self._count :])
        dual, pull = signed * self._size / self._units, norm.decode(centre.pull)
        # A price times its slack is the barrier's weight, and the smaller is on its way to zero.
        active = dual * ((signed**2 > centre.weight * prices.max()) | (self._levels == 0))
        if level <= SETTLED:
            yield from self._sparse(predictor, active, centre.pull, tol)
        if level > tol / 2:
            yield Estimate(predictor, dual, None, level)
            return
        wanted = dual @ self._levels / norm.dual_norm(centre.pull) * (1 - tol / 4)
        for weights in (active, dual):
            tail = None
            if weights.any() and self._bound(weights, tail) < wanted:
                signs = np.where(weights < 0, -1, 1)
                refined = refined_shares(rows * signs[:, None], abs(weights), pull, abs(pull).max())
                weights, tail = signs * np.array(refined)
            if self._bound(weights, tail) >= wanted:
                break
        yield Estimate(predictor, weights, tail, level)

    def _sparse(
        self, predictor: Floats, dual: Floats, pull: Floats, tol: float
    ) -> Iterator[Estimate]:
        norm, rows, dual = self._norm, self._rows[used := dual != 0], dual.copy()
        # Where a margin's terms cancel, it is held above their rounding errors.
        levels = self._levels[used] * (1 + 4 * EPS * (np.abs(rows) @ np.abs(predictor)))
        exact = norm.sparse(norm.encode(rows), levels, norm.encode(predictor), dual[used], pull)
        if exact is not None:
            found, dual[used] = norm.decode(exact[0]), exact[1]
            dual[: self._count] = np.maximum(dual[: self._count], 0)
            margin = (self._rows[: self._count] @ found).min() / (norm.value(exact[0]) or 1)
            if (gap := 1 - self._bound(dual, None) * margin) <= tol / 10:
                yield Estimate(found, dual, None, gap)

    def _bound(self, dual: Floats, tail: Floats | None) -> float:
        pull = self._norm.encode(dot(self._rows.T, dual, tail))
        return float(dual @ self._levels) / (self._norm.dual_norm(pull) or math.inf)
