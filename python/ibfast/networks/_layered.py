"""What the built-in networks share: layers of known shapes, on a native map."""

import abc
import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._form import LinearForm, layer_arrays
from ibfast.networks._network import Network, Weights

_DEEPEST = 512


@dataclasses.dataclass(frozen=True, repr=False)
class Layered(Network):
    depth: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", checks.integer("depth", self.depth, least=1))
        if self.depth > _DEEPEST:
            raise ValueError(f"depth is {self.depth}; expected at most {_DEEPEST}")

    def __repr__(self) -> str:
        given = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if field.name == "depth" or getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    @abc.abstractmethod
    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        """The shapes of the layers, for examples of this shape."""

    @abc.abstractmethod
    def _example_shape(self, weights: Weights) -> Shape:
        """The shape of one example, as far as the weights tell it."""

    @abc.abstractmethod
    def _form(self, shape: Shape) -> LinearForm:
        """The native form of this network, for examples of this shape."""

    def _plain_form(self, shape: Shape) -> LinearForm:
        """The same, with flat weights that are the layers' own entries."""
        return self._form(shape)

    @property
    def degree(self) -> int:
        return self.depth

    def init(self, shape: Shape | int, *, scale: float = 0.1, seed: int = 0) -> Weights:
        shapes = self._layer_shapes(checks.example_shape("shape", shape))
        checks.require_memory("the network", sum(map(math.prod, shapes)))
        scale = checks.positive("scale", scale)
        random = np.random.default_rng(checks.integer("seed", seed, least=0))
        return [random.normal(0, scale, layer) for layer in shapes]

    def predictor(self, weights: Sequence[ArrayLike]) -> Floats:
        form, flat = self._bind(weights)
        return form.basis.decode(form.map.predict(flat))

    def backward(self, weights: Sequence[ArrayLike], grad_beta: ArrayLike) -> Weights:
        form, flat = self._bind(weights)
        upstream, shape = checks.finite_array("grad_beta", grad_beta), form.basis.shape
        lead = upstream.shape[: self._outputs > 1]
        if shape not in (
            upstream.shape,
            self._flattens and (*lead, upstream.size // self._outputs),
        ):
            raise ValueError(f"grad_beta has shape {upstream.shape}; expected {shape}")
        return form.unpack(form.map.pull_back(flat, form.basis.encode(upstream.reshape(shape))))

    def _bind(self, weights: Sequence[ArrayLike]) -> tuple[LinearForm, Floats]:
        layers = layer_arrays("weights", weights)
        shape = checks.example_shape(
            "the example's shape that weights imply", self._example_shape(layers)
        )
        form = self._form(shape)
        return form, form.pack("weights", layers)
