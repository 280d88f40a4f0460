"""Sets of points: domains, targets and regions."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibfast._native import core
from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.langevin._points import callback, dimension, fitted, points, vector
from ibfast.langevin._potentials import Potential, checked_potential
from ibfast.langevin._unraisable import reraising

Mask = NDArray[np.bool_]


class Set(abc.ABC):
    """Sets combine with ~, | and &. One given by single numbers suits any dimension."""

    _dim: int | None = None
    _parts: tuple[Set, ...] = ()

    @abc.abstractmethod
    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        """A new native form, which serves one thread. `potential` is the one being studied."""

    def _bounds(self, dim: int) -> tuple[Floats, Floats]:
        """The corners of a box that holds the set."""
        return np.full(dim, -math.inf), np.full(dim, math.inf)

    def _nested(self) -> Iterator[Set]:
        """This set, and all that it is made of."""
        yield self
        for part in self._parts:
            yield from part._nested()

    @property
    def _exact(self) -> bool:
        """Whether `_crossings` knows all of its edge."""
        return all(part._parts or isinstance(part, Box | Shell) for part in self._nested())

    def _frames(self, dim: int) -> list[tuple[Floats, Floats]]:
        """Boxes round the set and its holes, as far as they are known."""
        return [self._bounds(dim)]

    def _crossings(self, starts: Floats, steps: Floats) -> Floats:
        """In rows, the t at which each ``start + t * step`` may cross the edge. Some are NaN."""
        found = [part._crossings(starts, steps) for part in self._parts]
        return np.hstack([starts[:, :0], *found])

    def _scatter(self, random: np.random.Generator, count: int, dim: int) -> Floats:
        """Points that cover a bounded set. Some may lie outside it."""
        return random.uniform(*self._bounds(dim), (count, dim))

    def contains(self, x: ArrayLike) -> Any:
        """Return whether the set holds one point (dim,), or each of (..., dim)."""
        rows, shape = points("x", x, self._dim)
        return self._mask(rows, None).reshape(shape)[()]

    def _mask(self, rows: Floats, potential: Potential | None) -> Mask:
        if not len(rows):
            return np.zeros(0, bool)
        with reraising:
            return self._native(rows.shape[1], potential).contains(rows).astype(bool)

    def __invert__(self) -> Set:
        return _Complement(self)

    def __and__(self, other: Set) -> Set:
        return _Intersection(self, other) if isinstance(other, Set) else NotImplemented

    def __or__(self, other: Set) -> Set:
        return _Union(self, other) if isinstance(other, Set) else NotImplemented


def checked_set(name: str, value: object) -> Set:
    if not isinstance(value, Set):
        raise TypeError(f"{name} is {value!r:.60}; expected a set such as lv.Box(-1, 1)")
    return value


class Box(Set):
    """The points with ``low <= x <= high`` in every coordinate. Bounds may be infinite.

    Examples
    --------
    >>> (lv.Box(0, np.inf) & ~lv.Ball([0, 0], 1)).contains([[2, 2], [0.5, 0.5], [-2, 2]])
    array([ True, False, False])
    """

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low = checks.real_array("low", low).astype(np.float64)
        self.high = checks.real_array("high", high).astype(np.float64)
        self._dim = dimension(low=self.low, high=self.high)
        if (
            max(self.low.ndim, self.high.ndim) > 1
            or self._dim == 0
            or not (self.low <= self.high).all()
        ):
            raise ValueError(
                f"low is {low!r} and high is {high!r}; expected vectors with low <= high"
            )

    def _bounds(self, dim: int) -> tuple[Floats, Floats]:
        return fitted("low", self.low, dim), fitted("high", self.high, dim)

    def _crossings(self, starts: Floats, steps: Floats) -> Floats:
        return np.hstack([(side - starts) / steps for side in self._bounds(starts.shape[1])])

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        return core.box(*self._bounds(dim))

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})"


class Shell(Set):
    """The points whose distance from `center` is from `inner` to `outer`."""

    def __init__(self, inner: float, outer: float, *, center: ArrayLike = 0) -> None:
        self.inner, self.outer = checks.finite("inner", inner), checks.positive("outer", outer)
        if not 0 <= self.inner <= self.outer:
            raise ValueError(f"inner is {inner}; expected from 0 to outer, which is {outer}")
        self.center = vector("center", center)
        self._dim = dimension(center=self.center)

    def _bounds(self, dim: int) -> tuple[Floats, Floats]:
        center = fitted("center", self.center, dim)
        return center - self.outer, center + self.outer

    def _frames(self, dim: int) -> list[tuple[Floats, Floats]]:
        center = fitted("center", self.center, dim)
        return [(center - r, center + r) for r in (self.inner, self.outer) if r]

    def _crossings(self, starts: Floats, steps: Floats) -> Floats:
        offsets, speeds = starts - self.center, np.vecdot(steps, steps)[:, None]
        nearest = -np.vecdot(offsets, steps)[:, None] / speeds
        misses = np.sum((offsets + nearest * steps) ** 2, axis=1, keepdims=True)
        halves = np.sqrt((np.square([r for r in (self.inner, self.outer) if r]) - misses) / speeds)
        return np.hstack([nearest - halves, nearest + halves])

    def _scatter(self, random: np.random.Generator, count: int, dim: int) -> Floats:
        # Uniform in the radius: in high dimensions, uniform in volume would see only the rim.
        radii = random.uniform(self.inner, self.outer, (count, 1))
        return fitted("center", self.center, dim) + radii * unit(random.normal(size=(count, dim)))

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        return core.shell(fitted("center", self.center, dim), self.inner, self.outer)

    def __repr__(self) -> str:
        return f"Shell({self.inner}, {self.outer}, center={self.center.tolist()})"


class Ball(Shell):
    """The points within `radius` of `center`."""

    def __init__(self, center: ArrayLike, radius: float) -> None:
        self.radius = checks.positive("radius", radius)
        super().__init__(0, radius, center=center)

    def __repr__(self) -> str:
        return f"Ball({self.center.tolist()}, {self.radius})"


class Sublevel(Set):
    """The points where `potential`, by default the one being studied, is at most `level`."""

    def __init__(self, level: float, potential: Potential | None = None) -> None:
        self.level = checks.finite("level", level)
        self.potential = None if potential is None else checked_potential(potential)
        self._dim = None if potential is None else potential.dim

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        chosen = self.potential or potential
        if chosen is None:
            raise ValueError(f"{self!r} has no potential; expected Sublevel(level, potential)")
        if chosen.dim not in (None, dim):
            raise ValueError(f"Sublevel's potential is {chosen!r}; expected dimension {dim}")
        return core.sublevel(core.interruptible(chosen._native(dim)), self.level)

    def __repr__(self) -> str:
        return f"Sublevel({self.level}, {self.potential!r})"


class Where(Set):
    """The points for which `predicate` is true. It takes x (n, dim) and returns n booleans."""

    def __init__(self, predicate: Callable[[Floats], ArrayLike]) -> None:
        if not callable(predicate):
            raise TypeError(f"predicate is {predicate!r:.40}; expected a function of x (n, dim)")
        self.predicate = predicate

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        checked = callback("predicate", self.predicate, per_point=True)
        return core.callback_set(dim, lambda x: checked(x).astype(bool).astype(np.int64))

    def __repr__(self) -> str:
        return f"Where({getattr(self.predicate, '__name__', '...')})"


class _Complement(Set):
    def __init__(self, other: Set) -> None:
        self._parts, self._dim = (other,), other._dim

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        return core.complement(self._parts[0]._native(dim, potential))

    def __repr__(self) -> str:
        return f"~{self._parts[0]!r}"


class _Pair(Set):
    def __init__(self, first: Set, second: Set) -> None:
        self._parts, self._dim = (first, second), first._dim or second._dim
        if second._dim not in (None, self._dim):
            raise ValueError(f"{first!r} and {second!r} have different dimensions")


class _Intersection(_Pair):
    def _bounds(self, dim: int) -> tuple[Floats, Floats]:
        lows, highs = zip(*(part._bounds(dim) for part in self._parts), strict=True)
        return np.max(lows, axis=0), np.maximum(np.min(highs, axis=0), np.max(lows, axis=0))

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        return core.intersection(*(part._native(dim, potential) for part in self._parts))

    def __repr__(self) -> str:
        return "({!r} & {!r})".format(*self._parts)


class _Union(_Pair):
    def _bounds(self, dim: int) -> tuple[Floats, Floats]:
        lows, highs = zip(*(part._bounds(dim) for part in self._parts), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def _native(self, dim: int, potential: Potential | None) -> core.Set:
        first, second = self._parts
        return (~(~first & ~second))._native(dim, potential)

    def __repr__(self) -> str:
        return "({!r} | {!r})".format(*self._parts)
