"""Fully connected networks with an activation."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ibfast._problem.basis import Basis, InterceptBasis
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast.networks._interface import Weights
from ibfast.networks._layered import checked_depth, checked_width, hidden_widths
from ibfast.networks._layers import Activation, Dense, LayerSpec
from ibfast.networks._nonlinear import NonLinear
from ibfast.networks._stack import Stack
from ibfast.solvers import VariationNorm


@dataclasses.dataclass(frozen=True, repr=False)
class MLP(NonLinear):
    """Matrices with an activation between them: a multilayer perceptron.

    Each example is flattened, and the layers have shapes (D, h), (h, h), ..., and (h,) or
    (h, outputs). Its methods take weights of any hidden width.

    Parameters
    ----------
    depth : int
        The number of layers, so 2 has one hidden layer.
    width : int or sequence of int
        The size of every hidden layer, or of each.
    activation : str
        As for `ibfast.layers.Activation`.
    bias : bool or "all"
        True gives the first layer a last row, for a constant input of 1. Later layers then have no
        bias, so the network can stay homogeneous. With "all", every matrix is followed by an array
        that holds its bias.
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
    bias: bool | str = False
    outputs: int = 1

    def __post_init__(self) -> None:
        depth = checked_depth(self.depth)
        bias = checks.one_of("bias", self.bias, (False, True, "all"))
        checks.assign(
            self,
            depth=depth,
            width=checked_width(self.width, depth),
            activation=Activation(self.activation).name,
            bias=bias if bias == "all" else bool(bias),
            outputs=checks.integer("outputs", self.outputs, least=1),
        )

    def penalty(self, shape: Shape | int) -> VariationNorm | None:
        """Return the penalty whose stationary points are this network's limits, if it is known."""
        known = (self.depth, self.activation, self.outputs) == (2, "relu", 1)
        return VariationNorm(bias=bool(self.bias)) if known and self.bias != "all" else None

    def _layers(self) -> list[LayerSpec]:
        activation, layers = Activation(self.activation), []
        for width in (*hidden_widths(self.width, self.depth), self.outputs):
            layers += [Dense(width, bias=self.bias == "all"), activation]
        return layers[:-1]

    def _stack(self, shape: Shape) -> Stack:
        basis = InterceptBasis(Basis(shape)) if self.bias is True else Basis(shape)
        stack = super()._stack((basis.size,))
        if self.outputs == 1:
            last = -2 if self.bias == "all" else -1
            stack.shapes[last] = stack.shapes[last][:1]
        return dataclasses.replace(stack, basis=basis, seen=(1, *shape))

    def _fitted_to(self, layers: Weights) -> MLP:
        matrices = layers[:: 2 if self.bias == "all" else 1]
        if len(matrices) != self.depth or not all(one.ndim and one.size for one in matrices):
            return self
        hidden = [len(one) for one in matrices[1:]]
        others = {"activation": self.activation, "bias": self.bias, "outputs": self.outputs}
        return MLP(self.depth, width=hidden, **others)  # type: ignore[arg-type]
