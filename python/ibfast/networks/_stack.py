"""The native form of a stack of layers."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import linalg

from ibfast._native import core
from ibfast._problem.basis import Basis, ChannelBasis, split_channels
from ibfast._problem.groups import Indices
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats, Shape
from ibfast._util.threads import resolve_threads
from ibfast.networks._derivatives import Derivatives, ThroughTangent
from ibfast.networks._form import Form
from ibfast.networks._interface import Weights
from ibfast.networks._kinks import Kinks
from ibfast.networks._layers import (
    ACTIVATIONS,
    Activation,
    Conv,
    Dense,
    Embedding,
    LayerSpec,
    Native,
    Pool,
    Weighted,
)

# Rotating the first layer pays from this many inputs, while it spares a quarter of the products.
_LEAST_ROTATED, _MOST_EXAMPLES_PER_INPUT = 64, 2
# Beyond these, matrix products of one run are as fast as lanes, whose weights leave the L2 cache.
_MOST_IN_LANES, _WIDEST_IN_LANES = 4096, 48


def degree_of(layers: Sequence[LayerSpec]) -> int | None:
    degree: int | None = 0
    for layer in layers:
        degree = None if degree is None else layer._degree(degree)
    return degree


@dataclasses.dataclass(frozen=True)
class Stack:
    """Layers, for examples of one shape."""

    layers: Sequence[LayerSpec]
    basis: Basis  # which flattens an example, with its channels first
    natives: list[Native]
    shapes: list[Shape]  # of the weights
    fan_ins: list[int]
    outputs: int
    seen: Shape  # the input of the first layer that has weights, as (channels, *signal)
    units: int  # the values that all layers put out for one example

    @classmethod
    def of(cls, layers: Sequence[LayerSpec], shape: Shape) -> Stack:
        first = next(layer for layer in layers if isinstance(layer, Weighted))
        basis, values = Basis(shape), (1, *shape)
        if isinstance(first, Conv) and first.channel_axis is not None:
            axis, signal = split_channels(shape, first.channel_axis)
            assert axis is not None
            basis, values = ChannelBasis(shape, axis, Basis(signal)), (shape[axis], *signal)
        natives, shapes, fan_ins, seen = [], [], [], values  # type: ignore[var-annotated]
        units = 0
        for layer in _pooling_first(layers):
            seen, placed = seen if shapes else values, layer._placed(values)
            natives += placed.natives
            shapes += placed.shapes
            fan_ins += placed.fan_ins
            values, units = placed.output, units + math.prod(placed.output)
        return cls(layers, basis, natives, shapes, fan_ins, math.prod(values), seen, units)

    def form(self, data: NDArray[Any] | None = None) -> StackForm:
        """Given the training data, its flat weights may depend on those."""
        inputs, hidden = self.basis.size, isinstance(self.layers[0], Dense) and self.layers[1:]
        large = inputs >= _LEAST_ROTATED and sum(map(math.prod, self.shapes)) > _MOST_IN_LANES
        pays = hidden and large and len(self.shapes[0]) == 2
        if pays and data is not None and len(data) <= _MOST_EXAMPLES_PER_INPUT * inputs:
            return _Rotated(self, data)
        return StackForm(self)


def _pooling_first(layers: Sequence[LayerSpec]) -> list[LayerSpec]:
    """The same function. An activation after max pooling has fewer values, and no false ties."""
    ordered = list(layers)
    for i in range(len(ordered) - 1):
        one, other = ordered[i : i + 2]
        rising = isinstance(one, Activation) and ACTIVATIONS[one.name].rising
        if rising and isinstance(other, Pool) and other.kind == "max":
            ordered[i : i + 2] = other, one
    return ordered


class StackForm(Form):
    def __init__(self, stack: Stack) -> None:
        super().__init__(stack.shapes, stack.outputs, degree_of(stack.layers))
        self._stack = stack
        first = next(i for i, layer in enumerate(stack.layers) if isinstance(layer, Weighted))
        self.kinked = any(layer._kinked for layer in stack.layers[first:])

    def inputs(
        self, examples: NDArray[Any], signs: Floats | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        basis, first = self._stack.basis, self._stack.layers[0]
        if isinstance(first, Embedding):
            _require_tokens(examples, first.count)
        plain = type(basis) is Basis
        rows = examples.reshape(len(examples), -1) if plain else basis.join(examples, 1.0)
        return _in_precision(rows, dtype)

    def native(self, inputs: Floats) -> core.Model:
        return _fitting(core.sequential_model(self._stack.natives, inputs, False))

    def suits_lanes(self, inputs: Floats) -> bool:
        layers = self._stack.layers
        widest = max(getattr(layer, "width", 0) for layer in layers)
        dense = not any(isinstance(layer, Conv | Pool) for layer in layers)
        return dense and self.size <= _MOST_IN_LANES and widest <= _WIDEST_IN_LANES

    def in_lanes(self, inputs: Floats, runs: int) -> core.Model:
        return core.sequential_model(self._stack.natives, inputs, True)

    def derivatives(self, inputs: Floats, threads: int = 1) -> Derivatives:
        inputs = _in_precision(inputs, np.float64)
        tangent = _fitting(core.tangent_model(self._stack.natives, inputs))
        return ThroughTangent(self.native(inputs), tangent, len(inputs), threads)

    def kinks(self, inputs: Floats) -> Kinks:
        return Kinks(self._stack.natives, inputs)

    def reaching(self, inputs: Floats) -> Indices:
        """After a rotation, the first matrix has rows beyond the inputs."""
        kind, sizes = self._stack.natives[0]
        rows, width = map(int, sizes) if kind == "dense" else (0, 0)
        return np.delete(np.arange(self.size), np.s_[inputs.shape[1] * width : rows * width])


class _Rotated(StackForm):
    """The first matrix in the axes of a QR factorisation of the training data.

    The n-th example is then zero beyond its n-th coordinate, and the native model skips those
    zeros. It encodes one run at a time.
    """

    exact_in_batches = False

    def __init__(self, stack: Stack, data: NDArray[Any]) -> None:
        super().__init__(stack)
        checks.require_memory("X in float64", 3 * data.size)
        with serial_blas():
            raw, self._triangle = linalg.qr(super().inputs(data).T, mode="raw")
        self._data, self._factors = data, raw[1]
        self._reflectors = raw[0][:, : len(self._factors)]

    def inputs(
        self, examples: NDArray[Any], signs: Floats | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        known = examples is self._data
        columns = self._triangle if known else self._rotate(super().inputs(examples).T, "T")
        return _in_precision(columns.T, dtype)

    def unpack(self, flat: Floats) -> Weights:
        first, *rest = super().unpack(flat)
        by_input = np.moveaxis(first, -2, 0)
        rotated = self._rotate(by_input.reshape(len(by_input), -1), "N").reshape(by_input.shape)
        return [np.ascontiguousarray(np.moveaxis(rotated, 0, -2)), *rest]

    def encode(self, entries: Floats) -> Floats:
        first, rest = np.split(entries.ravel(), [self.spans[0][1]])
        rotated = self._rotate(first.reshape(self.shapes[0]), "T")
        return np.concatenate([rotated.ravel(), rest]).reshape(entries.shape)

    def _rotate(self, columns: Floats, how: Any) -> Floats:
        """Q or its transpose, times the columns."""
        work = 64 * (columns.shape[1] + 65)  # enough for LAPACK's largest blocks
        # LAPACK changes the reflectors while it works, and other threads may share them.
        reflectors = self._reflectors.copy("F")
        with serial_blas():
            return np.asarray(
                linalg.lapack.dormqr("L", how, reflectors, self._factors, columns, work)[0]
            )


def _in_precision(rows: NDArray[Any], dtype: DTypeLike) -> Floats:
    with np.errstate(over="ignore"):  # training then reports that the outputs overflow
        return np.require(rows, dtype, ["C", "A"])


def _fitting(model: core.Model) -> core.Model:
    checks.require_memory("the network's working memory", model.footprint(resolve_threads(None)))
    return model


def _require_tokens(examples: NDArray[Any], count: int) -> None:
    if (bad := (examples < 0) | (examples >= count) | (examples % 1 != 0)).any():
        row, place = divmod(int(bad.argmax()), examples.shape[1])
        raise ValueError(
            f"X holds {examples[row, place]:g} in row {row}; expected tokens, which are integers "
            f"from 0 to {count - 1}"
        )
