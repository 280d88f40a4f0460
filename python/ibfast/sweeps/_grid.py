"""The points of a sweep."""

import collections
import inspect
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from ibfast._util import checks
from ibfast.sweeps._identity import digest

Point = dict[str, Any]
Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
RESERVED = ("_seconds", "_error")
_FLOATS_PER_POINT = 200  # the memory of a small point, its outcome and its row
_CHUNK = 100_000


def expand(grid: Grid) -> list[Point]:
    """The grid's points in order. One that is too large is refused before it is written out."""
    if isinstance(grid, Mapping):
        _require_room(math.prod(map(_known_size, grid.values())))
        axes = [_values(f"grid[{name!r}]", values) for name, values in grid.items()]
        _require_room(math.prod(map(_known_size, axes)))
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    points = _values("grid", grid)
    return [dict(checks.instance("a point of grid", one, Mapping, "a dict")) for one in points]  # type: ignore[type-abstract]


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(f"{name} is {values!r:.60}; expected a list")
    _require_room(_known_size(values))
    found: list[Any] = []
    rest = iter(values)
    while chunk := list(itertools.islice(rest, _CHUNK)):  # an iterator need never end
        found += chunk
        _require_room(len(found))
    return found


def _known_size(values: Any) -> float:
    try:
        return float(operator.length_hint(values, 1))
    except OverflowError:
        return float(sys.maxsize)


def _require_room(points: float) -> None:
    checks.require_memory(f"a grid of {points:.3g} points or more", _FLOATS_PER_POINT * points)


def check_calls(
    function: Callable[..., Any], points: list[Point], fixed: Mapping[str, Any]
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
                **dict.fromkeys([*names, *fixed])
            )
        except TypeError as error:
            raise TypeError(f"function does not fit grid and fixed: {error}") from None
        except ValueError:  # a built-in function need not have a signature
            return


def keys_of(points: list[Point]) -> list[str]:
    """A name for each point that does not depend on its place. Repeats are numbered."""
    seen: collections.Counter[str] = collections.Counter()
    keys = []
    for key in map(digest, points):
        keys.append(f"{key}.{seen[key]}")
        seen[key] += 1
    return keys


def share(count: int, shard: tuple[int, int] | None) -> range:
    if shard is None:
        return range(count)
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard is {shard!r}; expected (i, n)")
    first, step = (
        checks.integer("shard's i", shard[0], least=0),
        checks.integer("shard's n", shard[1], least=1),
    )
    if first >= step:
        raise ValueError(f"shard is {first} of {step}; expected one from 0 to {step - 1}")
    return range(first, count, step)
