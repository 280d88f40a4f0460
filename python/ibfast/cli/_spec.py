"""A sweep file, checked against the options of the command that it names."""

import argparse
import dataclasses
import difflib
import functools
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ibfast._util.checks import instance, one_of
from ibfast._util.grids import Point, expand
from ibfast.cli import _ccnn, _compare, _options, _settle, _train

TASKS = {task.name: task for task in (_train.TASK, _compare.TASK, _settle.TASK, _ccnn.TASK)}
SELECTIONS = ("classes", "limit")  # the data's options that a grid may vary
_TABLES = ("task", "data", "fixed", "grid")
_PATHS = {"path", "labels", "test", "test_labels"}
_TYPES: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    _options.count: "a whole number of at least 0",
    _options.scale: 'a number or "he"',
    _options.bias: 'true, false or "all"',
}


@dataclasses.dataclass(frozen=True)
class Spec:
    task: str
    path: Path
    data: dict[str, Any]  # how to read it
    fixed: dict[str, Any]
    points: list[Point]


def read_spec(file: Path) -> Spec:
    try:
        return _checked(tomllib.loads(file.read_text("utf-8-sig")), file.parent)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file}: {error}") from error


def _checked(tables: dict[str, Any], folder: Path) -> Spec:
    for key in tables:
        if key not in _TABLES:
            raise ValueError(f"{key!r} is unknown in the file; {_nearest(key, _TABLES)}")
    if missing := [key for key in ("task", "data", "grid") if key not in tables]:
        raise ValueError(f"it has no {missing[0]}")
    if (task := instance("task", tables["task"], str, "a command's name")) not in TASKS:
        raise ValueError(f"task is {task!r}; {_nearest(task, TASKS)}")

    data = {"path": tables["data"]} if isinstance(tables["data"], str) else tables["data"]
    data, fixed = _known(task, "data", data), _known(task, "fixed", tables.get("fixed", {}))
    if "path" not in data:
        raise ValueError("data has no path")
    if both := data.keys() & fixed.keys():
        raise ValueError(f"{min(both)} is in both data and fixed; expected it in one")
    given = data | fixed
    for key in given.keys() & _PATHS:
        given[key] = str(folder / instance(key, given[key], str, "a file's name, in quotes"))
    path = Path(given.pop("path"))
    fixed = {key: value for key, value in given.items() if key in _keys(task)["grid"]}
    data = {key: value for key, value in given.items() if key not in fixed}
    points = [_known(task, "grid", point) for point in expand(tables["grid"])]
    if both := fixed.keys() & {key for point in points for key in point}:
        raise ValueError(f"{min(both)} is both fixed and in grid; expected one or the other")
    for point in points:
        parsed(task, data | fixed | point)
    return Spec(task, path, data, fixed, points)


@functools.cache
def _keys(task: str) -> dict[str, set[str]]:
    """The keys that each table may hold."""
    reading, every = set(_actions(None)) - {"seed"}, set(_actions(task))
    return {"data": {"path", *reading}, "fixed": every, "grid": {*every - reading, *SELECTIONS}}


def _known(task: str, where: str, table: Any) -> dict[str, Any]:
    """The table, with underscores for dashes in its keys."""
    renamed = {}
    for written, value in instance(where, table, dict, "a table").items():
        if (key := written.replace("-", "_")) in renamed:
            raise ValueError(f"{key} is in {where} twice; expected it once")
        if key not in _keys(task)[where]:
            homes = [home for home, keys in _keys(task).items() if key in keys]
            tasks = [other for other in TASKS if key in _actions(other)]
            if homes:
                advice = f"it belongs in {homes[0]}"
            elif tasks:
                advice = f"it is an option of {' and '.join(tasks)}, not of {task}"
            else:
                advice = _nearest(key, _keys(task)[where])
            raise ValueError(f"{written!r} is unknown in {where}; {advice}")
        renamed[key] = value
    return renamed


def _nearest(name: str, names: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), sorted(names), 1)
    return f"did you mean {close[0]!r}?" if close else f"expected {', '.join(sorted(names))}"


@functools.cache
def _parser(task: str | None) -> argparse.ArgumentParser:
    parser = _options.Parser(prog=f"ibfast {task}", add_help=False)
    _options.add_data(parser)
    if task:
        TASKS[task].add_options(parser)
    return parser


@functools.cache
def _actions(task: str | None) -> dict[str, argparse.Action]:
    return {
        one.dest: one for one in _parser(task)._actions if one.dest not in ("data", "out", "json")
    }


def parsed(task: str, settings: Mapping[str, Any], path: Path = Path()) -> argparse.Namespace:
    """The options that the command would have with these settings.

    Each value goes straight to its option. As a word of a command, it could be taken for a flag.
    """
    parser = _parser(task)
    options = parser.parse_args([str(path.absolute())])
    for key, value in settings.items():
        action = _actions(task)[key]
        flag, *negation = action.option_strings
        if action.nargs == 0:
            for word in [flag] if instance(key, value, bool, "true or false") else negation:
                action(parser, options, [], word)
        elif action.nargs in (None, "?"):
            action(parser, options, _converted(action, value), flag)
        elif values := value if isinstance(value, list) else [value]:
            action(parser, options, [_converted(action, one) for one in values], flag)
        else:
            raise ValueError(f"{key} is []; expected at least one value")
    return options


def _converted(action: argparse.Action, value: object) -> Any:
    if isinstance(value, list | dict):
        raise ValueError(f"{action.dest} has {value} in place of a single value")
    try:
        converted = action.type(str(value)) if callable(action.type) else str(value)
    except (ValueError, TypeError):
        raise ValueError(f"{action.dest} is {value!r}; expected {_TYPES[action.type]}") from None
    return one_of(action.dest, converted, [*action.choices]) if action.choices else converted
