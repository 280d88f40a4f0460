"""Finds the native form of any network, a user's subclass included."""

import math

import numpy as np

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._form import LinearForm
from ibfast.networks._layered import Layered
from ibfast.networks._network import Network, Weights


def checked_network(net: object) -> Network:
    if not isinstance(net, Network):
        raise TypeError(f"net is {net!r:.60}; expected a network such as ib.Convolutional(depth=2)")
    return net


def is_native(net: Network) -> bool:
    """Whether the network is built in, or a subclass that computes the same map."""
    methods = type(net).predictor, type(net).backward
    return methods == (Layered.predictor, Layered.backward)


def bind(net: Network, shape: Shape, layers: Weights, *, plainly: bool = False) -> LinearForm:
    """The form of `net`, for examples of `shape` and weights shaped like `layers`.

    With `plainly` the flat weights are the layers' own entries, laid end to end.
    """
    if isinstance(net, Layered) and is_native(net):
        return net._plain_form(shape) if plainly else net._form(shape)
    return _CallbackForm(net, shape, [layer.shape for layer in layers])


class _CallbackForm(LinearForm):
    def __init__(self, net: Network, shape: Shape, shapes: list[Shape]) -> None:
        name, size = type(net).__name__, math.prod(shape)
        degree = checks.positive(f"{name}.degree", net.degree)
        predictor_shape = shape

        def predict(flat: Floats) -> Floats:
            nonlocal predictor_shape
            beta = checks.real_array(f"{name}.predictor()", net.predictor(self.unpack(flat)))
            if beta.shape not in (shape, (size,)):
                raise ValueError(f"{name}.predictor() has shape {beta.shape}; expected {shape}")
            predictor_shape = beta.shape
            return beta.astype(np.float64).ravel()

        def pull_back(flat: Floats, upstream: Floats) -> Floats:
            gradients = net.backward(self.unpack(flat), upstream.reshape(predictor_shape))
            layers = [checks.real_array(f"{name}.backward()", layer) for layer in gradients]
            return self.pack(f"{name}.backward()", layers).astype(np.float64)

        map = core.callback_map(sum(math.prod(layer) for layer in shapes), size, predict, pull_back)
        super().__init__(map, Basis(shape), shapes, degree)
