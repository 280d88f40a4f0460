"""A sweep file, checked against the options of the command that it names."""

import argparse
import dataclasses
import difflib
import functools
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ibfast._util.checks import instance
from ibfast.cli import _ccnn, _compare, _options, _train
from ibfast.sweeps._grid import Point, expand

TASKS = {task.name: task for task in (_train.TASK, _compare.TASK, _ccnn.TASK)}
SELECTIONS = ("classes", "limit")  # the data's options that a grid may vary
_PATHS = ("labels", "test", "test_labels")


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
    _known("the file", tables, ("task", "data", "fixed", "grid"))
    if missing := [key for key in ("task", "data", "grid") if key not in tables]:
        raise ValueError(f"it has no {missing[0]}")
    task = _known("task", {instance("task", tables["task"], str, "a command's name"): 0}, TASKS)
    name = next(iter(task))
    reading = set(_actions(None)) - {"seed"}
    own = set(_actions(name)) - reading

    data = {"path": tables["data"]} if isinstance(tables["data"], str) else tables["data"]
    data = _known("data", data, {"path", *reading})
    fixed = _known("fixed", tables.get("fixed", {}), own | reading)
    if not isinstance(path := data.pop("path", None), str):
        raise ValueError("data has no path")
    if both := data.keys() & fixed.keys():
        raise ValueError(f"{min(both)} is in both data and fixed; expected it in one")
    given = data | fixed
    given |= {key: str(folder / given[key]) for key in _PATHS if key in given}
    data = {key: value for key, value in given.items() if key in reading - set(SELECTIONS)}
    fixed = {key: value for key, value in given.items() if key not in data}
    points = [_known("grid", point, {*own, *SELECTIONS}) for point in expand(tables["grid"])]
    if both := fixed.keys() & {key for point in points for key in point}:
        raise ValueError(f"{min(both)} is both fixed and in grid; expected one or the other")
    for point in points:
        parsed(name, data | fixed | point)
    return Spec(name, folder / path, data, fixed, points)


def _known(where: str, table: Any, names: Collection[str]) -> dict[str, Any]:
    """The table, with underscores for dashes in its keys."""
    renamed = {
        key.replace("-", "_"): value
        for key, value in instance(where, table, dict, "a table").items()
    }
    for key in renamed:
        if key not in names:
            nearest = difflib.get_close_matches(key.lower(), sorted(names), 1)
            advice = (
                f"did you mean {nearest[0]!r}?"
                if nearest
                else f"expected {', '.join(sorted(names))}"
            )
            raise ValueError(f"{key!r} is unknown in {where}; {advice}")
    return renamed


@functools.cache
def _parser(task: str | None) -> argparse.ArgumentParser:
    parser = _options.Parser(prog=f"ibfast {task}", add_help=False)
    _options.add_data(parser)
    if task:
        TASKS[task].add_options(parser)
    return parser


def _actions(task: str | None) -> dict[str, argparse.Action]:
    return {
        one.dest: one for one in _parser(task)._actions if one.dest not in ("data", "out", "json")
    }


def parsed(task: str, settings: Mapping[str, Any], path: Path = Path()) -> argparse.Namespace:
    """The options that the command would have with these settings."""
    actions, words = _actions(task), [str(path.absolute())]
    for key, value in settings.items():
        flag, *negation = actions[key].option_strings
        if actions[key].nargs == 0:
            words += [flag] if instance(key, value, bool, "true or false") else negation
        elif isinstance(value, list):
            if actions[key].nargs is None:
                raise ValueError(f"{key} is {value}; expected one value, or a list of them in grid")
            words += [flag, *map(str, value)]
        else:
            words.append(f"{flag}={value}")
    return _parser(task).parse_args(words)
