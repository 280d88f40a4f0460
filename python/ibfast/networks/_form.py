"""A model in the form that the native loops take."""

import abc
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._problem.groups import Indices
from ibfast._util.checks import Floats, Shape, finite_array, real_array, require_memory
from ibfast.networks._curvature import BlockDiagonal, Curvature, DenseCurvature, GaussNewton
from ibfast.networks._derivatives import Derivatives, ThroughPredictor
from ibfast.networks._interface import Weights

_IN_LANES = 2**20  # weights of all runs, beyond which a linear network fills only one vector


def layer_arrays(name: str, weights: Sequence[ArrayLike]) -> Weights:
    if not isinstance(weights, list | tuple) or not weights:
        raise TypeError(f"{name} is {weights!r:.40}; expected a list with one array per layer")
    return [finite_array(f"{name}[{i}]", layer) for i, layer in enumerate(weights)]


class Layers:
    """Layers of given shapes, and the flat weights that hold them."""

    def __init__(self, shapes: list[Shape]) -> None:
        self.shapes = shapes
        ends = [0, *itertools.accumulate(map(math.prod, shapes))]
        self.spans, self.size = list(itertools.pairwise(ends)), ends[-1]

    def pack(self, name: str, layers: Weights) -> Floats:
        shapes = [layer.shape for layer in layers]
        if shapes != self.shapes:
            raise ValueError(f"{name} has layers of shapes {shapes}; expected {self.shapes}")
        return self.encode(np.concatenate([layer.ravel() for layer in layers]))

    def receive(self, name: str, layers: object) -> Floats:
        """`pack`, for what a user's function returned."""
        if not isinstance(layers, Iterable):
            raise TypeError(f"{name} is {layers!r:.40}; expected a list with one array per layer")
        arrays = [real_array(name, layer) for layer in layers]
        return self.pack(name, arrays).astype(np.float64, copy=False)

    def unpack(self, flat: Floats) -> Weights:
        """Split (..., size) into layers, each of shape (..., *its own)."""
        return [
            flat[..., start:end].reshape(flat.shape[:-1] + shape)
            for (start, end), shape in zip(self.spans, self.shapes, strict=True)
        ]

    def encode(self, entries: Floats) -> Floats:
        """From the layers' own entries laid end to end, (..., size), to flat weights."""
        return entries


