"""Parquet tables."""

import contextlib
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ibfast._util.checks import Floats, require_memory
from ibfast.datasets._numbers import Block, parse
from ibfast.datasets._request import Request, plain
from ibfast.datasets._table import EMPTY, Kinds, Table, kinds_of

_TEXT = (pa.string(), pa.large_string())


def read_parquet(file: IO[bytes], request: Request) -> Table:
    try:
        named = _columns(pyarrow.parquet.ParquetFile(file), request)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error})") from error
    columns, count = [column for _, column in named], len(named[0][1])

    def texts(at: int) -> list[str]:
        return ["" if value is None else str(value).strip() for value in columns[at].to_pylist()]

    shape = (count, len(columns))
    numbers, kinds = np.full(shape, np.nan, order="F"), np.full(shape, EMPTY, np.uint8, order="F")
    worded = [at for at, column in enumerate(columns) if column.type in _TEXT]
    table = Table([name for name, _ in named], numbers, kinds, texts, range(1, count + 1), worded)
    for at in sorted(set(range(table.width)) - table.ignored(request)):
        if (odd := _odd_list(columns[at])) is not None:
            raise ValueError(
                f"row {odd + 1}, {table.title(at)} has {len(columns[at][odd])} values, unlike the "
                f"rows before it. To leave the column out, use {table.leaving_out([at], request)}"
            )
        numbers[:, at], kinds[:, at] = _cells(columns[at], at, request)
    return table


def _columns(source: Any, request: Request) -> list[tuple[str, Any]]:
    count, schema = source.metadata.num_rows, source.schema_arrow
    require_memory("its table", 3 * count * source.metadata.num_columns)
    # An index that pandas names may hold the labels. Otherwise it is no feature.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [
        name for name in schema.names if name not in index or plain(name) in request.label_names
    ]
    if not count or not names:
        raise ValueError("it has a header and no data")
    # A name as given goes before other spellings of it, as when columns are found.
    loose = {plain(name) for name in request.ignore if isinstance(name, str) and name not in names}
    unread = {name for name in names if name in request.ignore or plain(name) in loose}
    table = source.read(set(names) - unread, use_threads=False)
    read = {name: iter(table.schema.get_all_field_indices(name)) for name in names}
    columns = [pa.nulls(count) if name in unread else table[next(read[name])] for name in names]
    return [part for pair in zip(names, columns, strict=True) for part in _spread(*pair)]


def _is_list(column: Any) -> bool:
    return hasattr(column.type, "value_field")


def _odd_list(column: Any) -> int | None:
    """The first row whose list is not as long as those before it."""
    if not _is_list(column):
        return None
    lengths = pc.list_value_length(column)
    odd = pc.index(pc.not_equal(lengths, pc.first(lengths)), True).as_py()
    return None if odd < 0 else int(odd)


def _spread(name: str, column: Any) -> list[tuple[str, Any]]:
    """A column of lists of one length counts as that many columns."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if str(column.type).startswith(("binary", "large_binary", "fixed_size_binary", "string_view")):
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.large_string())
    if not _is_list(column) or _odd_list(column) is not None:
        return [(name, column)]
    length = pc.first(pc.list_value_length(column)).as_py() or 0
    parts = (_spread(f"{name}[{i}]", pc.list_element(column, i)) for i in range(length))
    return [part for some in parts for part in some]


def _cells(column: Any, at: int, request: Request) -> tuple[Floats, Kinds]:
    if column.type in _TEXT:
        block = Block(column.fill_null(""), range(1, len(column) + 1), at)
        return next(parse(lambda: [block], request.decimal, "."))[1:]
    try:
        numbers = np.array(column.cast(pa.float64(), safe=False))
    except pa.ArrowException:
        numbers = np.where(column.is_null(), np.nan, np.inf)
    return numbers, kinds_of(numbers, pa.types.is_boolean(column.type))
