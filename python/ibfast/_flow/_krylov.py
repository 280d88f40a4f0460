"""The implicit step from products alone, where the examples are too many for a direct solver.

Newton's method solves w = base - h grad L(w). Its matrix, I + h times the Hessian, is applied
through the model's jvp, vjp and hvp. Where it is not positive definite, some direction grows faster
than the step can follow.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from ibfast._flow._primal import Primal
from ibfast._flow._step import Guess, NewtonIterate, Norm, State
from ibfast._problem.coupled import Squared
from ibfast._problem.dense import Symmetric
from ibfast._problem.losses import EXPONENTIAL
from ibfast._problem.vectors import length
from ibfast._util.checks import Floats

_MOST_PRODUCTS = 400  # beyond these, a shorter step is cheaper
_REDUCTION = 1e-3  # of the residual, beyond which a new Newton step gains more
_FLAT = 0.01  # a term this far below the identity hardly slows Newton's method if it is left out
_DENSE = 64  # weights, up to which the whole matrix is formed, and so shows every growing direction


class Krylov(Primal):
    most_iterations = 6

    def iterates(
        self, guess: Guess, base: Floats, h: float, gamma: float, norm: Norm
    ) -> Iterator[NewtonIterate]:
        weights = guess.weights
        while True:
            point = self.at(weights)
            residual = base - weights + h * self.model.vjp(weights, point.gradient)
            # Along a flow that is stable, the error is at most the residual.
            if len(weights) > _DENSE and (size := norm(residual)) <= self.allowed_error:
                yield NewtonIterate(size, size, True, lambda: point)  # noqa: B023
            if (move := self._newton_step(point, h, residual, norm)) is None:
                return
            weights = weights + move
            yield NewtonIterate(norm(move), None, True, functools.partial(self.at, weights))

    def _loss_hvp(self, slopes: Floats, change: Floats) -> Floats:
        """In the margins. For each example, the Hessian of a softmax is diag(p) - outer(p, p)."""
        if isinstance(self.loss, Squared):
            return change
        product = (slopes * change).reshape(self.model.count, -1)
        if self.loss is not EXPONENTIAL:
            product -= slopes.reshape(product.shape) * product.sum(axis=1, keepdims=True)
        return product.ravel()

    def _newton_step(self, point: State, h: float, residual: Floats, norm: Norm) -> Floats | None:
        model, rows, weights = self.model, self.rows, point.weights

        # The model's own curvature is the dearest term, and vanishes as a fit becomes exact.
        curved = len(weights) <= _DENSE or (
            h * length(model.hvp(weights, residual, point.gradient)) > _FLAT * length(residual)
        )

        def times(move: Floats) -> Floats:
            change = self._loss_hvp(point.multipliers, rows.margins(model.jvp(weights, move)))
            product = move + h * model.vjp(weights, rows.combine(change))
            return product - h * model.hvp(weights, move, point.gradient) if curved else product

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
        move = move + square / curvature * direction
        residual = residual - square / curvature * product
        if norm(residual) <= enough:
            return move
        square, before = residual @ residual, square
        direction = residual + square / before * direction
    return None
