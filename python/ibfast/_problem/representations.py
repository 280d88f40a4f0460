"""A finite group's irreducible real representations, found from its table alone.

Convolution by b is the matrix R with R[gh, h] = b[g]. Multiplication from the other side commutes
with every such R. So each eigenspace of a random symmetric matrix of that kind is one block of R.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.basis import Basis
from ibfast._problem.groups import Indices
from ibfast._util import checks
from ibfast._util.blas import serial_blas
from ibfast._util.checks import Floats

_SAME = 1e-10  # numbers of about size 1 that are this close differ only by rounding
_TRIES = 5  # of which all but the first are needed only if random numbers nearly coincide


def checked_group(name: str, table: Any) -> Indices:
    """A read-only copy, once the axioms are known to hold."""
    given = checks.finite_array(name, table)
    size = len(given) if given.ndim else 0
    if not size or given.shape != (size, size) or not np.isin(given, np.arange(size)).all():
        raise ValueError(
            f"{name} has shape {given.shape} and is no multiplication table; expected a square of "
            "whole numbers from 0 to one less than its size, as ib.groups gives"
        )
    group = np.array(given, np.intp, order="C")
    for axis, line in enumerate(("column", "row")):
        if (repeats := (np.diff(np.sort(group, axis), axis=axis) == 0).any(axis)).any():
            raise ValueError(f"{name} is not a group: {line} {repeats.argmax()} repeats an element")
    # Light's test: it is enough to try a set of generators in the middle.
    reached = np.zeros(size, bool)
    while not reached.all():
        middle, count = int(reached.argmin()), 0
        if (wrong := np.argwhere(group[group[:, middle]] != group[:, group[middle]])).size:
            g, h = wrong[0]
            raise ValueError(
                f"{name} is not a group: ({g} {middle}) {h} differs from {g} ({middle} {h})"
            )
        reached[middle] = True
        while count < (count := int(reached.sum())):
            reached[group[np.ix_(reached, reached)]] = True
    group.flags.writeable = False
    return group


class GroupFourierBasis(Basis):
    """One block for each representation, scaled so that inner products are kept.

    R / sqrt(|G|) holds `copies` of each block, divided by the root of that number. Where some block
    stands for complex numbers or quaternions, there are more coordinates than elements.
    """

    def __init__(self, representations: list[Floats], copies: list[int]) -> None:
        order = len(representations[0])
        super().__init__((order,))
        self.sizes, self.copies = [one.shape[1] for one in representations], np.array(copies)
        parts = zip(representations, np.sqrt(self.copies / order), strict=True)
        self.matrix = np.ascontiguousarray(
            np.hstack([gain * one.reshape(order, -1) for one, gain in parts]).T
        )
        self.size, self.complete = len(self.matrix), len(self.matrix) == order
        inside = np.arange(max(self.sizes)) < np.array(self.sizes)[:, None]
        self._inside = inside[:, :, None] & inside[:, None]

    def encode(self, values: NDArray[Any]) -> Floats:
        with serial_blas():
            return np.asarray(values @ self.matrix.T)

    def decode(self, coordinates: Floats) -> Floats:
        with serial_blas():
            return np.asarray(coordinates @ self.matrix)

    def stack(self, values: Floats) -> Floats:
        """(..., |G|) to (..., blocks, size, size), padded with zeros to the largest size."""
        stack = np.zeros((*values.shape[:-1], *self._inside.shape))
        stack[..., self._inside] = values @ self.matrix.T
        return stack

    def unstack(self, stack: Floats) -> Floats:
        """The transpose of that map, and so its inverse."""
        return np.asarray(stack[..., self._inside] @ self.matrix)


class OfGroup:
    """For a frozen dataclass with a `group`, which as an array has no plain equality."""

    group: Indices

    def _key(self) -> tuple[Any, ...]:
        return type(self), *(
            v.tobytes() if k == "group" else v for k, v in sorted(vars(self).items())
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OfGroup) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _blocks(self, shape: tuple[int, ...]) -> GroupFourierBasis:
        if shape != (order := len(self.group),):
            raise ValueError(
                f"the examples have shape {shape}; expected ({order},), as the group has"
            )
        return _blocks(self.group.tobytes(), order)


@functools.lru_cache(maxsize=4)
def _blocks(table: bytes, order: int) -> GroupFourierBasis:
    checks.require_memory(f"a group of {order} elements", 12.0 * order * order)
    group, random = np.frombuffer(table, np.intp).reshape(order, order), np.random.default_rng(0)
    with serial_blas():
        for _ in range(_TRIES):
            blocks = _split(group, random)
            if np.abs(blocks.matrix.T @ blocks.matrix - np.eye(order)).max() < _SAME:
                return blocks
    raise ArithmeticError("the group's representations could not be told apart")


def _split(group: Indices, random: np.random.Generator) -> GroupFourierBasis:
    order = len(group)
    elements = np.arange(order)

    def commuting(values: Floats) -> Floats:
        matrix = np.empty((order, order))
        matrix[elements[:, None], group] = values
        return matrix + matrix.T

    values, vectors = np.linalg.eigh(commuting(random.standard_normal(order) / np.sqrt(order)))
    # The same eigenspaces with evenly spaced values are found to more digits.
    ranks = np.cumsum(np.diff(values, prepend=values[0]) > _SAME)
    even = np.take_along_axis((vectors * ranks) @ vectors.T, group, axis=1).mean(axis=0)
    spaces = np.split(
        np.linalg.eigh(commuting(even))[1], np.flatnonzero(np.diff(ranks)) + 1, axis=1
    )
    # Copies of one representation have the same trace on a random convolution.
    convolution = np.empty((order, order))
    convolution[group, elements] = random.standard_normal((order, 1)) / np.sqrt(order)
    traces = np.array([np.vdot(space, convolution @ space) for space in spaces])
    firsts, copies = np.unique(
        (np.abs(traces - traces[:, None]) < _SAME).argmax(1), return_counts=True
    )
    found = [
        (np.array([spaces[i][row].T @ spaces[i] for row in group]), int(n))
        for i, n in zip(firsts, copies, strict=True)
    ]
    found.sort(key=lambda one: (one[0].shape[1], (-np.trace(one[0], 0, 1, 2)).round(6).tolist()))
    return GroupFourierBasis([one for one, _ in found], [count for _, count in found])
