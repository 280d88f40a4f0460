"""The forms of a user's own network or model, which the native loops call back."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ibfast._native import core
from ibfast._problem.basis import Basis, for_outputs
from ibfast._problem.differences import central
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._curvature import DenseCurvature
from ibfast.networks._form import Form, Layers, LinearForm
from ibfast.networks._interface import Model, Weights
from ibfast.networks._network import Network


class OwnNetworkForm(LinearForm):
    exact_products = False

    def __init__(self, net: Network, shape: Shape, shapes: list[Shape]) -> None:
        name, basis = type(net).__name__, for_outputs(Basis(shape), net._outputs)
        degree = checks.positive(f"{name}.degree", net.degree)
        flattened = (*basis.stacked, math.prod(shape))
        # The map keeps its callbacks alive, so they must not lead back to this form.
        predictor_shape, layers = basis.shape, Layers(shapes)

        def predict(flat: Floats) -> Floats:
            nonlocal predictor_shape
            beta = checks.real_array(f"{name}.predictor()", net.predictor(layers.unpack(flat)))
            if beta.shape not in (basis.shape, flattened):
                raise ValueError(
                    f"{name}.predictor() has shape {beta.shape}; expected {basis.shape}"
                )
            predictor_shape = beta.shape
            return beta.astype(np.float64).ravel()

        def pull_back(flat: Floats, upstream: Floats) -> Floats:
            gradients = net.backward(layers.unpack(flat), upstream.reshape(predictor_shape))
            return layers.receive(f"{name}.backward()", gradients)

        push_forward = functools.partial(central, predict)
        native = core.callback_map(layers.size, basis.size, predict, pull_back, push_forward)
        super().__init__(native, basis, shapes, degree)
        self.exact_curvature = self.size <= DenseCurvature.FEW

    def predictor_hvp(self, weights: Floats, move: Floats, upstream: Floats) -> Floats:
        return central(lambda moved: self.map.pull_back(moved, upstream), weights, move)


class OwnModelForm(Form):
    """`sample` holds a few examples, from which it learns the number of outputs."""

    def __init__(self, net: Model, sample: NDArray[Any], layers: Weights) -> None:
        self._net, self._name = net, type(net).__name__
        degree = None if net.degree is None else checks.positive(f"{self._name}.degree", net.degree)
        with np.errstate(all="ignore"):
            outputs = outputs_of(net, [layer.copy() for layer in layers], _read_only(sample))
        self._each = outputs.shape[1:]
        super().__init__([layer.shape for layer in layers], math.prod(self._each), degree)

    def inputs(
        self, examples: NDArray[Any], signs: Floats | None = None, dtype: DTypeLike = np.float64
    ) -> Floats:
        return _read_only(examples)

    def native(self, inputs: Floats) -> "core.Model":
        def forward(flat: Floats, chosen: Any) -> Floats:
            return outputs_of(self._net, self.unpack(flat), inputs[chosen], self._each)

        def gradient(flat: Floats, chosen: Any, slopes: Floats) -> Floats:
            slopes = slopes.reshape(-1, *self._each)
            gradients = self._net.gradient(self.unpack(flat), inputs[chosen], slopes)
            return self.receive(f"{self._name}.gradient()", gradients)

        return core.callback_model(self.size, len(inputs), self.outputs, forward, gradient)


def outputs_of(net: Model, weights: Weights, X: Floats, each: Shape | None = None) -> Floats:
    """What `forward` returns, checked. `each` is the shape for one example, if it is known."""
    name, count = f"{type(net).__name__}.forward()", len(X)
    outputs = checks.real_array(name, net.forward(weights, X))
    each = outputs.shape[1:2] if each is None else each
    if outputs.shape != (count, *each) or 0 in each:
        raise ValueError(
            f"{name} has shape {outputs.shape} for {count} examples; expected ({count},) or "
            f"({count}, outputs), with the same number of outputs every time"
        )
    return np.ascontiguousarray(outputs, np.float64)


def _read_only(examples: NDArray[Any]) -> Floats:
    """So that a model cannot change the caller's data."""
    view = np.ascontiguousarray(examples, np.float64).view()
    view.flags.writeable = False
    return view
