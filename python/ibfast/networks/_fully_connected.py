"""Fully connected linear networks."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._base import checks
from ibfast._base.basis import Basis
from ibfast._base.checks import Floats, Shape
from ibfast._base.vectors import length, unit
from ibfast._native import core
from ibfast.networks._curvature import Curvature, GaussNewton
from ibfast.networks._layered import Layered
from ibfast.networks._model import Model
from ibfast.networks._network import Weights
from ibfast.solvers import Lp
from ibfast.solvers._penalty import Penalty


@dataclasses.dataclass(frozen=True)
class FullyConnected(Layered):
    """A product of matrices. Gradient descent finds the hard-margin SVM at every depth.

    Each example is flattened, and the layers have shapes (D, h), (h, h), ..., (h,).

    Parameters
    ----------
    depth : int
        The number of layers. Depth 1 is the plain linear model.
    width : int or sequence of int, optional
        The size of every hidden layer, or of each. By default it is the input's size.

    Examples
    --------
    >>> [layer.shape for layer in ib.FullyConnected(3, width=5).init((4, 4))]
    [(16, 5), (5, 5), (5,)]
    """

    _: dataclasses.KW_ONLY
    width: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        width = self.width
        if isinstance(width, Sequence | np.ndarray) and not isinstance(width, str):
            width = tuple(checks.integer("width", size, least=1) for size in width)
            if len(width) != self.depth - 1:
                raise ValueError(
                    f"width is {width}; expected {self.depth - 1} sizes, one per hidden layer"
                )
        elif width is not None:
            width = checks.integer("width", width, least=1)
        object.__setattr__(self, "width", width)

    def penalty(self, shape: Shape | int) -> Penalty | None:
        return Lp(2)

    def cost(self, beta: ArrayLike) -> float:
        return self.depth * math.pow(length(checks.one_example("beta", beta)), 2 / self.depth)

    def factor(self, beta: ArrayLike) -> Weights:
        values = checks.one_example("beta", beta).ravel()
        layers = [np.zeros(shape) for shape in self._layer_shapes(values.shape)]
        # One path through the network, with the same norm in every layer.
        norm = math.pow(length(values), 1 / self.depth)
        layers[0].reshape(values.size, -1)[:, 0] = norm * unit(values)
        for layer in layers[1:]:
            layer.flat[0] = norm
        return layers

    def _widths(self, shape: Shape) -> list[int]:
        size = math.prod(shape)
        if isinstance(self.width, Sequence):
            return [size, *self.width]
        return [size] + [self.width or size] * (self.depth - 1)

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        widths = self._widths(shape)
        return [*itertools.pairwise(widths), (widths[-1],)]

    def _predictor_shape(self, weights: Weights) -> Shape:
        return weights[0].shape[:1]

    def _model(self, shape: Shape) -> Model:
        map = core.fully_connected_map(self._widths(shape))
        return _Matrices(map, Basis(shape), self._layer_shapes(shape), self.depth)


class _Matrices(Model):
    """A layer's gradient is what reaches it from the input, times the product of the later layers.

    All examples share that product, so one vector per layer describes each example's gradient.
    """

    exact_curvature = False

    def images(self, weights: Floats, rows: Floats) -> Floats:
        layers = self.unpack(weights)
        heads = itertools.accumulate(layers[:-1], np.matmul, initial=rows)
        sizes = map(length, self._tails(layers)[1:])
        parts = [head * size for head, size in zip(heads, sizes, strict=True)]
        return np.hstack([*parts, np.zeros((len(rows), 1))])

    def image_of_weights(self, weights: Floats) -> Floats:
        layers = self.unpack(weights)
        directions = [unit(tail) for tail in self._tails(layers)[1:]]
        along = [
            layer.reshape(len(layer), -1) @ u for layer, u in zip(layers, directions, strict=True)
        ]
        # What no gradient reaches counts as one more coordinate.
        rest = [
            length(layer.reshape(len(layer), -1) - np.outer(part, u))
            for layer, part, u in zip(layers, along, directions, strict=True)
        ]
        return np.concatenate([*along, [math.hypot(*rest)]])

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        return GaussNewton(lambda rows: self.images(weights, rows))

    @staticmethod
    def _tails(layers: Weights) -> Weights:
        """The product of each layer with all later ones, and then 1."""
        tails = [np.ones(1), layers[-1]]
        for layer in layers[-2::-1]:
            tails.append(layer @ tails[-1])
        return tails[::-1]
