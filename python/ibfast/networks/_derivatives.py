"""Any model on given examples, as its outputs and products with their derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ibfast._native import core
from ibfast._problem.criterion import Criterion
from ibfast._problem.curvature import DIFFERENTIATED, loss_derivatives
from ibfast._problem.differences import central
from ibfast._util.checks import Floats

if TYPE_CHECKING:
    from ibfast.networks._form import LinearForm


class Derivatives:
    """Weights and moves are flat. Outputs, their changes and slopes in them are (N, outputs).

    A user's model gives only its gradient, so this class takes differences. Its subclasses are
    exact for the built-in networks.
    """

    exact = False

    def __init__(self, model: core.Model, count: int, threads: int) -> None:
        self._model, self._all, self._threads = model, np.arange(count), threads

    def outputs(self, weights: Floats) -> Floats:
        return self._model.apply(weights, self._all, None, self._threads)

    def vjp(self, weights: Floats, slopes: Floats) -> Floats:
        """The gradient of ``sum(slopes * outputs)``. Examples whose slopes are 0 cost nothing."""
        if not len(used := np.flatnonzero(slopes.any(axis=1))):
            return np.zeros_like(weights)
        return self._model.apply(weights, used, slopes[used], self._threads)

    def jvp(self, weights: Floats, move: Floats) -> Floats:
        """The outputs' derivative along the move."""
        return central(self.outputs, weights, move)

    def hvp(
        self, weights: Floats, move: Floats, slopes: Floats, change: Floats | None = None
    ) -> Floats:
        """The derivative of `vjp` as the weights follow `move`, and the slopes any `change`."""
        product = central(lambda moved: self.vjp(moved, slopes), weights, move)
        return product if change is None else product + self.vjp(weights, change)

    def loss_hvp(
        self, criterion: Criterion, weights: Floats, level: float = 0.0
    ) -> Callable[[Floats], Floats] | None:
        """Products with the loss's Hessian, in units of exp(level), if they would be exact."""
        if not (self.exact and criterion.loss in DIFFERENTIATED):
            return None
        slopes, change_of = loss_derivatives(criterion, self.outputs(weights), level)
        return lambda move: self.hvp(weights, move, slopes, change_of(self.jvp(weights, move)))


class ThroughTangent(Derivatives):
    """`tangent` takes the weights and a move, and gives the outputs and their derivatives."""

    exact = True

    def __init__(self, model: core.Model, tangent: core.Model, count: int, threads: int) -> None:
        super().__init__(model, count, threads)
        self._tangent = Derivatives(tangent, count, threads)

    def jvp(self, weights: Floats, move: Floats) -> Floats:
        return np.hsplit(self._tangent.outputs(np.concatenate([weights, move])), 2)[1]

    def hvp(
        self, weights: Floats, move: Floats, slopes: Floats, change: Floats | None = None
    ) -> Floats:
        both = np.hstack([np.zeros_like(slopes) if change is None else change, slopes])
        return self._tangent.vjp(np.concatenate([weights, move]), both)[: len(weights)]


class ThroughPredictor(Derivatives):
    """For a linear network. `data` is a model whose weights are the predictor itself."""

    def __init__(self, form: LinearForm, data: core.Model, count: int, threads: int) -> None:
        self._form, self._data = form, Derivatives(data, count, threads)
        self.exact = form.exact_products

    def outputs(self, weights: Floats) -> Floats:
        return self._data.outputs(self._form.map.predict(weights))

    def vjp(self, weights: Floats, slopes: Floats) -> Floats:
        return self._form.map.pull_back(weights, self._in_predictor(slopes))

    def jvp(self, weights: Floats, move: Floats) -> Floats:
        return self._data.outputs(self._form.map.push_forward(weights, move))

    def hvp(
        self, weights: Floats, move: Floats, slopes: Floats, change: Floats | None = None
    ) -> Floats:
        product = self._form.predictor_hvp(weights, move, self._in_predictor(slopes))
        return product if change is None else product + self.vjp(weights, change)

    def _in_predictor(self, slopes: Floats) -> Floats:
        return self._data.vjp(np.zeros(self._form.basis.size), slopes)
