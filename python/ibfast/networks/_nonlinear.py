"""What the built-in networks that are stacks of layers share."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast._util.threads import resolve_threads
from ibfast.networks._form import Form, layer_arrays
from ibfast.networks._interface import Model, Weights
from ibfast.networks._layered import Scale, described, random_layers
from ibfast.networks._layers import Conv, LayerSpec, Weighted
from ibfast.networks._network import planes_of
from ibfast.networks._stack import Stack, degree_of

_SHOWN = 16  # neurons, in a figure


class NonLinear(Model):
    """A subclass is a frozen dataclass."""

    def __repr__(self) -> str:
        return described(self)

    @property
    def degree(self) -> int | None:  # type: ignore[override]
        return degree_of(self._layers())

    def init(self, shape: Shape | int, *, scale: Scale = 0.1, seed: int = 0) -> Weights:
        """Return weights drawn from a normal distribution of deviation `scale`.

        With ``scale="he"`` that is ``sqrt(2 / fan-in)`` for each array, and biases are zero.
        """
        stack = self._stack(checks.example_shape("shape", shape))
        return random_layers(stack.shapes, stack.fan_ins, scale, seed)

    def forward(self, weights: Sequence[ArrayLike], X: ArrayLike) -> Floats:
        """Return the outputs, of shape (N,) or (N, outputs), for the examples in `X`."""
        form, outputs = self._apply(weights, X, None)
        return outputs.reshape(-1, *form.stacked)

    def gradient(
        self, weights: Sequence[ArrayLike], X: ArrayLike, grad_outputs: ArrayLike
    ) -> Weights:
        """Return the gradient of ``sum(grad_outputs * forward(weights, X))`` for each array."""
        form, flat = self._apply(weights, X, checks.finite_array("grad_outputs", grad_outputs))
        return form.unpack(flat)

    def _apply(
        self, weights: Sequence[ArrayLike], X: ArrayLike, slopes: Floats | None
    ) -> tuple[Form, Floats]:
        layers, array = layer_arrays("weights", weights), checks.real_array("X", X)
        examples = checks.examples(
            array, shape=array.shape[1:] if array.ndim > 1 and not len(array) else None
        )
        form = self._fitted_to(layers)._stack(examples.shape[1:]).form()
        flat, count = form.pack("weights", layers), len(examples)
        if slopes is not None and slopes.shape != (expected := (count, *form.stacked)):
            raise ValueError(f"grad_outputs has shape {slopes.shape}; expected {expected}")
        if not count:
            return form, np.zeros(0 if slopes is None else form.size)
        model = form.native(form.inputs(examples))
        return form, model.apply(flat, np.arange(count), slopes, resolve_threads(None))

    def _first_layer(self, weights: Weights, shape: Shape, most: int | None = _SHOWN) -> Floats:
        """Its filters or its strongest neurons, as a stack of signals or images."""
        stack = self._fitted_to(weights)._stack(shape)
        kind, sizes = next(one for one in stack.natives if one[0] in ("dense", "conv", "embedding"))
        signal = stack.seen[1:]
        if kind == "conv":
            taps = weights[0].shape[-len(signal) :]
            room = [(0, size - length) for size, length in zip(signal, taps, strict=True)]
            return np.pad(weights[0].reshape(-1, *taps), [(0, 0), *room])
        if kind == "embedding":
            signal = weights[0].shape[1:2]  # the table of the first token
        neurons = weights[0].reshape(-1, int(sizes[1]))[: math.prod(signal)].T
        strongest = np.argsort(-np.linalg.norm(neurons, axis=1), kind="stable")[:most]
        return planes_of(neurons[strongest].reshape(-1, *signal))

    def _neuron_axes(self, shapes: list[Shape]) -> list[int | None] | None:
        """For two layers, the axis along which each array runs over the hidden units or channels.

        It is None for a filter that has no axis of channels, since there is only one.
        """
        weighted = [layer for layer in self._layers() if isinstance(layer, Weighted)]
        if len(weighted) != 2 or weighted[1].bias or len(shapes) != 2 + weighted[0].bias:
            return None
        first, second = weighted
        axis = -1 if not isinstance(first, Conv) else 0 if first.channels > 1 else None
        return [axis, *[0] * first.bias, int(isinstance(second, Conv))]

    @abc.abstractmethod
    def _layers(self) -> Sequence[LayerSpec]: ...

    def _stack(self, shape: Shape) -> Stack:
        return Stack.of(self._layers(), shape)

    def _fitted_to(self, layers: Weights) -> NonLinear:
        """The network that such weights belong to, if it lets them have other widths."""
        return self

    def _random_fan_ins(self, shape: Shape) -> list[int]:
        return self._stack(shape).fan_ins

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return self._stack(shape).shapes
