"""Every way in which a plane through the origin can split some points, in exact arithmetic."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats

# Each is about a second of work: patterns before repeats are dropped, and products of large
# integers.
_MOST_PATTERNS, _MOST_PRODUCTS = 2**18, 6e6


def in_reach(count: int, size: int) -> bool:
    """For so many points with so many coordinates."""
    return _all_subsets(count, size) or (
        _visits(count, size) * 2**size <= _MOST_PATTERNS
        and _visits(count, size) * count <= _MOST_PRODUCTS
    )


def patterns(points: Floats) -> NDArray[np.bool_]:
    """Rows that include ``points @ u > 0`` for every u that is on no point's plane."""
    count, size = points.shape
    if _all_subsets(count, size):
        return np.asarray(np.arange(2**count)[:, None] >> np.arange(count) & 1 > 0)
    mantissas, exponents = np.frexp(points)
    shifts = exponents - exponents.min(axis=1, keepdims=True)
    integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object) << shifts.astype(object)
    return distinct(_cells(integers, 0) > 0)


def distinct(rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """In an order in which neighbours are alike."""
    return rows[first_of_each(rows)[0]]


def first_of_each(rows: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each distinct row first is, and which of those each row equals."""
    packed = np.ascontiguousarray(np.packbits(np.c_[rows, np.ones(len(rows), bool)], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _visits(count: int, size: int) -> int:
    return math.comb(count, min(size - 1, count))


def _all_subsets(count: int, size: int) -> bool:
    return bool(2**count <= min(_MOST_PATTERNS // 2, _visits(count, size) * 2 ** min(size, 64)))


def _signs(values: NDArray[Any]) -> NDArray[np.int8]:
    return np.asarray((values > 0).astype(np.int8) - (values < 0))


def _cells(points: NDArray[Any], first: int) -> NDArray[np.int8]:
    """The signs in each cell whose walls are the planes of points from `first` on.

    A cell's first wall is itself a cell, within that plane, whose walls come later. Points that are
    zero get 0, and so within a plane do those that are parallel to its own.
    """
    count, size = points.shape
    if size == 1:
        return np.outer(np.array([1, -1], np.int8), _signs(points[:, 0]))
    signs = _signs(points)
    found = [np.zeros((0 if signs.any() else 1, count), np.int8)]
    for i in first + np.flatnonzero(signs[first:].any(axis=1)):
        pivot = int(np.flatnonzero(signs[i])[0])
        others = np.delete(points, pivot, axis=1)
        walls = _cells(
            others * points[i, pivot] - np.outer(points[:, pivot], others[i]), int(i) + 1
        )
        found += [np.where(walls == 0, side * signs[:, pivot], walls) for side in (1, -1)]
    return np.vstack(found)