class Form(Layers, abc.ABC):
    """A model for examples of one shape, on flat weights. It serves one thread.

    Flat weights are an orthogonal transform of the layers, so gradient descent is the same in both.
    """

    linear = False
    predictor_size = 0
    # Whether each run's bits stay the same when `encode` and `unpack` take many runs at once.
    exact_in_batches = True

    def __init__(self, shapes: list[Shape], outputs: int, degree: float | None) -> None:
        super().__init__(shapes)
        self.outputs, self.degree = outputs, degree
        self.stacked = (outputs,) if outputs > 1 else ()  # the axis of outputs that users see

    @abc.abstractmethod
    def inputs(
        self, examples: NDArray[Any], signs: Floats | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        """The data as `native` takes it, for any number of forms. Only linear ones take signs."""

    @abc.abstractmethod
    def native(self, inputs: Floats) -> "core.Model": ...

    def derivatives(self, inputs: Floats, threads: int = 1) -> Derivatives:
        return Derivatives(self.native(inputs), len(inputs), threads)

    def folds_signs(self, examples: object) -> bool:
        """Whether `inputs` can multiply the examples by their classes' signs."""
        return self.linear and isinstance(examples, np.ndarray)

    def reaching(self, inputs: Floats) -> Indices:
        """The weights that may reach an output."""
        return np.arange(self.size)

    def suits_lanes(self, inputs: Floats) -> bool:
        """Whether many runs are faster with one in each lane of a vector."""
        return False

    def in_lanes(self, inputs: Floats, runs: int) -> "core.Model":
        """The model for that. It may hold fewer runs at a time, or more."""
        raise NotImplementedError


class LinearForm(Form):
    """`map` takes flat weights to the predictor's coordinates in `basis`."""

    degree: float
    linear = True
    exact_products = True  # else `predictor_hvp` and the map's `push_forward` take differences
    exact_curvature = True  # else Newton's method converges only linearly, and only for short steps
    matrix_free = False  # whether the flow should take the squared loss by gradients alone
    reaches_penalty = True  # else the network's penalty is only a bound on what training reaches

    def __init__(self, map: "core.Map", basis: Basis, shapes: list[Shape], degree: float) -> None:
        super().__init__(shapes, basis.outputs, degree)
        self.map, self.basis, self.predictor_size = map, basis, basis.size

    def inputs(
        self, examples: NDArray[Any], signs: Floats | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        rows = self.basis.signed_rows(examples, np.ones(len(examples)) if signs is None else signs)
        with np.errstate(over="ignore"):  # training then reports that the outputs overflow
            return rows.astype(dtype, copy=False)

    def native(self, inputs: Floats) -> "core.Model":
        return core.linear_model(self.map, inputs, self.outputs)

    def derivatives(self, inputs: Floats, threads: int = 1) -> Derivatives:
        return ThroughPredictor(self, self.of_predictor(inputs), len(inputs), threads)

    def suits_lanes(self, inputs: Floats) -> bool:
        return self.outputs == 1 and inputs.ndim == 2 and self.map.has_lanes

    def in_lanes(self, inputs: Floats, runs: int) -> "core.Model":
        runs = min(runs, max(_IN_LANES // self.size, 1))
        return core.linear_model_in_lanes(self.map, inputs.astype(np.float64, copy=False), runs)

    def of_predictor(self, inputs: Floats) -> "core.Model":
        """The model whose weights are the predictor's coordinates."""
        identity = core.product_map(1, 0, self.basis.size)
        return core.linear_model(identity, inputs.astype(np.float64, copy=False), self.outputs)

    def predictor_hvp(self, weights: Floats, move: Floats, upstream: Floats) -> Floats:
        """The Hessian of ``<upstream, predictor>`` in the weights, times the move.

        The predictor is linear in each layer. So moving one layer changes the others' gradients by
        what they are with the move in its place.
        """
        product = np.zeros_like(weights)
        for start, end in self.spans:
            if move[start:end].any():
                mixed = np.concatenate([weights[:start], move[start:end], weights[end:]])
                change = self.map.pull_back(mixed, upstream)
                change[start:end] = 0
                product += change
        return product

    def affine(self, weights: Floats) -> tuple[Floats, Floats | float]:
        """The predictor and the intercept, as users see them."""
        return self.affines(self.map.predict(weights)[None])[0]

    def affines(self, coordinates: Floats) -> list[tuple[Floats, Floats | float]]:
        """The same for each row of the predictors' coordinates."""
        intercepts = self.basis.intercept(coordinates)
        several = self.basis.has_intercept and self.basis.stacked
        each = intercepts if several else intercepts.reshape(len(intercepts), -1)[:, 0].tolist()
        return list(zip(self.basis.decode(coordinates), each, strict=True))

    def jacobian_rows(self, weights: Floats, rows: Floats) -> Floats:
        """Each row's gradient in the weights, in some orthonormal coordinates."""
        require_memory("the examples' gradients", 4 * len(rows) * self.size)
        return np.array([self.map.pull_back(weights, row) for row in rows])

    def reduced_weights(self, weights: Floats) -> Floats:
        """The weights themselves, in the coordinates of `jacobian_rows`."""
        return weights

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        if self.exact_curvature:
            return DenseCurvature(self.map.pull_back, self.predictor_hvp, weights, upstream)
        return GaussNewton(lambda rows: self.jacobian_rows(weights, rows))


class TransformedLayers(LinearForm):
    """Each layer has the predictor's shape, and is written in its basis."""

    def __init__(self, map: "core.Map", basis: Basis, depth: int) -> None:
        super().__init__(map, basis, [basis.shape] * depth, depth)

    def unpack(self, flat: Floats) -> Weights:
        layers = self.basis.decode(flat.reshape(*flat.shape[:-1], len(self.shapes), -1))
        return list(np.moveaxis(layers, flat.ndim - 1, 0))

    def encode(self, entries: Floats) -> Floats:
        layers = entries.reshape(*entries.shape[:-1], len(self.shapes), *self.basis.shape)
        return self.basis.encode(layers).reshape(entries.shape)


class ProductForm(TransformedLayers):
    """Layers that multiply group by group, once they are written in the basis."""

    def __init__(self, basis: Basis, depth: int) -> None:
        super().__init__(core.product_map(depth, basis.pairs, basis.reals), basis, depth)

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        require_memory("the flow", 2 * self.size * self.degree)
        return BlockDiagonal(self.map, self.basis.pairs, weights, upstream)
