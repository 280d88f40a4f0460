"""Grids: a dict of lists, which stands for their product, or a list of dicts."""

import itertools
import math
import operator
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ibfast._util import checks

Point = dict[str, Any]
Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
_FLOATS_PER_POINT = 200  # the memory of a small point, its outcome and its row
_CHUNK = 100_000


def expand(grid: Grid, title: str = "grid") -> list[Point]:
    """The grid's points in order. One that is too large is refused before it is written out."""
    if isinstance(grid, Mapping):
        _require_room(math.prod(map(_known_size, grid.values())))
        axes = [_values(f"{title}[{name!r}]", values) for name, values in grid.items()]
        _require_room(math.prod(map(_known_size, axes)))
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    points = _values(title, grid)
    return [dict(checks.instance(f"a point of {title}", one, Mapping, "a dict")) for one in points]  # type: ignore[type-abstract]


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
