"""Fully connected networks with an activation."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ibfast._native import core
from ibfast._problem.basis import Basis, InterceptBasis
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats, Shape
from ibfast.networks._interface import Weights
from ibfast.networks._layered import checked_depth, checked_width
from ibfast.networks._network import planes_of
from ibfast.networks._nonlinear import NEAR_KINK, NonLinear, NonLinearForm
from ibfast.solvers import VariationNorm

# Turning the first layer pays from this many inputs, while it spares a quarter of the products.
_LEAST_TURNED, _MOST_EXAMPLES_PER_INPUT = 64, 2
_SHOWN = 16  # neurons, in a figure


@dataclasses.dataclass(frozen=True, repr=False)
class MLP(NonLinear):
    """Matrices with an activation between them: a multilayer perceptron.

    Each example is flattened, and the layers have shapes (D, h), (h, h), ..., and (h,) or
    (h, outputs).

    Parameters
    ----------
    depth : int
        The number of layers, so 2 has one hidden layer.
    width : int or sequence of int
        The size of every hidden layer, or of each.
    activation : {"relu", "leaky_relu", "square", "identity"}
        The leaky one has a slope of 0.01 below zero.
    bias : bool
        Give the first layer a last row, for a constant input of 1. Later layers have no bias, so
        the network stays homogeneous.
    outputs : int
        One for each class, if more than 1.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, 1]
    >>> ib.train(ib.MLP(2), X, y, steps=200).score(X, y)
    1.0
    >>> [layer.shape for layer in ib.MLP(3, width=5, bias=True).init(2)]
    [(3, 5), (5, 5), (5,)]
    """

    depth: int = 2
    _: dataclasses.KW_ONLY
    width: int | Sequence[int] = 100
    activation: str = "relu"
    bias: bool = False
    outputs: int = 1

    def __post_init__(self) -> None:
        depth = checked_depth(self.depth)
        bias = bool(checks.one_of("bias", self.bias, (False, True)))
        self._check(depth=depth, width=checked_width(self.width, depth), bias=bias)

    @property
    def degree(self) -> int:  # type: ignore[override]
        return int(2**self.depth - 1) if self.activation == "square" else self.depth

    def penalty(self, shape: Shape | int) -> VariationNorm | None:
        """Return the penalty whose stationary points are this network's limits, if it is known."""
        known = (self.depth, self.activation, self.outputs) == (2, "relu", 1)
        return VariationNorm(bias=self.bias) if known else None

    def _first_layer(self, weights: Weights, shape: Shape) -> Floats:
        neurons = weights[0].reshape(len(weights[0]), -1)[: math.prod(shape)].T
        strongest = np.argsort(-np.linalg.norm(neurons, axis=1), kind="stable")[:_SHOWN]
        return planes_of(neurons[strongest].reshape(-1, *shape))

    def _layer_shapes(self, shape: Shape, hidden: Sequence[int] | None = None) -> list[Shape]:
        if hidden is None:
            several = isinstance(self.width, Sequence)
            hidden = self.width if several else [self.width] * (self.depth - 1)  # type: ignore[assignment, list-item]
        widths = [math.prod(shape) + self.bias, *(hidden or ())]
        return [*itertools.pairwise(widths), (widths[-1], *self._stacked)]

    def _form(self, shape: Shape, layers: Weights, data: NDArray[Any] | None) -> NonLinearForm:
        usable = len(layers) == self.depth and all(layer.ndim and layer.size for layer in layers)
        shapes = self._layer_shapes(shape, [len(one) for one in layers[1:]] if usable else None)
        inputs = shapes[0][0]
        pays = data is not None and self.depth > 1 and inputs >= _LEAST_TURNED
        if pays and data is not None and len(data) <= _MOST_EXAMPLES_PER_INPUT * inputs:
            return _Turned(self, shape, shapes, data)
        return _Plain(self, shape, shapes)


