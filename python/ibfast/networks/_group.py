"""Linear networks that convolve over a finite group."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np
from numpy.typing import ArrayLike

from ibfast._native import core
from ibfast._problem.basis import Basis
from ibfast._problem.dense import singular
from ibfast._problem.groups import Indices
from ibfast._problem.representations import GroupFourierBasis, OfGroup, checked_group
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks._curvature import Curvature, DenseCurvature
from ibfast.networks._form import LinearForm, TransformedLayers
from ibfast.networks._interface import Weights
from ibfast.networks._layered import Layered, checked_depth
from ibfast.solvers import GroupSchatten, Penalty


@dataclasses.dataclass(frozen=True, repr=False, init=False, eq=False)
class GroupConvolutional(OfGroup, Layered):
    """Convolutions over a finite group, then an inner product with the last layer.

    An example and each layer have one value for each element. A layer w takes x to ``sum(w[h] *
    x[gh] for h in G) / sqrt(|G|)`` at g, so the cyclic group gives `Convolutional`. With two or
    more layers, descent favours few representations, each of low rank.

    Parameters
    ----------
    group : array_like, shape (elements, elements)
        ``group[g, h]`` is the number of gh, as `ibfast.groups` gives it. The axioms are checked.
    depth : int

    Examples
    --------
    >>> net = ib.GroupConvolutional(ib.groups.symmetric(3))
    >>> bool(np.isclose(net.cost([1, 2, 0, -1, 3, 1]), 2 * 6**0.5 + 8 * 2**0.5))
    True
    """

    group: Indices = dataclasses.field(kw_only=True)
    intercept: bool = dataclasses.field(default=False, init=False)

    _flattens = False
    _computed_basis = True

    def __init__(self, group: ArrayLike, depth: int = 2) -> None:
        checks.assign(self, group=checked_group("group", group), depth=checked_depth(depth))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<{len(self.group)} elements>, depth={self.depth})"

    def penalty(self, shape: Shape | int) -> Penalty | None:
        return GroupSchatten(self.group, 2 / self.depth)

    def cost(self, beta: ArrayLike) -> float:
        return float(sum(layer @ layer for layer in self.factor(beta)))

    def factor(self, beta: ArrayLike) -> Weights:
        values = checks.one_example("beta", beta)
        blocks = self._blocks(values.shape)
        gains = np.sqrt(blocks.copies)[:, None, None]
        left, sizes, right = singular(blocks.stack(values) / gains)
        rooted = gains * sizes[..., None] ** (1 / self.depth) * right
        return [blocks.unstack(side @ rooted) for side in [right.mT] * (self.depth - 1) + [left]]

    def _layer_shapes(self, shape: Shape) -> list[Shape]:
        return [self._blocks(shape).shape] * self.depth

    def _example_shape(self, weights: Weights) -> Shape:
        return (len(self.group),)

    def _form(self, shape: Shape) -> LinearForm:
        if not (blocks := self._blocks(shape)).complete:
            return self._plain_form(shape)
        return _BlockProduct(self._product(shape), blocks, self.depth)

    def _plain_form(self, shape: Shape) -> LinearForm:
        native = core.transformed_map(self._product(shape), self._blocks(shape).matrix)
        return LinearForm(native, Basis(shape), [shape] * self.depth, self.depth)

    def _product(self, shape: Shape) -> core.Map:
        blocks = self._blocks(shape)
        gains: Floats = blocks.copies ** ((1 - self.depth) / 2)
        return core.block_product_map(self.depth, blocks.sizes, gains.tolist())


class _BlockProduct(TransformedLayers):
    exact_in_batches = False

    def __init__(self, map: core.Map, blocks: GroupFourierBasis, depth: int) -> None:
        super().__init__(map, blocks, depth)
        places = np.arange(self.size).reshape(depth, -1)
        ends = np.cumsum(np.square([0, *blocks.sizes]))
        self._parts = [places[:, start:end].ravel() for start, end in itertools.pairwise(ends)]

    def curvature(self, weights: Floats, upstream: Floats) -> Curvature:
        products = self.map.pull_back, self.predictor_hvp
        return DenseCurvature(*products, weights, upstream, self._parts)
