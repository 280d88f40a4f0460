"""Finds random generators that points would share. Each worker's copy repeats the same draws."""

import contextlib
import dataclasses
import dis
import functools
import random
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ibfast._util.grids import Point

_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
_SCALARS = {type(None), bool, int, float, str}
_ADVICE = (
    "so points would repeat each other's draws; put a seed in the grid, "
    "and make the generator from it inside the function"
)


def check_generators(
    function: Callable[..., Any], points: list[Point], fixed: Mapping[str, Any]
) -> None:
    for name, value in fixed.items():
        if any(_generators([value])):
            raise ValueError(f"fixed {name} holds a random generator, {_ADVICE}")
    held: dict[int, set[int]] = {}  # by each value of the grid, which many points may have
    taken: set[int] = set()
    for point in points:
        own: set[int] = set()
        for name, value in point.items():
            if type(value) not in _SCALARS:
                if id(value) not in held:
                    held[id(value)] = set(_generators([value]))
                if held[id(value)] & taken:
                    raise ValueError(f"grid gives one random generator as {name} twice, {_ADVICE}")
                own |= held[id(value)]
        taken |= own
    # Only a warning, since the function may seed it anew for each point.
    if any(_generators(_captured(function))):
        warnings.warn(f"function uses a random generator from outside, {_ADVICE}", stacklevel=3)


def _generators(values: Iterable[Any]) -> Iterator[int]:
    """The ids of those in plain containers. Other objects, such as models, may never draw."""
    torch = sys.modules.get("torch")
    kinds = (*_GENERATORS, torch.Generator) if torch else _GENERATORS
    waiting, seen = list(values), {}
    while waiting:
        if type(value := waiting.pop()) in _SCALARS or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, kinds):
            yield id(value)
        elif isinstance(value, list | tuple | set | frozenset):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, functools.partial):
            waiting += value.func, value.args, value.keywords
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            waiting.append(value.__self__)
        elif isinstance(value, types.SimpleNamespace) or dataclasses.is_dataclass(type(value)):
            waiting += getattr(value, "__dict__", {}).values()


def _captured(function: Any) -> list[Any]:
    if isinstance(function, functools.partial):
        return [function, *_captured(function.func)]
    if not isinstance(function, types.FunctionType):
        return [function]
    found = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            found.append(cell.cell_contents)
    return found + [function.__globals__.get(name) for name in _global_names(function.__code__)]


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)
