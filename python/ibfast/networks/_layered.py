"""What the built-in networks share: layers of known shapes, on a native map."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.basis import Basis
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._combined import WithIntercept
from ibfast.networks._form import LinearForm, ProductForm, layer_arrays
from ibfast.networks._interface import Weights
from ibfast.networks._network import Network

Scale = float | Literal["he"]

_DEEPEST = 512


def checked_depth(depth: int) -> int:
    if (depth := checks.integer("depth", depth, least=1)) > _DEEPEST:
        raise ValueError(f"depth is {depth}; expected at most {_DEEPEST}")
    return depth


def checked_width(width: Any, depth: int) -> int | Shape:
    """That of every hidden layer, or of each."""
    if isinstance(width, str) or not isinstance(width, Sequence | np.ndarray):
        return checks.integer("width", width, least=1)
    widths = tuple(checks.integer("width", size, least=1) for size in width)
    if len(widths) != depth - 1:
        raise ValueError(f"width is {widths}; expected {depth - 1} sizes, one per hidden layer")
    return widths


def hidden_widths(width: int | Sequence[int], depth: int) -> list[int]:
    return list(width) if isinstance(width, Sequence) else [width] * (depth - 1)


def deviations(fan_ins: Sequence[int], scale: Scale) -> list[float]:
    """Of each array's starting weights. A fan-in of 0 stands for a bias."""
    if not isinstance(scale, str):
        return [checks.positive("scale", scale)] * len(fan_ins)
    checks.one_of("scale", scale, ("he",))
    return [math.sqrt(2 / fan_in) if fan_in else 0.0 for fan_in in fan_ins]


def random_layers(shapes: list[Shape], fan_ins: Sequence[int], scale: Scale, seed: int) -> Weights:
    checks.require_memory("the network", sum(map(math.prod, shapes)))
    scales = deviations(fan_ins, scale)
    random = np.random.default_rng(checks.integer("seed", seed, least=0))
    return [one * random.standard_normal(shape) for one, shape in zip(scales, shapes, strict=True)]


def described(net: Any) -> str:
    """A dataclass, with its depth and what differs from the defaults."""
    given = [
        f"{field.name}={getattr(net, field.name)!r}"
        for field in dataclasses.fields(net)
        if field.name == "depth" or getattr(net, field.name) != field.default
    ]
    return f"{type(net).__name__}({', '.join(given)})"


@dataclasses.dataclass(frozen=True, repr=False)
class Layered(Network):
    depth: int = 2
    intercept: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        checks.assign(self, depth=checked_depth(self.depth))
        checks.assign(self, intercept=checks.flag("intercept", self.intercept))

    def __repr__(self) -> str:
        return described(self)

    # Whether an intercept is the product of weights of its own, in one more array after the layers.
    # The next five methods then know nothing of it.
    _separate_intercept = True
    # Whether the basis of `_form` is found numerically, so that another machine may find another.
    _computed_basis = False

    @abc.abstractmethod
    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        """The shapes of the layers, for examples of this shape."""

    def _fan_ins(self, shape: Shape) -> list[int]:
        """How many of each layer's weights meet in one of its outputs."""
        return [layer[0] for layer in self._layer_shapes(shape)]

    @abc.abstractmethod
    def _example_shape(self, weights: Weights) -> Shape:
        """The shape of one example, as far as the weights tell it."""

    @abc.abstractmethod
    def _form(self, shape: Shape) -> LinearForm:
        """The native form of this network, for examples of this shape."""

    def _plain_form(self, shape: Shape) -> LinearForm:
        """The same, with flat weights that are the layers' own entries."""
        return self._form(shape)

    def _intercept_form(self) -> LinearForm:
        """From a separate intercept's weights to its value for each output."""
        return ProductForm(Basis((self._outputs,)), self.depth)

    def _whole_form(self, shape: Shape, *, plainly: bool = False) -> LinearForm:
        form = self._plain_form(shape) if plainly else self._form(shape)
        return WithIntercept(form, self._intercept_form()) if self._extra_layer else form

    @property
    def _extra_layer(self) -> bool:
        return self.intercept and self._separate_intercept

    @property
    def degree(self) -> int:  # type: ignore[override]
        return self.depth

    def init(self, shape: Shape | int, *, scale: Scale = 0.1, seed: int = 0) -> Weights:
        shape = checks.example_shape("shape", shape)
        shapes = self._layer_shapes(shape)
        if self._extra_layer:
            shapes.append((len(self._intercept_form().shapes), *self._stacked))
        return random_layers(shapes, Layered._random_fan_ins(self, shape), scale, seed)

    def _random_fan_ins(self, shape: Shape) -> list[int]:
        return self._fan_ins(shape) + [1] * self._extra_layer

    def predictor(self, weights: Sequence[ArrayLike]) -> Floats:
        form, flat = self._bind(weights)
        return form.affine(flat)[0]

    def backward(self, weights: Sequence[ArrayLike], grad_beta: ArrayLike) -> Weights:
        return self._backward(weights, grad_beta, 0.0)

    def _affine(self, weights: Sequence[ArrayLike]) -> tuple[Floats, Floats | float]:
        if not self.intercept:
            return super()._affine(weights)
        form, flat = self._bind(weights)
        return form.affine(flat)

    def _pull_back(
        self, weights: Sequence[ArrayLike], grad_beta: Floats, grad_intercept: Floats | float
    ) -> Weights:
        if not self.intercept:
            return self.backward(weights, grad_beta)
        return self._backward(weights, grad_beta, grad_intercept)

    def _backward(
        self, weights: Sequence[ArrayLike], grad_beta: ArrayLike, grad_intercept: Floats | float
    ) -> Weights:
        form, flat = self._bind(weights)
        upstream, basis = checks.finite_array("grad_beta", grad_beta), form.basis
        lead = upstream.shape[: len(basis.stacked)]
        flattened = self._flattens and (*lead, upstream.size // self._outputs)
        if basis.shape not in (upstream.shape, flattened):
            raise ValueError(f"grad_beta has shape {upstream.shape}; expected {basis.shape}")
        coordinates = basis.join(upstream.reshape(basis.shape), grad_intercept)
        return form.unpack(form.map.pull_back(flat, coordinates))

    def _checked_intercept(self, intercept: ArrayLike) -> Floats:
        """One value for each output."""
        values = checks.finite_array("intercept", intercept)
        if values.shape not in ((), self._stacked):
            raise ValueError(f"intercept has shape {values.shape}; expected {self._stacked}")
        if values.any() and not self.intercept:
            raise ValueError(f"intercept is not 0, but {self!r} has none; give it intercept=True")
        return np.broadcast_to(values, self._outputs)

    def _bind(self, weights: Sequence[ArrayLike]) -> tuple[LinearForm, Floats]:
        layers = layer_arrays("weights", weights)
        main = layers[:-1] if self._extra_layer and len(layers) > 1 else layers
        name = "the example's shape that weights imply"
        form = self._whole_form(checks.example_shape(name, self._example_shape(main)))
        return form, form.pack("weights", layers)
