"""What the built-in networks with an activation share."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._form import Form, layer_arrays
from ibfast.networks._interface import Model, Weights
from ibfast.networks._layered import described, random_layers

# Each but the square is max(z, leak * z). The leak of "leaky_relu" is PyTorch's.
LEAKS = {"relu": 0.0, "leaky_relu": 0.01, "identity": 1.0, "square": None}
# A unit counts as on its kink within this share of its range. Descent hovers about that close, and
# on raw data few units come so close by chance.
NEAR_KINK = 1e-4


@dataclasses.dataclass(frozen=True)
class Activation:
    leak: float | None

    @property
    def kinked(self) -> bool:
        return self.leak not in (None, 1)

    @property
    def native(self) -> tuple[bool, float]:
        return self.leak is None, self.leak or 0.0

    def value(self, z: Floats) -> Floats:
        return z * z if self.leak is None else np.maximum(z, self.leak * z)

    def slopes(self, z: Floats) -> Floats:
        return 2 * z if self.leak is None else np.where(z > 0, 1.0, self.leak)

    def choose(
        self, z: Floats, near: NDArray[np.bool_], upstream: Floats, change: Floats, price: float
    ) -> tuple[Floats, Floats]:
        """The slopes that gain most from a `change` of z, and their errors; see `subgradients`."""
        slopes = self.slopes(z)
        if not self.kinked:
            return slopes, np.zeros_like(z)
        jumps = 1 + (self.leak or 0) - 2 * slopes
        errors = np.abs(jumps * upstream * z)
        flipped = near & (jumps * upstream * change > price * errors)
        return slopes + flipped * jumps, np.where(flipped, errors, 0)


class NonLinearForm(Form):
    kinked: bool

    @abc.abstractmethod
    def subgradients(
        self, weights: Floats, examples: NDArray[Any], slopes: Floats, move: Floats, price: float
    ) -> tuple[Floats, Floats]:
        """For each example, a subgradient of its outputs times its `slopes`, and its error.

        Near a kink or a tie either side may be taken. The error is how far that changes the
        weighted outputs. The sides are chosen to raise the inner product with `move`, less `price`
        times the error.
        """


class NonLinear(Model):
    """A subclass is a frozen dataclass. Its methods take weights of any hidden width."""

    activation: str
    outputs: int

    def __repr__(self) -> str:
        return described(self)

    def init(self, shape: Shape | int, *, scale: float = 0.1, seed: int = 0) -> Weights:
        """Return weights drawn from a normal distribution of deviation `scale`."""
        return random_layers(self._layer_shapes(checks.example_shape("shape", shape)), scale, seed)

    def forward(self, weights: Sequence[ArrayLike], X: ArrayLike) -> Floats:
        """Return the outputs, of shape (N,) or (N, outputs), for the examples in `X`."""
        return self._apply(weights, X, None)[1].reshape(-1, *self._stacked)

    def gradient(
        self, weights: Sequence[ArrayLike], X: ArrayLike, grad_outputs: ArrayLike
    ) -> Weights:
        """Return the gradient of ``sum(grad_outputs * forward(weights, X))`` for each layer."""
        form, flat = self._apply(weights, X, checks.finite_array("grad_outputs", grad_outputs))
        return form.unpack(flat)

    def _apply(
        self, weights: Sequence[ArrayLike], X: ArrayLike, slopes: Floats | None
    ) -> tuple[Form, Floats]:
        layers, array = layer_arrays("weights", weights), checks.real_array("X", X)
        examples = checks.examples(
            array, shape=array.shape[1:] if array.ndim > 1 and not len(array) else None
        )
        form = self._form(examples.shape[1:], layers, None)
        flat, count = form.pack("weights", layers), len(examples)
        if slopes is not None and slopes.shape != (expected := (count, *self._stacked)):
            raise ValueError(f"grad_outputs has shape {slopes.shape}; expected {expected}")
        if not count:
            return form, np.zeros(0 if slopes is None else form.size)
        return form, form.native(form.inputs(examples)).apply(flat, np.arange(count), slopes)

    def _check(self, **checked: Any) -> None:
        checks.one_of("activation", self.activation, LEAKS)
        checked["outputs"] = checks.integer("outputs", self.outputs, least=1)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def _activation(self) -> Activation:
        return Activation(LEAKS[self.activation])

    @property
    def _outputs(self) -> int:
        return self.outputs

    @property
    def _stacked(self) -> Shape:
        return (self.outputs,) if self.outputs > 1 else ()

    @abc.abstractmethod
    def _first_layer(self, weights: Weights, shape: Shape) -> Floats:
        """Its filters or its strongest neurons, as a stack of signals or images."""

    @abc.abstractmethod
    def _layer_shapes(self, shape: Shape) -> list[Shape]: ...

    @abc.abstractmethod
    def _form(self, shape: Shape, layers: Weights, data: NDArray[Any] | None) -> NonLinearForm:
        """For such examples and layers. Given training `data`, flat weights may depend on those."""
