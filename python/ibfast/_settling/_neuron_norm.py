"""A penalty on the weights of each neuron."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._problem.groups import Indices
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast.networks import Model, NonLinear, layer_arrays


@dataclasses.dataclass(frozen=True, repr=False)
class NeuronNorm:
    """For two layers, the sum over neurons of the norm of all their weights, to the power `p`.

    A neuron is a hidden unit or channel, with its weights in, its bias and its weights out.
    ``NeuronNorm(2)`` is the sum of squares. `settle` and `weight_stationarity` take it as their
    `penalty`, and ``penalty(net, weights)`` gives its value.

    Parameters
    ----------
    p : float
        Above 1.

    Examples
    --------
    >>> ib.NeuronNorm(3)(ib.MLP(2), [[[3.0, 0.0]], [4.0, 1.0]])
    126.0
    """

    p: float

    def __post_init__(self) -> None:
        if (p := checks.finite("p", self.p)) <= 1:
            raise ValueError(f"p is {p:g}; expected above 1, so that the penalty has a gradient")
        checks.assign(self, p=p)

    def __repr__(self) -> str:
        return f"NeuronNorm({self.p:g})"

    def __call__(self, net: Model, weights: Sequence[ArrayLike]) -> float:
        layers = layer_arrays("weights", weights)
        neurons = neurons_of(net, [layer.shape for layer in layers])
        squares = np.bincount(neurons, np.concatenate([one.ravel() for one in layers]) ** 2)
        return float((squares ** (self.p / 2)).sum())


def neurons_of(net: Model, shapes: list[Shape]) -> Indices:
    """The neuron of each weight, with the arrays laid end to end."""
    axes = net._neuron_axes(shapes) if isinstance(net, NonLinear) else None
    if axes is None:
        raise ValueError(
            f"NeuronNorm does not fit {net!r} with arrays of shapes {shapes}; expected an MLP, "
            "ConvNet or Sequential with two layers of weights, and no bias in the second"
        )
    count = 1 if axes[0] is None else shapes[0][axes[0]]
    parts = []
    for shape, axis in zip(shapes, axes, strict=True):
        # After a convolution, each channel has several consecutive rows of a matrix.
        places = np.indices(shape)[axis or 0]
        parts.append((places * count // shape[axis or 0]).ravel())
    return np.concatenate(parts)
