"""A model in the form that the native loops take."""

import abc
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._util.checks import Floats, Shape, finite_array, real_array, require_memory
from ibfast.networks._curvature import Blocks, Curvature, Differenced
from ibfast.networks._interface import Weights


def layer_arrays(name: str, weights: Sequence[ArrayLike]) -> Weights:
    if not isinstance(weights, list | tuple) or not weights:
        raise TypeError(f"{name} is {weights!r:.40}; expected a list with one array per layer")
    return [finite_array(f"{name}[{i}]", layer) for i, layer in enumerate(weights)]


class Layers:
    """Layers of given shapes, and the flat weights that hold them."""

    def __init__(self, shapes: list[Shape]) -> None:
        self.shapes = shapes
        self._ends = [0, *itertools.accumulate(math.prod(shape) for shape in shapes)]
        self.size = self._ends[-1]

    def pack(self, name: str, layers: Weights) -> Floats:
        shapes = [layer.shape for layer in layers]
        if shapes != self.shapes:
            raise ValueError(f"{name} has layers of shapes {shapes}; expected {self.shapes}")
        return self._flatten(layers)

    def receive(self, name: str, layers: object) -> Floats:
        """`pack`, for what a user's function returned."""
        if not isinstance(layers, Iterable):
            raise TypeError(f"{name} is {layers!r:.40}; expected a list with one array per layer")
        arrays = [real_array(name, layer) for layer in layers]
        return self.pack(name, arrays).astype(np.float64, copy=False)

    def unpack(self, flat: Floats) -> Weights:
        """Split (..., size) into layers, each of shape (..., *its own)."""
        spans = itertools.pairwise(self._ends)
        return [
            flat[..., start:end].reshape(flat.shape[:-1] + shape)
            for (start, end), shape in zip(spans, self.shapes, strict=True)
        ]

    def _flatten(self, layers: Weights) -> Floats:
        return np.concatenate([layer.ravel() for layer in layers])


class Form(Layers, abc.ABC):
    """A model for examples of one shape, on flat weights. It serves one thread.

    Flat weights are an orthogonal transform of the layers, so gradient descent is the same in both.
    """

    linear = False

    def __init__(self, shapes: list[Shape], outputs: int, degree: float | None) -> None:
        super().__init__(shapes)
        self.outputs, self.degree = outputs, degree

    @abc.abstractmethod
    def inputs(self, examples: NDArray[Any], signs: Floats | None = None) -> Floats:
        """The data as `native` takes it, for any number of forms. Only linear ones take signs."""

    @abc.abstractmethod
    def native(self, inputs: Floats) -> "core.Model": ...


class LinearForm(Form):
    """`map` takes flat weights to the predictor's coordinates in `basis`."""

    degree: float
    linear = True
    exact_curvature = True  # else Newton's method converges only linearly, and only for short steps
    matrix_free = False  # whether the flow should take the squared loss by gradients alone
    reaches_penalty = True  # else the network's penalty is only a bound on what training reaches

    def __init__(self, map: "core.Map", basis: Basis, shapes: list[Shape], degree: float) -> None:
        super().__init__(shapes, basis.outputs, degree)
        self.map, self.basis = map, basis

    def inputs(self, examples: NDArray[Any], signs: Floats | None = None) -> Floats:
        return self.basis.signed_rows(examples, np.ones(len(examples)) if signs is None else signs)

    def native(self, inputs: Floats) -> "core.Model":
        return core.linear_model(self.map, inputs, self.outputs)

    def affine(self, weights: Floats) -> tuple[Floats, Floats | float]:
        """The predictor and the intercept, as users see them."""
        coordinates = self.map.predict(weights)
        several = self.basis.has_intercept and self.basis.stacked
        intercept = self.basis.intercept(coordinates)
        return self.basis.decode(coordinates), intercept if several else float(intercept.flat[0])

    def images(self, weights: Floats, rows: Floats) -> Floats:
        """Each row's gradient in the weights, in some orthonormal coordinates."""
        require_memory("the examples' gradients", 4 * len(rows) * self.size)
        return np.array([self.map.pull_back(weights, row) for row in rows])

    def image_of_weights(self, weights: Floats) -> Floats:
        """The weights themselves, in the coordinates of `images`."""
        return weights

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        if self.size > Differenced.MOST_WEIGHTS:
            raise ValueError(
                f"net has {self.size} weights; flow takes at most {Differenced.MOST_WEIGHTS} for "
                "this kind of network, and train has no limit"
            )
        return Differenced(self.map, weights, upstream)


class TransformedLayers(LinearForm):
    """Each layer has the predictor's shape, and is written in its basis."""

    def __init__(self, map: "core.Map", basis: Basis, depth: int) -> None:
        super().__init__(map, basis, [basis.shape] * depth, depth)

    def unpack(self, flat: Floats) -> Weights:
        layers = self.basis.decode(flat.reshape(*flat.shape[:-1], len(self.shapes), -1))
        return list(np.moveaxis(layers, flat.ndim - 1, 0))

    def _flatten(self, layers: Weights) -> Floats:
        return self.basis.encode(np.stack(layers)).ravel()


class ProductForm(TransformedLayers):
    """Layers that multiply group by group, once they are written in the basis."""

    def __init__(self, basis: Basis, depth: int) -> None:
        super().__init__(core.product_map(depth, basis.pairs, basis.reals), basis, depth)

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        require_memory("the flow", 2 * self.size * self.degree)
        return Blocks(self.map, self.basis.pairs, weights, upstream)
