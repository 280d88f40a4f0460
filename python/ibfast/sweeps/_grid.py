"""The points of a sweep."""

import collections
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ibfast._util import checks
from ibfast._util.grids import Point
from ibfast.sweeps._identity import Digester, is_plain
from ibfast.sweeps._parcel import generators_in

RESERVED = ("_seconds", "_error")


def check_calls(
    function: Callable[..., Any], points: list[Point], fixed: Mapping[str, Any], batched: bool
) -> None:
    """Refuse names that would make every call fail."""
    for names in dict.fromkeys(map(tuple, points)):
        for name in names:
            if not isinstance(name, str) or name in RESERVED:
                raise ValueError(f"grid has the key {name!r}; expected the name of an argument")
            if name in fixed:
                raise ValueError(f"{name} is in both grid and fixed; expected it in one")
        try:
            inspect.signature(function, follow_wrapped=False).bind(
                *[points] * batched, **dict.fromkeys(fixed if batched else [*names, *fixed])
            )
        except TypeError as error:
            given = "a list of points" if batched else "grid"
            raise TypeError(f"function does not fit {given} and fixed: {error}") from None
        except ValueError:  # a built-in function need not have a signature
            return


class _PointDigester(Digester):
    """Digests each value of a grid once, however many points have it."""

    def __init__(self) -> None:
        self._known: dict[int, str] = {}

    def digest(self, value: object, within: tuple[int, ...] = ()) -> str:
        if len(within) != 1:
            return super().digest(value, within)
        if id(value) not in self._known:
            self._known[id(value)] = super().digest(value, within)
        return self._known[id(value)]


def keys_of(points: list[Point], stored: bool) -> list[str]:
    """A name for each point that does not depend on its place. Repeats are numbered."""
    try:
        digests = list(map(_PointDigester().digest, points))
    except Exception:
        if stored:
            raise
        digests = [""] * len(points)  # places will do
    seen: collections.Counter[str] = collections.Counter()
    keys = []
    for key in digests:
        keys.append(f"{key}.{seen[key]}")
        seen[key] += 1
    return keys


def objects_of(points: list[Point]) -> tuple[list[Point], set[int]]:
    """Each value that is no scalar, once, and the ids of the generators that only one point has."""
    objects: dict[int, Point] = {}
    held: dict[int, set[int]] = {}
    holders: collections.Counter[int] = collections.Counter()
    for point in points:
        own: set[int] = set()
        for name, value in point.items():
            if not is_plain(value):
                if id(value) not in objects:
                    objects[id(value)] = {name: value}
                    held[id(value)] = set(map(id, generators_in(value) or ()))
                own |= held[id(value)]
        holders.update(own)
    return list(objects.values()), {one for one, count in holders.items() if count == 1}


def share(count: int, shard: tuple[int, int] | None) -> range:
    if shard is None:
        return range(count)
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard is {shard!r}; expected (i, n)")
    first = checks.integer("shard's i", shard[0], least=0)
    step = checks.integer("shard's n", shard[1], least=1)
    if first >= step:
        raise ValueError(f"shard is {first} of {step}; expected one from 0 to {step - 1}")
    return range(first, count, step)
