"""Fully connected linear networks."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.basis import Basis, InterceptBasis, for_outputs
from ibfast._problem.dense import singular
from ibfast._problem.vectors import length
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._form import LinearForm
from ibfast.networks._interface import Weights
from ibfast.networks._layered import Layered, checked_width, hidden_widths
from ibfast.solvers import Lp, Penalty, Schatten


@dataclasses.dataclass(frozen=True, repr=False)
class FullyConnected(Layered):
    """A product of matrices. With one output, descent tends to the hard-margin SVM at any depth.

    Each example is flattened, and the layers have shapes (D, h), (h, h), ..., (h,). With
    several outputs the last is (h, outputs), and the predictor has a first axis for them.

    Parameters
    ----------
    depth : int
        The number of layers. Depth 1 is the plain linear model.
    width : int or sequence of int, optional
        The size of every hidden layer, or of each. By default it is the input's size.
    outputs : int
        One for each class, if more than 1. The cost of two layers is then the nuclear norm.
    intercept : bool
        Give the first layer a last row, for a constant input of 1. The intercept is penalised like
        the predictor.

    Examples
    --------
    >>> [layer.shape for layer in ib.FullyConnected(3, width=5).init((4, 4))]
    [(16, 5), (5, 5), (5,)]
    """

    _: dataclasses.KW_ONLY
    width: int | Sequence[int] | None = None
    outputs: int = 1

    _separate_intercept = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width is not None:
            checks.assign(self, width=checked_width(self.width, self.depth))
        checks.assign(self, outputs=checks.integer("outputs", self.outputs, least=1))

    def penalty(self, shape: Shape | int) -> Penalty | None:
        if self.outputs == 1:
            return Lp(2)
        # Leads of one class over another need a rank of at most one less than the classes.
        widths = self._widths(checks.example_shape("shape", shape))
        return Schatten(2 / self.depth) if min(widths) >= min(widths[0], self.outputs - 1) else None

    def cost(self, beta: ArrayLike, intercept: ArrayLike = 0) -> float:
        return self.depth * float((self._singular(beta, intercept)[1] ** (2 / self.depth)).sum())

    def factor(self, beta: ArrayLike, intercept: ArrayLike = 0) -> Weights:
        left, values, right = self._singular(beta, intercept)
        shape, roots = (right.shape[1] - self.intercept,), values ** (1 / self.depth)
        # One path through the network for each singular value, with the same norm in every layer.
        sides = [right.T, *(np.eye(width, len(roots)) for width in self._widths(shape)[1:]), left]
        layers = [(before * roots) @ after.T for before, after in itertools.pairwise(sides)]
        return [*layers[:-1], layers[-1].reshape(self._layer_shapes(shape)[-1])]

    def _singular(self, beta: ArrayLike, intercept: ArrayLike) -> tuple[Floats, Floats, Floats]:
        values = checks.one_example("beta", beta, stacked=bool(self._stacked))
        if self.outputs not in (1, len(values)):
            raise ValueError(f"beta has shape {values.shape}; expected {self.outputs} rows")
        matrix, column = values.reshape(self.outputs, -1), self._checked_intercept(intercept)
        left, sizes, right = singular(np.c_[matrix, column] if self.intercept else matrix)
        rank, room = int((sizes > 1e-13 * sizes[0]).sum()), min(self._widths(matrix.shape[1:]))
        if rank > room:
            raise ValueError(f"beta has rank {rank}, which a layer of width {room} cannot give")
        return left[:, :room], sizes[:room], right[:room]

    @property
    def _outputs(self) -> int:
        return self.outputs

    def _widths(self, shape: Shape) -> list[int]:
        size = math.prod(shape)
        return [size + self.intercept, *hidden_widths(self.width or size, self.depth)]

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        widths = self._widths(shape)
        return [*itertools.pairwise(widths), (widths[-1], *self._stacked)]

    def _example_shape(self, weights: Weights) -> Shape:
        return tuple(size - self.intercept for size in weights[0].shape[:1])

    def _form(self, shape: Shape) -> LinearForm:
        map = core.fully_connected_map(self._widths(shape), self.outputs)
        basis = for_outputs(
            InterceptBasis(Basis(shape)) if self.intercept else Basis(shape), self.outputs
        )
        return _Matrices(map, basis, self._layer_shapes(shape), self.depth)


class _Matrices(LinearForm):
    """A layer's gradient is what reaches it from the input, times the product of the later layers.

    All examples share that product, so one vector per layer and output describes each gradient.
    """

    exact_curvature = False

    def jacobian_rows(self, weights: Floats, rows: Floats) -> Floats:
        layers = self._matrices(weights)
        heads = itertools.accumulate(
            layers[:-1], np.matmul, initial=rows.reshape(-1, len(layers[0]))
        )
        parts = [
            (sizes @ head.reshape(len(rows), -1, head.shape[1])).reshape(len(rows), -1)
            for head, (_, sizes) in zip(heads, self._tails(layers), strict=True)
        ]
        return np.hstack([*parts, np.zeros((len(rows), 1))])

    def reduced_weights(self, weights: Floats) -> Floats:
        layers, parts, rest = self._matrices(weights), [], []
        for layer, (axes, _) in zip(layers, self._tails(layers), strict=True):
            parts.append((along := layer @ axes).T.ravel())
            rest.append(length(layer - along @ axes.T))
        # What no gradient reaches counts as one more coordinate.
        return np.concatenate([*parts, [math.hypot(*rest)]])

    def _matrices(self, weights: Floats) -> Weights:
        return [layer.reshape(len(layer), -1) for layer in self.unpack(weights)]

    @staticmethod
    def _tails(layers: Weights) -> list[tuple[Floats, Floats]]:
        """For each layer, the QR factors of the product of all later ones."""
        tails = [np.eye(layers[-1].shape[1])]
        for layer in layers[:0:-1]:
            tails.append(layer @ tails[-1])
        return [np.linalg.qr(tail) for tail in tails[::-1]]
