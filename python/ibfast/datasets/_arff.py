"""Weka's ARFF, which SciPy reads."""

import dataclasses
import html
import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.io import arff

from ibfast.datasets._parquet import typed_table
from ibfast.datasets._request import LABEL_NAMES, Examples, Request, plain
from ibfast.datasets._table import Table
from ibfast.datasets._ts import series_examples

_QUOTED = r"""'[^']*'|"[^"]*\""""
_PADDING = re.compile(rf"({_QUOTED})|(?<=[,{{])\s+|\s+(?=[,}}])|(?:^|\s+)%.*")


def read_arff(lines: Iterable[str], request: Request) -> Table | Examples:
    lines = list(map(_tidy, lines))
    start = next((at for at, line in enumerate(lines, 1) if line.lower() == "@data"), len(lines))
    header = [re.sub(r"(?<=\S)\{", " {", line, count=1) for line in lines[:start]]
    rows = {at: line for at, line in enumerate(lines, 1) if at > start and line}
    if not rows:
        raise ValueError("it has no data; expected rows after a line @data")
    _check_rows(rows, _load(header).dtype.names)
    # SciPy learns how values are quoted from the first row, so one that shows it goes in front.
    sample = max(rows.values(), key=lambda row: "'" in row)
    data = _load([*header, sample, *rows.values()])[1:]
    names = [html.unescape(name).strip("'") for name in data.dtype.names]
    columns = [data[name] for name in data.dtype.names]
    if columns[0].dtype == object and len(columns) < 3:  # relational, as the UEA archive's are
        series = dict(zip(rows, (np.array(one.tolist(), float) for one in columns[0]), strict=True))
        return series_examples(series, list(_values(columns[1])) if columns[1:] else [], request)

    # Weka takes the last attribute. One that is named as labels are, or nominal, goes first.
    ranks = [
        (column.dtype.kind == "S", plain(name) in LABEL_NAMES, at)
        for at, (name, column) in enumerate(zip(names, columns, strict=True))
    ]
    nominal, named, label = max([rank for rank in ranks if rank[1]] + ranks[-1:])
    arrays = [pa.array(_values(column), from_pandas=True) for column in columns]
    table = typed_table(list(zip(names, arrays, strict=True)), request)
    labelled = request.labelled or request.width or nominal or named
    return dataclasses.replace(table, rows=list(rows), label=label if labelled else None)


def _tidy(line: str) -> str:
    """As SciPy needs it: in ASCII, with single quotes, and without comments or padding."""

    def quoted(found: re.Match[str]) -> str:
        return "'" + found[1][1:-1].replace("'", "&#39;") + "'" if found[1] else ""

    line = _PADDING.sub(quoted, line.strip().replace("&", "&amp;").replace("\\'", "&#39;"))
    return line.encode("ascii", "xmlcharrefreplace").decode()


def _load(lines: list[str]) -> Any:
    try:
        return arff.loadarff(io.StringIO("\n".join(lines)))[0]
    except NotImplementedError:
        raise ValueError(
            "it has a string attribute; in place of the word string, list its values as in {a,b}, "
            "which Weka's StringToNominal filter does"
        ) from None
    except Exception as error:  # SciPy's parser raises errors of every type
        raise ValueError(f"it is not ARFF that SciPy can read: {error}") from error


def _check_rows(rows: dict[int, str], names: tuple[str, ...]) -> None:
    """SciPy would pass over surplus values."""
    for at, row in rows.items():
        if row.startswith("{"):
            raise ValueError(
                f"row {at} is sparse; write out its zeros, as Weka's SparseToNonSparse filter does"
            )
        bare = re.sub(_QUOTED, "value", row).rstrip(",")
        if (count := 1 + (bare.count(",") or bare.count("\t"))) != len(names):
            raise ValueError(f"row {at} has {count} values; expected {len(names)}, between commas")


def _values(column: Any) -> Any:
    if column.dtype == object:
        raise ValueError("a relational attribute must come first, and only the labels after it")
    return column if column.dtype == float else [html.unescape(word) for word in column.astype(str)]
