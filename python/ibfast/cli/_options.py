"""Options that several commands share."""

import argparse
import dataclasses
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from ibfast._util.checks import integer, one_of

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[Any]
else:
    Commands = Any

_MISSING = ("error", "drop", "keep")


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation would stop working as soon as a new option shared it.
        super().__init__(allow_abbrev=False, **settings)

    def _parse_optional(self, arg_string: str) -> Any:
        # Only -h has a single dash, so -ve and -1e3 are values. argparse allows only -1 and -.5.
        is_flag = arg_string.startswith("--") or arg_string == "-h"
        return super()._parse_optional(arg_string) if is_flag else None

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # The value of --bias is optional, so DATA may follow it.
        words = [*(sys.argv[1:] if args is None else args), None]
        pairs = itertools.pairwise(words)
        args = ["--bias=true" if one == "--bias" and then != "all" else one for one, then in pairs]
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    return int(text) if text.isdecimal() else integer("count", float(text), least=0)


def scale(text: str) -> float | str:
    return text if text == "he" else float(text)


def bias(text: str) -> bool | str | None:
    values: dict[str, bool | str | None] = {"true": True, "false": None, "all": "all"}
    return values[one_of("bias", text.lower(), values)]


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a file or a folder of examples, or modular:P")
    add("--label", metavar="NAME", help="the labels' name, or their column's position from 0")
    add("--labels", type=Path, metavar="FILE", help="a second file, with the labels")
    add("--classes", nargs="+", metavar="CLASS", help="keep only these classes")
    add("--image-shape", nargs="+", metavar="SIZE", help="reshape each example, as in 28 28")
    add(
        "--entries",
        nargs="+",
        type=count,
        metavar="SIZE",
        help="of a matrix, as in 100 80: an example is a row and a column, from 0",
    )
    add("--missing", choices=_MISSING, default="error", help="keep takes a label NA for a class")
    add("--limit", type=count, metavar="N", help="keep only the first N examples")
    add("--test", type=Path, metavar="FILE", help="test examples, if DATA holds none")
    add("--test-labels", type=Path, metavar="FILE", help="their labels, if in a second file")
    add("--hold-out", type=float, metavar="SHARE", help="of DATA, drawn at random as test examples")
    add("--seed", type=count, default=0, help="for whatever is random (default 0)")
    add("--out", type=Path, metavar="DIR", help="save the result here")
    add_json(parser)
    add = parser.add_argument_group(
        "tables", "Needed only where a table is ambiguous."
    ).add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="a row names the columns")
    add("--index", action=argparse.BooleanOptionalAction, help="the first column identifies rows")
    add("--ignore", nargs="+", default=(), metavar="COLUMN", help="leave these out")
    add("--decimal", metavar="MARK", help="a point or a comma")
    add("--encoding", metavar="NAME", help="if neither Unicode nor Windows-1252")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--example-axis", type=int, choices=(0, -1), help="along which an array's examples run")


def given(
    options: argparse.Namespace, names: Iterable[str], kind: Any, choice: str
) -> dict[str, Any]:
    """Those of the options that were set, which must all be fields of the chosen class."""
    found = {name: value for name in names if (value := getattr(options, name)) is not None}
    if stray := found.keys() - {field.name for field in dataclasses.fields(kind) if field.init}:
        raise ValueError(f"--{min(stray).replace('_', '-')} does not apply to {choice}")
    return found
