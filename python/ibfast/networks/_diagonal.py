"""Diagonal linear networks."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from ibfast._base.basis import Basis
from ibfast._base.checks import Shape, one_example
from ibfast.networks._layered import Layered
from ibfast.networks._model import Model, ProductModel
from ibfast.networks._network import Weights
from ibfast.solvers import Lp
from ibfast.solvers._penalty import Penalty


@dataclasses.dataclass(frozen=True)
class Diagonal(Layered):
    """Layers that multiply entry by entry. Gradient descent finds a sparse predictor.

    Parameters
    ----------
    depth : int
        The number of layers, each of the shape of one example.

    Examples
    --------
    >>> ib.Diagonal(2).predictor([[1, 2], [3, -4]])
    array([ 3., -8.])
    >>> ib.Diagonal(2).cost([3, -8])
    22.0
    """

    _flattens = False

    def penalty(self, shape: Shape | int) -> Penalty | None:
        return Lp(2 / self.depth)

    def cost(self, beta: ArrayLike) -> float:
        return self.depth * float((np.abs(one_example("beta", beta)) ** (2 / self.depth)).sum())

    def factor(self, beta: ArrayLike) -> Weights:
        values = one_example("beta", beta)
        root = np.abs(values) ** (1 / self.depth)
        return [np.sign(values) * root] + [root.copy() for _ in range(self.depth - 1)]

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return [shape] * self.depth

    def _predictor_shape(self, weights: Weights) -> Shape:
        return weights[0].shape

    def _model(self, shape: Shape) -> Model:
        return ProductModel(Basis(shape), self.depth)
