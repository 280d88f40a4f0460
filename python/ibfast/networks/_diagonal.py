"""Diagonal linear networks."""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape, one_example
from ibfast.networks._curvature import Curvature, Entrywise
from ibfast.networks._form import LinearForm, ProductForm
from ibfast.networks._interface import Weights
from ibfast.networks._layered import Layered, Scale
from ibfast.solvers import Hyperbolic, Lp, Penalty


@dataclasses.dataclass(frozen=True, repr=False)
class Diagonal(Layered):
    """Layers that multiply entry by entry. With two or more, they favour sparse predictors.

    Parameters
    ----------
    depth : int
        The number of layers, each of the shape of one example.
    tied : bool
        Use just two layers u and v, with ``beta = u**depth - v**depth``. Every weight starts at the
        initial scale, whatever the seed.
    intercept : bool
        Add a coordinate for a constant input of 1. Its weights, one for each layer, follow the
        layers as one more array. It is penalised like the other coordinates.

    Examples
    --------
    >>> ib.Diagonal(2).predictor([[1, 2], [3, -4]])
    array([ 3., -8.])
    >>> ib.Diagonal(2).cost([3, -8])
    22.0
    """

    _: dataclasses.KW_ONLY
    tied: bool = False

    _flattens = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.assign(self, tied=checks.flag("tied", self.tied))

    def init(self, shape: Shape | int, *, scale: Scale = 0.1, seed: int = 0) -> Weights:
        layers = super().init(shape, scale=scale, seed=seed)
        level = 2**0.5 if scale == "he" else scale
        return [np.full_like(layer, level) for layer in layers] if self.tied else layers

    def penalty(self, shape: Shape | int) -> Penalty | None:
        return Lp(2 / self.depth)

    def cost(self, beta: ArrayLike, intercept: ArrayLike = 0) -> float:
        layers = self.depth if not self.tied else 1 if self.depth > 1 else 0.5
        values = np.append(one_example("beta", beta), self._checked_intercept(intercept))
        return layers * float((np.abs(values) ** (2 / self.depth)).sum())

    def factor(self, beta: ArrayLike, intercept: ArrayLike = 0) -> Weights:
        own = np.concatenate(self._factor(self._checked_intercept(intercept)))
        return self._factor(one_example("beta", beta)) + [own] * self.intercept

    def _factor(self, values: Floats) -> Weights:
        root = np.abs(values) ** (1 / self.depth)
        if not self.tied:
            return [np.sign(values) * root] + [root.copy() for _ in range(self.depth - 1)]
        if self.depth == 1:
            return [values / 2, -values / 2]
        return [root * (values > 0), root * (values < 0)]

    def _intercept_form(self) -> LinearForm:
        return self._form((1,))

    def _fit_penalty(self, scale: float | None) -> Penalty | None:
        if not self.tied or self.depth > 2 or scale is None:
            return None
        return Hyperbolic(scale) if self.depth == 2 else Lp(2)

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return [shape] * (2 if self.tied else self.depth)

    def _random_fan_ins(self, shape: Shape) -> list[int]:
        return [] if self.tied else super()._random_fan_ins(shape)

    def _fan_ins(self, shape: Shape) -> list[int]:
        return [1] * len(self._layer_shapes(shape))

    def _example_shape(self, weights: Weights) -> Shape:
        return weights[0].shape

    def _form(self, shape: Shape) -> LinearForm:
        basis = Basis(shape)
        if not self.tied:
            return ProductForm(basis, self.depth)
        return _Tied(core.tied_map(self.depth, basis.size), basis, [shape] * 2, self.depth)


class _Tied(LinearForm):
    def predictor_hvp(self, weights: Floats, move: Floats, upstream: Floats) -> Floats:
        return self._second_derivatives(weights, upstream).ravel() * move

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        slopes = self.degree * weights.reshape(2, -1) ** (self.degree - 1)
        return Entrywise(slopes, 1 - self._second_derivatives(weights, upstream))

    def _second_derivatives(self, weights: Floats, upstream: Floats) -> Floats:
        depth, layers = self.degree, weights.reshape(2, -1)
        return depth * (depth - 1) * layers ** max(depth - 2, 0) * np.array([upstream, -upstream])
