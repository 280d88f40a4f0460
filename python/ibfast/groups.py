"""Multiplication tables of finite groups: ``table[g, h]`` is the number of the product gh."""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._problem.representations import checked_group
from ibfast._util import checks

__all__ = ["cyclic", "dihedral", "product", "symmetric"]


def cyclic(n: int) -> NDArray[np.intp]:
    """Return the table of the n shifts of a signal, where gh is ``(g + h) % n``."""
    shifts = _elements(n := checks.integer("n", n, least=1))
    return np.add.outer(shifts, shifts) % n


def dihedral(n: int) -> NDArray[np.intp]:
    """Return the table of the 2 n symmetries of a regular polygon.

    Element k is the rotation ``x -> k + x`` of the corners, and n + k the reflection ``x -> k -
    x``.

    Examples
    --------
    >>> table = ib.groups.dihedral(3)
    >>> int(table[1, 3]), int(table[3, 1])
    (4, 5)
    """
    flips, turns = np.divmod(_elements(2 * (n := checks.integer("n", n, least=1))), n)
    turned = (turns[:, None] + np.outer(1 - 2 * flips, turns)) % n
    return np.asarray(turned + n * np.not_equal.outer(flips, flips))


def symmetric(n: int) -> NDArray[np.intp]:
    """Return the table of the permutations of n things, in the order of `itertools.permutations`.

    The product gh applies h first, so it takes i to ``g[h[i]]``.
    """
    _elements(math.factorial(min(n := checks.integer("n", n, least=1), 20)))
    permutations, digits = np.array([*itertools.permutations(range(n))]), n ** np.arange(n)[::-1]
    keys = permutations @ digits
    return np.array([np.searchsorted(keys, g[permutations] @ digits) for g in permutations])


def product(a: ArrayLike, b: ArrayLike) -> NDArray[np.intp]:
    """Return the table of the direct product, in which the pair (g, h) is ``g * len(b) + h``."""
    tables = checks.real_array("a", a), checks.real_array("b", b)
    size = len(_elements(math.prod(math.isqrt(table.size) for table in tables)))
    first, second = map(checked_group, "ab", tables)  # which is slow, and so comes last
    return (first[:, None, :, None] * len(second) + second[None, :, None, :]).reshape(size, size)


def _elements(count: int) -> NDArray[np.intp]:
    checks.require_memory(f"the table of a group of {count} elements", 3.0 * count * count)
    return np.arange(count)
