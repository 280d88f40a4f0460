"""Checks a user's own network or model on a few examples, before anything rests on it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem import differences
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.networks._form import Form
from ibfast.networks._interface import Model, Weights
from ibfast.networks._network import Network

_SAME = 1e-5  # relative; outputs that were computed in float32 still count as equal
_DIRECTIONS = 2  # for each layer. A wrong gradient can agree along one by chance
_SUBNORMAL = 1e-280  # outputs below this have lost digits


def require_linear(net: Network, sample: NDArray[Any], layers: Weights) -> None:
    """Refuse a subclass whose `forward` is not the inner product with its predictor."""
    random, X = np.random.default_rng(0), sample.astype(np.float64)
    # A ReLU may be linear on the given weights and data, and a tanh on anything small.
    for weights in (layers, [random.standard_normal(layer.shape) for layer in layers]):
        for probe in (X, -X, 100 * random.standard_normal(X.shape)):
            with np.errstate(all="ignore"):
                linear = Network.forward(net, weights, probe).ravel()
                found = net.forward([layer.copy() for layer in weights], probe.copy())
                own = checks.real_array(f"{type(net).__name__}.forward()", found).ravel()
                if own.size != linear.size or length(own - linear) > _SAME * length(linear):
                    raise ValueError(
                        f"{type(net).__name__}.forward() is not the inner product of each example "
                        "with predictor(), as an ib.Network's must be; for a model that is not "
                        "linear in its input, subclass ib.Model"
                    )


def verify(net: Model, form: Form, sample: NDArray[Any], start: Floats) -> None:
    """Check the gradient and the degree. `form` holds the layers' own entries, end to end."""
    method = f"{type(net).__name__}.{'backward' if isinstance(net, Network) else 'gradient'}()"
    model, chosen = form.native(form.inputs(sample)), np.arange(len(sample))
    random = np.random.default_rng(0)
    slopes = random.standard_normal((len(sample), form.outputs))

    def outputs(weights: Floats) -> Floats:
        return model.apply(weights, chosen)

    with np.errstate(all="ignore"):
        if np.isfinite(outputs(start)).all():
            _require_finite_gradient(method, form, model.apply(start, chosen, slopes))
        # The start itself may be special: on a kink, or where the whole gradient vanishes.
        scales = _scales(form, start)
        near = start + 0.1 * scales * random.standard_normal(form.size)
        gradient = model.apply(near, chosen, slopes)
        if not np.isfinite([*outputs(near).flat, length(gradient)]).all():
            return  # the start is at the edge of the model's domain
        layer_of = np.repeat(range(len(form.shapes)), list(map(math.prod, form.shapes)))
        for layer in [*range(len(form.shapes))] * _DIRECTIONS:
            reach = scales * (layer_of == layer)
            move = reach * random.standard_normal(form.size)
            claimed = gradient @ move
            measured = differences.disagreement(
                lambda step, move=move: np.vdot(slopes, outputs(near + step * move)),  # type: ignore[misc]
                claimed,
                typical=length(gradient * reach),
                size=np.abs(slopes * outputs(near)).sum(),
            )
            if not np.isnan(measured):
                raise ValueError(
                    f"{method} disagrees with a finite difference in layer {layer}: along a random "
                    f"direction it gives a slope of {claimed:.6g}, and the outputs give "
                    f"{measured:.6g}{net._explain_gradient(layer)}"
                )
        _require_degree(net, form.degree, outputs, near)


def _require_finite_gradient(method: str, form: Form, gradient: Floats) -> None:
    for index, layer in enumerate(form.unpack(gradient)):
        if not np.isfinite(layer).all():
            raise ValueError(
                f"{method} gives NaN or infinity in layer {index} at the starting weights, "
                "although the outputs there are finite"
            )


def _scales(form: Form, weights: Floats) -> Floats:
    """For each weight, the typical size in its layer."""
    overall = length(weights) / math.sqrt(form.size) or 1.0
    layers = form.unpack(weights)
    sizes = [length(layer) / math.sqrt(layer.size or 1) or overall for layer in layers]
    return np.repeat(sizes, [layer.size for layer in layers])


def _require_degree(
    net: Model, degree: float | None, outputs: Callable[[Floats], Floats], weights: Floats
) -> None:
    if degree is None:
        return
    before, after = outputs(weights), outputs(2 * weights)
    wanted = np.exp2(degree) * before
    if length(before) > _SUBNORMAL and length(after - wanted) > _SAME * length(wanted):
        advice = "subclass ib.Model" if isinstance(net, Network) else "leave degree as None"
        raise ValueError(
            f"{type(net).__name__}.degree is {degree:g}, which fails Euler's identity: doubling "
            f"the weights must multiply every output by {np.exp2(degree):.6g}, but multiplies "
            f"their norm by {length(after) / length(before):.6g}; correct it or, if the model is "
            f"not homogeneous, {advice}"
        )
