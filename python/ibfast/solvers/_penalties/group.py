"""The penalty of convolutions over a finite group."""

from __future__ import annotations

import dataclasses
from typing import Self

from numpy.typing import ArrayLike

from ibfast._problem.basis import Basis
from ibfast._problem.groups import Indices
from ibfast._problem.representations import GroupFourierBasis, OfGroup, checked_group
from ibfast._util.checks import Floats
from ibfast.solvers._penalties.penalty import Power
from ibfast.solvers._penalties.schatten import SchattenGeometry


@dataclasses.dataclass(frozen=True, repr=False, init=False, eq=False)
class GroupSchatten(OfGroup, Power):
    """The p-norm of the singular values of ``R / sqrt(|G|)``, where ``R[gh, h] = beta[g]``.

    For the cyclic group it is `FourierLp`. On a path with several classes, it is the norm of all
    their singular values together.

    Parameters
    ----------
    group : array_like, shape (elements, elements)
        As for `GroupConvolutional`.
    p : float
        Positive, or infinity. Below 1 the penalty is not convex.

    Examples
    --------
    >>> round(ib.GroupSchatten(ib.groups.dihedral(2), 1)([1, 0, 0, 0]), 9)
    2.0
    """

    group: Indices

    def __init__(self, group: ArrayLike, p: float) -> None:
        object.__setattr__(self, "group", checked_group("group", group))
        object.__setattr__(self, "p", p)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"GroupSchatten(<{len(self.group)} elements>, {self.p:g})"

    def _geometry(self, basis: Basis) -> SchattenGeometry:
        return _GroupSchattenGeometry(self._blocks(basis.example), Basis(basis.shape), self.p)


class _GroupSchattenGeometry(SchattenGeometry):
    """A block counts once for each of its copies, which is a gain on its singular values."""

    def __init__(self, blocks: GroupFourierBasis, basis: Basis, p: float) -> None:
        self._blocks, self._gains = blocks, blocks.copies[:, None, None] ** (1 / p - 0.5)
        super().__init__(basis, p)

    def like(self, p: float) -> Self:
        return type(self)(self._blocks, self.basis, p)

    def _of_predictor(self, vectors: Floats) -> Floats:
        return self._stack(vectors, self._gains)

    def _of_gradient(self, vectors: Floats) -> Floats:
        return self._stack(vectors, 1 / self._gains)

    def _to_predictor(self, stack: Floats) -> Floats:
        by_output = stack.reshape(-1, len(self._gains), *stack.shape[1:])
        return self._blocks.unstack(by_output / self._gains).ravel()

    def _stack(self, vectors: Floats, gains: Floats) -> Floats:
        """Each output's blocks in turn."""
        stack = self._blocks.stack(vectors.reshape(-1, *self._blocks.shape)) * gains
        return stack.reshape(*vectors.shape[:-1], -1, *stack.shape[-2:])
