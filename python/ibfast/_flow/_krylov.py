"""The implicit step from gradients alone, where the examples are too many for a direct solver.

Newton's method solves w = base - h grad L(w). Its matrix, I + h times the Hessian, is applied
through differences of gradients. Where that is not positive definite, some direction grows faster
than the step can follow.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ibfast._flow._primal import Primal
from ibfast._flow._step import Guess, Iterate, Norm
from ibfast._problem.dense import Symmetric
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats

_MOST_PRODUCTS = 400  # beyond these, a shorter step is cheaper
_DIFFERENCE = 3e-8  # relative step of a forward difference: about the root of the rounding error
_REDUCTION = 1e-3  # of the residual, beyond which a new Newton step gains more
_DENSE = 64  # weights, up to which the whole matrix is formed, and so shows every growing direction


class Krylov(Primal):
    most_iterations = 6

    def iterates(
        self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm
    ) -> Iterator[Iterate]:
        weights = guess.weights
        while True:
            slope = self._slope(weights)
            residual = base - weights + h * slope
            # Along a flow that is stable, the error is at most the residual.
            if len(weights) > _DENSE and (size := norm(residual)) <= self.allowed_error:
                yield Iterate(size, size, True, functools.partial(self.at, weights))
            if (move := self._newton_step(weights, slope, h, residual, norm)) is None:
                return
            weights = weights + move
            yield Iterate(norm(move), None, True, functools.partial(self.at, weights))

    def _slope(self, weights: Floats) -> Floats:
        return self.form.map.pull_back(weights, self.at(weights).gradient)

    def _newton_step(
        self, weights: Floats, slope: Floats, h: float, residual: Floats, norm: Norm
    ) -> Floats | None:
        reach = _DIFFERENCE * (length(weights) or 1)

        def times(vector: Floats) -> Floats:
            step = reach / math.sqrt(vector @ vector)
            return vector - (self._slope(weights + step * vector) - slope) * (h / step)

        if len(weights) > _DENSE:
            return _conjugate_gradients(times, residual, norm, self.allowed_error / 2)
        matrix = np.array([times(axis) for axis in np.eye(len(weights))])
        factors = Symmetric((matrix + matrix.T) / 2)
        return None if factors.negatives else factors.solve(residual)


def _conjugate_gradients(
    times: Callable[[Floats], Floats], residual: Floats, norm: Norm, allowed: float
) -> Floats | None:
    move, direction, square = np.zeros_like(residual), residual, residual @ residual
    enough = max(allowed, _REDUCTION * norm(residual))
    for _ in range(_MOST_PRODUCTS):
        product = times(direction)
        if not (curvature := direction @ product) > 0:
            break
        move, residual = (
            move + square / curvature * direction,
            residual - square / curvature * product,
        )
        if norm(residual) <= enough:
            return move
        square, before = residual @ residual, square
        direction = residual + square / before * direction
    return None