class _Plain(NonLinearForm):
    def __init__(self, net: MLP, shape: Shape, shapes: list[Shape]) -> None:
        super().__init__(shapes, net.outputs, net.degree)
        self._basis = InterceptBasis(Basis(shape)) if net.bias else Basis(shape)
        self._activation = net._activation
        self.kinked = self._activation.kinked and net.depth > 1

    def inputs(self, examples: NDArray[Any], signs: Floats | None = None) -> Floats:
        return self._basis.signed_rows(examples, np.ones(len(examples)))

    def native(self, inputs: Floats) -> core.Model:
        widths = [*(shape[0] for shape in self.shapes), self.outputs]
        return core.mlp_model(inputs, widths, *self._activation.native)

    def subgradients(
        self, weights: Floats, examples: NDArray[Any], slopes: Floats, move: Floats, price: float
    ) -> tuple[Floats, Floats]:
        layers, moves = ([w.reshape(len(w), -1) for w in self.unpack(x)] for x in (weights, move))
        activation, inputs, hidden = self._activation, [self._basis.join(examples, 1.0)], []
        for layer in layers[:-1]:
            hidden.append(inputs[-1] @ layer)
            inputs.append(activation.value(hidden[-1]))
        sides, errors = [activation.slopes(z) for z in hidden], np.zeros(len(examples))

        def backward() -> list[Floats]:
            """The slopes in each layer's values before the activation."""
            found = [slopes]
            for layer, side in zip(layers[:0:-1], sides[::-1], strict=True):
                found.insert(0, found[0] @ layer.T * side)
            return found

        later, change = backward(), np.zeros_like(inputs[0])
        for i, z in enumerate(hidden):
            change = inputs[i] @ moves[i] + change @ layers[i]
            reach = np.outer(np.linalg.norm(inputs[i], axis=1), np.linalg.norm(layers[i], axis=0))
            near, upstream = np.abs(z) <= NEAR_KINK * reach, later[i + 1] @ layers[i + 1].T
            sides[i], more = activation.choose(z, near, upstream, change, price)
            change, errors = change * sides[i], errors + more.sum(axis=1)
        parts = (x[:, :, None] * back[:, None] for x, back in zip(inputs, backward(), strict=True))
        return np.hstack([part.reshape(len(examples), -1) for part in parts]), errors


class _Turned(_Plain):
    """The first layer in the axes of a QR factorisation of the training data.

    The n-th example is then zero beyond its n-th coordinate, and the native model skips those
    zeros.
    """

    def __init__(self, net: MLP, shape: Shape, shapes: list[Shape], data: NDArray[Any]) -> None:
        super().__init__(net, shape, shapes)
        checks.require_memory("X in float64", 3 * data.size)
        with serial_blas():
            raw, self._triangle = linalg.qr(self._basis.join(data, 1.0).T, mode="raw")
        self._data, self._factors = data, raw[1]
        self._reflectors = raw[0][:, : len(self._factors)]

    def inputs(self, examples: NDArray[Any], signs: Floats | None = None) -> Floats:
        size = self._basis.size
        if examples is self._data:
            rows = np.pad(self._triangle.T, [(0, 0), (0, size - len(self._triangle))])
        else:
            rows = self._turn(self._basis.join(examples, 1.0).T, "T").T
        return Basis((size,)).signed_rows(rows, np.ones(len(rows)))

    def unpack(self, flat: Floats) -> Weights:
        first, *rest = super().unpack(flat)
        by_input = np.moveaxis(first, -2, 0)
        turned = self._turn(by_input.reshape(len(by_input), -1), "N").reshape(by_input.shape)
        return [np.ascontiguousarray(np.moveaxis(turned, 0, -2)), *rest]

    def _flatten(self, layers: Weights) -> Floats:
        return super()._flatten([self._turn(layers[0], "T"), *layers[1:]])

    def _turn(self, columns: Floats, how: Any) -> Floats:
        """Q or its transpose, times the columns."""
        work = 64 * (columns.shape[1] + 65)  # enough for LAPACK's largest blocks
        # LAPACK changes the reflectors while it works, and other threads may share them.
        reflectors = self._reflectors.copy("F")
        with serial_blas():
            return np.asarray(
                linalg.lapack.dormqr("L", how, reflectors, self._factors, columns, work)[0]
            )
