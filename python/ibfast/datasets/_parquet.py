"""Parquet files, and any other table whose columns have types."""

import collections
import contextlib
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ibfast._util.checks import Floats, require_memory
from ibfast.datasets._cells import TEXT
from ibfast.datasets._numbers import convert
from ibfast.datasets._request import Request, plain
from ibfast.datasets._table import Table

Column = tuple[str, Any]  # a name and an Arrow array


def read_parquet(file: IO[bytes], request: Request) -> Table:
    ignored = {plain(name) for name in request.ignore if isinstance(name, str)}
    try:
        source = pyarrow.parquet.ParquetFile(file)
        require_memory("its table", 3 * source.metadata.num_rows * source.metadata.num_columns)
        schema = source.schema_arrow
        wanted = set(schema.names) - set(request.ignore) if ignored else None
        stored = source.read(wanted, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error})") from error
    # An index that pandas names may hold the labels. Otherwise it is no feature.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    read = collections.defaultdict(list)  # since names may repeat
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        read[name].append(column.combine_chunks())
    columns: list[Column] = []
    for name in schema.names:
        column = read[name].pop(0) if read[name] else pa.nulls(stored.num_rows)
        if name not in index or plain(name) in request.label_names:
            columns += [(name, column)] if plain(name) in ignored else _spread(name, column)
    table = typed_table(columns, request)
    for at in sorted(set(range(table.width)) - table.ignored(request)):
        if len(lengths := _lengths(columns[at][1])) > 1:
            raise ValueError(
                f"{table.title(at)} has lists of {lengths[0]} and of {lengths[1]} values; make "
                f"them equal, or leave it out with {table.leaving_out([at], request)}"
            )
    return table


def _lengths(column: Any) -> list[int]:
    """The distinct lengths of its lists, if it has any."""
    is_list = hasattr(column.type, "value_field")
    return pc.list_value_length(column).drop_null().unique().to_pylist() if is_list else []


def _spread(name: str, column: Any) -> list[Column]:
    """A column of lists of one length counts as that many columns."""
    if len(lengths := _lengths(column)) != 1:
        return [(name, column)]
    parts = (_spread(f"{name}[{i}]", pc.list_element(column, i)) for i in range(lengths[0]))
    return [part for some in parts for part in some]


def typed_table(named: list[Column], request: Request) -> Table:
    if not named or not len(named[0][1]):
        raise ValueError("it has a header and no data")
    columns, rows = [_decoded(column) for _, column in named], range(1, len(named[0][1]) + 1)

    def texts(at: int) -> list[str]:
        return ["" if value is None else str(value) for value in columns[at].to_pylist()]

    numbers = np.full((len(rows), len(columns)), np.nan, order="F")
    worded = {at for at, one in enumerate(columns) if one.type in (pa.large_string(), pa.bool_())}
    table = Table([name for name, _ in named], numbers, texts, rows, worded)
    for at in sorted(set(range(table.width)) - table.ignored(request)):
        numbers[:, at] = _numbers(columns[at], rows, request.decimal)
    return table


def _decoded(column: Any) -> Any:
    """Arrow's many types of text and bytes become one."""
    if pa.types.is_primitive(column.type):
        return column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if any(word in str(column.type) for word in ("string", "binary")):
        with contextlib.suppress(pa.ArrowException):
            return pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
    return column


def _numbers(column: Any, rows: range, mark: str | None) -> Floats:
    if column.type == pa.large_string():
        return next(convert(lambda: [(rows, column)], mark, "."))[1]
    try:
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowException:
        return np.where(column.is_null(), np.nan, TEXT)
