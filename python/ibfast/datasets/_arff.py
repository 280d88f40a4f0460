"""Weka's ARFF, with the additions of KEEL and MEKA."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

# liac-arff's splitter of rows. Its `load` knows no dates or relations, and truncates a fraction
# where an integer is declared.
from arff import ArffException, _parse_values

from ibfast.datasets._label_column import named_like_labels
from ibfast.datasets._labels import multi_label
from ibfast.datasets._layout import Row
from ibfast.datasets._limits import SPARSE_RATIO, require_room
from ibfast.datasets._request import NAME_ENCODING, Examples, Request
from ibfast.datasets._series import series_examples, series_of
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table
from ibfast.datasets._text import table_of

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_CODE = re.compile(rf"(?:[^%'\"]++|{_QUOTED}|['\"].*)*+")  # a line up to its comment
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)


def read_arff(source: Source, request: Request) -> Table | Examples:
    def lines() -> Iterator[tuple[int, str]]:
        codes = (_CODE.findall(line)[0].strip(" \t\n") for line in source.lines())
        return ((at, code) for at, code in enumerate(codes, 1) if code)

    header = list(itertools.takewhile(lambda row: row[1].lower() != "@data", lines()))
    names, kinds = _attributes(header)
    require_room("its table", 8 * source.height * len(names), source.size, SPARSE_RATIO)
    nominal = {at: {"", *kind} for at, kind in enumerate(kinds) if isinstance(kind, list)}
    # What a sparse row omits is 0, or the first value of a nominal attribute.
    omitted = {at: kind[0] if at in nominal else "0" for at, kind in enumerate(kinds)}

    def rows() -> Iterator[Row]:
        for line, text in itertools.islice(lines(), len(header) + 1, None):
            values = _values(line, text)
            values = (omitted | values).values() if isinstance(values, dict) else values
            if len(cells := [value or "" for value in values]) != len(names):
                raise ValueError(f"row {line} has {len(cells)} values; expected {len(names)}")
            if odd := [cells[at] for at, known in nominal.items() if cells[at] not in known]:
                raise ValueError(f"row {line} holds {odd[0]!r:.40}, which is not declared")
            yield line, cells

    if "relational" in kinds:  # as in the UEA archive
        if kinds[0] != "relational" or len(kinds) > 2:
            raise ValueError("a relational attribute must come first, and only the labels after it")
        series = {line: series_of(line, cells[0].splitlines()) for line, cells in rows()}
        labels = {line: cells[1] for line, cells in rows()} if kinds[1:] else {}
        return series_examples(series, labels, 1 in nominal, request)
    worded = {*nominal, *(at for at, kind in enumerate(kinds) if kind == "string")}
    table = replace(table_of(rows, names, ".", "."), worded=worded, typed=True, last=())
    return _with_roles(table, [line for _, line in header], request)


def _values(line: int, text: str) -> Any:
    """A list or, for a sparse row, a dictionary. A missing value is None."""
    text = text.rstrip(",") if re.search("[,{]", text) else text.replace("\t", ",")
    if not re.search("['\"{]", text):  # files written by hand leave out the quotes around spaces
        cells = (part.strip(" \t") for part in text.split(","))
        return [None if cell in ("?", "<null>") else cell for cell in cells]  # KEEL has the second
    if re.search(r",\s*\{[\d.]+\}$", text):
        raise ValueError(f"row {line} has a weight, which would be lost; delete the weights")
    try:
        return _parse_values(text)
    except ArffException:
        raise ValueError(
            f"row {line} needs commas between values, and quotes around spaces"
        ) from None


def _attributes(header: list[tuple[int, str]]) -> tuple[list[str], list[Any]]:
    """Their names, and the name of each one's type or the list of its values."""
    names: list[str] = []
    kinds: list[Any] = []
    inner = False
    for at, line in header:
        if (found := _ATTRIBUTE.fullmatch(line)) and not inner:
            name, kind = found.groups()
            names.append(name.strip("'\"") or " ")
            listed = _values(at, kind.strip("{} \t")) if kind.startswith("{") else []
            if len(set(listed)) < len(listed) and not line.isascii():
                raise ValueError(f"row {at} declares a value twice; {NAME_ENCODING}")
            kinds.append([value or "" for value in listed] or kind.split()[0].lower())
            inner = kinds[-1] == "relational"
        inner &= not line.lower().startswith("@end")
    if not names or header[-1][1][0] != "@":
        raise ValueError("it has no data; expected attributes, a line @data, and then rows")
    return names, kinds


def _with_roles(table: Table, header: list[str], request: Request) -> Table:
    """With the labels and features that the header declares. Otherwise the last is the label."""
    every = range(table.width)
    listed = {
        found[1].lower(): [table.column(name.strip(), found[0]) for name in found[2].split(",")]
        for line in header
        if (found := re.fullmatch(r"(?i)@(input|output)s?\s+(.+)", line))
    }
    outputs = listed.get("output", [])
    # MEKA's -C n makes labels of the first n attributes, and -C -n of the last. Weka's own
    # options, which its filters append to the relation's name, mean other things.
    if found := re.search(r"[:\s]-C (-?\d+)", header[0].partition("weka.")[0]):
        outputs = list(every[: int(found[1])] if int(found[1]) > 0 else every[int(found[1]) :])
    if len(outputs) > 1 and request.label is None and request.labelled:
        raise multi_label(repr(table.address(at)) for at in outputs)
    likely = named_like_labels(table, every)
    # An attribute that is named as labels are goes before the last, and a nominal one before both.
    ranks = [(at in table.worded, at in likely, at) for at in outputs or every]
    nominal, named, label = max([rank for rank in ranks if rank[1]] + ranks[-1:])
    chosen = label if request.label is None else table.find(request.label)
    inputs = {*listed.get("input", every)} - {*outputs}
    unused = [at for at in every if at != chosen and at not in inputs]
    labelled = request.labelled or request.width or nominal or named or outputs
    return replace(table, label=label if labelled else None, unused=unused)
