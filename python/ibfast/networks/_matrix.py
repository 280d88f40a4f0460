"""Matrix factorisation, for sensing and completion."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ibfast._native import core
from ibfast._problem.basis import Basis, ChannelBasis
from ibfast._problem.entries import Entries
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._curvature import DenseCurvature
from ibfast.networks._form import LinearForm
from ibfast.networks._fully_connected import FullyConnected
from ibfast.networks._interface import Weights
from ibfast.networks._layered import Layered, checked_width, hidden_widths
from ibfast.solvers import Penalty, Schatten

_ROUNDING = 1e-12  # of the largest entry or eigenvalue


@dataclasses.dataclass(frozen=True, repr=False)
class MatrixFactorization(Layered):
    """A matrix that is a product of factors. From a small start, descent favours a low rank.

    An example is a matrix too, and its output is the inner product with the predictor. For
    completion, take the examples from `entries`, and use the squared loss.

    Parameters
    ----------
    depth : int
        The number of factors, of shapes (rows, h), (h, h), ..., (h, columns).
    width : int or sequence of int, optional
        Every h, or each. By default it is the smaller side, which allows any rank.
    symmetric : bool
        Use one factor U, with the predictor ``U @ U.T``. The depth must be 2.

    Examples
    --------
    >>> X, y = ib.entries([[1, 2], [2, np.nan]])
    >>> run = ib.flow(ib.MatrixFactorization(3), X, y, loss="squared", init=0.03)
    >>> run.predictor.round(1)
    array([[1., 2.],
           [2., 4.]])
    """

    _: dataclasses.KW_ONLY
    width: int | Sequence[int] | None = None
    symmetric: bool = False
    intercept: bool = dataclasses.field(default=False, init=False)

    _flattens = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width is not None:
            checks.assign(self, width=checked_width(self.width, self.depth))
        checks.assign(self, symmetric=checks.flag("symmetric", self.symmetric))
        if self.symmetric and self.depth != 2:
            raise ValueError(f"depth is {self.depth}; expected 2, since symmetric is True")

    def penalty(self, shape: Shape | int) -> Penalty | None:
        matrix = checks.example_shape("shape", shape)
        free = not self.symmetric and min(self._widths(matrix)) >= min(matrix)
        return Schatten(2 / self.depth, of="example") if free else None

    def cost(self, beta: ArrayLike) -> float:
        return float(sum(np.square(layer).sum() for layer in self.factor(beta)))

    def factor(self, beta: ArrayLike) -> Weights:
        matrix = checks.one_example("beta", beta)
        (_, *hidden), shapes = self._widths(matrix.shape), self._layer_shapes(matrix.shape)
        if not self.symmetric:
            layers = FullyConnected(self.depth, width=hidden, outputs=matrix.shape[1]).factor(
                matrix.T
            )
            return [layer.reshape(shape) for layer, shape in zip(layers, shapes, strict=True)]
        values, vectors = np.linalg.eigh(matrix)
        kept = values > _ROUNDING * values[-1]
        root = vectors[:, kept] * np.sqrt(values[kept])
        if np.abs(root @ root.T - matrix).max() > len(matrix) * _ROUNDING * np.abs(values).max():
            raise ValueError("beta is not symmetric and positive semidefinite, as U @ U.T is")
        if kept.sum() > hidden[0]:
            raise ValueError(
                f"beta has rank {kept.sum()}, which a width of {hidden[0]} cannot give"
            )
        return [np.pad(root, [(0, 0), (0, hidden[0] - root.shape[1])])]

    def _fit_penalty(self, scale: float | None) -> Penalty | None:
        return Schatten(1, of="example")

    def _widths(self, shape: Shape) -> list[int]:
        """The rows of each factor."""
        if len(shape) != 2 or (self.symmetric and shape[0] != shape[1]):
            kind = "square matrices" if self.symmetric else "matrices"
            raise ValueError(f"the examples have shape {shape}; expected {kind}, or ib.entries")
        return [shape[0], *hidden_widths(self.width or min(shape), self.depth)]

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        sides = self._widths(shape)
        return list(itertools.pairwise(sides if self.symmetric else [*sides, shape[1]]))

    def _example_shape(self, weights: Weights) -> Shape:
        return weights[0].shape[:1] + (
            weights[0].shape[:1] if self.symmetric else weights[-1].shape[1:2]
        )

    def _form(self, shape: Shape) -> LinearForm:
        return _Factors(self, shape)


class _Factors(LinearForm):
    """The native predictor is stored by columns."""

    def __init__(self, net: MatrixFactorization, shape: Shape) -> None:
        widths = net._widths(shape)
        checks.require_memory("the matrix", 8 * shape[0] * shape[1])
        native = (
            core.gram_map(*widths) if net.symmetric else core.fully_connected_map(widths, shape[1])
        )
        super().__init__(
            native, ChannelBasis(shape, 1, Basis(shape[:1])), net._layer_shapes(shape), net.depth
        )
        self._widths, self._columns = widths, 0 if net.symmetric else shape[1]
        self.exact_curvature = self.size <= DenseCurvature.FEW
        self.matrix_free = not self.exact_curvature

    def inputs(
        self,
        examples: NDArray[Any] | Entries,
        signs: Floats | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Any:
        if isinstance(examples, Entries):
            return np.asarray(examples.columns * examples.matrix[0] + examples.rows, np.int64)
        return super().inputs(examples, signs, dtype)

    def native(self, inputs: Any) -> core.Model:
        if inputs.ndim > 1:
            return super().native(inputs)
        if self.degree == 1:
            return core.entry_model(self.map, inputs)
        return core.factored_entry_model(inputs, self._widths, self._columns)

    def of_predictor(self, inputs: Any) -> core.Model:
        if inputs.ndim > 1:
            return super().of_predictor(inputs)
        return core.entry_model(core.product_map(1, 0, self.basis.size), inputs)

    def predictor_hvp(self, weights: Floats, move: Floats, upstream: Floats) -> Floats:
        if self.degree == 2:  # the gradient is then linear in the weights, even if they are tied
            return self.map.pull_back(move, upstream)
        return super().predictor_hvp(weights, move, upstream)
