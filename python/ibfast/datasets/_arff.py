"""Weka's ARFF, and the .ts files that descend from it. Their headers declare what rows hold.

SciPy's reader takes neither sparse rows nor string attributes, and passes over surplus cells.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator

from ibfast._util.checks import Shape
from ibfast.datasets._layout import Row
from ibfast.datasets._request import LABEL_NAMES, Request, plain
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table
from ibfast.datasets._text import tabulate

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:\d+\s+)?(?:{_QUOTED})|[^,\s][^,\t]*")  # a sparse one has its index first
_COMMENT = re.compile(rf"({_QUOTED})|(?<=[\s}}])%.*")
_Split = Callable[[str], tuple[list[str], Shape]]  # a row's cells, and its series' shape


def read_arff(source: Source, request: Request) -> Table:
    names: list[str] = []
    choices: dict[int, list[str]] = {}  # of each nominal attribute
    series, inside = None, False  # the relational attribute, which holds a row for each channel
    for line in _header(source):
        inside &= not line.lower().startswith("@end")
        if not inside and (attribute := _ATTRIBUTE.match(_COMMENT.sub(r"\1", line))):
            if attribute[2].startswith("{"):
                choices[len(names)] = _cells(attribute[2].strip("{} \t"))
            elif inside := attribute[2].lower().startswith("relational"):
                series = len(names)
            names.append(_unquoted(attribute[1]))
    if not names:
        raise ValueError("it declares no attributes")
    allowed = {at: {*values, "?"} for at, values in choices.items()}
    zeros = [(choices.get(at) or ["0"])[0] for at in range(len(names))]

    def split(line: str) -> tuple[list[str], Shape]:
        line = _COMMENT.sub(r"\1", line).strip() if "%" in line else line
        cells = _sparse(line, zeros) if line.startswith("{") else _cells(line)
        cells = line.split() if len(cells) == 1 < len(names) else cells
        if len(cells) != len(names):
            raise ValueError(f"has {len(cells)} values; expected {len(names)}, one per attribute")
        for at, values in allowed.items():
            if cells[at] not in values:
                raise ValueError(f"holds {cells[at]!r:.40}, which {names[at]!r} does not declare")
        if series is None:
            return cells, ()
        values_in_series, shape = _series(cells.pop(series).split("\\n"))
        return values_in_series + cells, shape

    table = _table(source, split)
    # Weka takes the last attribute. One that is named as labels are, or nominal, goes first.
    named = [at for at, name in enumerate(names) if plain(name) in LABEL_NAMES]
    label = max([*named, len(names) - 1], key=lambda at: (at in choices, at in named, at))
    absent = not (request.labelled or request.width or label in choices or label in named)
    if series is None:
        found = None if absent else label
        return dataclasses.replace(table, names=names, label=found, worded=choices)
    after = table.width - len(names) + label + (label < series)  # the series has moved to the front
    worded = [after] * (label in choices)
    return dataclasses.replace(table, label=None if label == series else after, worded=worded)


def read_ts(source: Source) -> Table:
    true = {line.split()[0] for line in map(str.lower, _header(source)) if "true" in line.split()}
    if "@timestamps" in true:
        raise ValueError("its values have time stamps; expected series with evenly spaced values")
    labelled = bool(true & {"@classlabel", "@targetlabel"})

    def split(line: str) -> tuple[list[str], Shape]:
        channels = line.split(":")
        if labelled and len(channels) < 2:
            raise ValueError("has no label; expected one after a colon")
        values, shape = _series(channels[: len(channels) - labelled])
        return values + channels[-1:] * labelled, shape

    table = _table(source, split)
    worded = [table.width - 1] * ("@classlabel" in true)
    return dataclasses.replace(table, label=table.width - 1 if labelled else None, worded=worded)


def _is_header(line: str) -> bool:
    return not line.lstrip().lower().startswith("@data")


def _header(source: Source) -> list[str]:
    return [line.strip() for line in itertools.takewhile(_is_header, source.lines())]


def _table(source: Source, split: _Split) -> Table:
    shapes: list[Shape] = []

    def rows() -> Iterator[Row]:
        lines = itertools.dropwhile(lambda row: _is_header(row[1]), enumerate(source.lines(), 1))
        for at, line in itertools.islice(lines, 1, None):
            if not (line := line.strip()) or line.startswith(("%", "#")):
                continue
            try:
                cells, shape = split(line)
            except ValueError as error:
                raise ValueError(f"row {at} {error}") from None
            shapes[:] = shapes or [shape]
            if shape != shapes[0]:
                raise ValueError(
                    f"row {at} holds a series of shape {shape}, and the first {shapes[0]}; "
                    "expected equal lengths, so pad or resample them"
                )
            yield at, cells

    table = tabulate(rows, None, ".", ".")
    shape = shapes[0] if len(shapes[0]) > 1 else None
    return dataclasses.replace(table, declared=True, shape=shape)


def _series(channels: list[str]) -> tuple[list[str], Shape]:
    rows = [channel.split(",") for channel in channels]
    if len(lengths := {len(row) for row in rows}) > 1:
        raise ValueError(f"has channels of lengths {sorted(lengths)}; expected equal lengths")
    shape = (len(rows), len(rows[0]))
    return list(itertools.chain(*rows)), shape[len(rows) == 1 :]


def _cells(text: str) -> list[str]:
    if "'" not in text and '"' not in text and "\t" not in text:  # as most are, and far faster
        return list(map(str.strip, text.rstrip(",").split(",")))
    return [_unquoted(cell.strip()) for cell in _CELL.findall(text)]


def _sparse(line: str, zeros: list[str]) -> list[str]:
    cells = zeros.copy()
    if not line.endswith("}"):
        raise ValueError("is sparse, and has no closing brace")
    for entry in _CELL.findall(line[1:-1].replace("\t", " ")):
        at, _, value = entry.partition(" ")
        if not at.isdecimal() or int(at) >= len(cells) or "}" in value.split("'")[0]:
            raise ValueError(f"holds {entry!r:.40}; expected an attribute's number and a value")
        cells[int(at)] = _unquoted(value.strip())
    return cells


def _unquoted(word: str) -> str:
    return re.sub(r"""\\(['"\\%])""", r"\1", word[1:-1]) if re.fullmatch(_QUOTED, word) else word
