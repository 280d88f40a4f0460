"""Parquet tables."""

from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from numpy.typing import NDArray

from ibfast._util.checks import Floats, require_memory
from ibfast.datasets._numbers import parse
from ibfast.datasets._request import Request
from ibfast.datasets._table import Table


def read_parquet(file: IO[bytes], request: Request) -> Table:
    try:
        source = pyarrow.parquet.ParquetFile(file)
        require_memory("its table", 3 * source.metadata.num_rows * source.metadata.num_columns)
        table = source.read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error})") from error
    if not table.num_rows:
        raise ValueError("it has a header and no data")
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    # An index that pandas names may hold the labels. Otherwise it is no feature.
    kept = [
        (name, column.combine_chunks())
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name not in index or name.casefold() in request.label_names
    ]
    named = [part for name, column in kept for part in _spread(name, column)]
    columns = [column for _, column in named]

    def texts(column: int) -> NDArray[np.str_]:
        values = [
            "" if value is None else str(value).strip() for value in columns[column].to_pylist()
        ]
        return np.array(values, np.dtypes.StringDType())

    numbers = np.column_stack([_numbers(name, column, request) for name, column in named])
    return Table([name for name, _ in named], numbers, texts, np.arange(len(numbers)) + 1)


def _spread(name: str, column: Any) -> list[tuple[str, Any]]:
    """A column of lists of one length counts as that many columns."""
    if not hasattr(column, "flatten") or pa.types.is_struct(column.type):
        return [(name, column)]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if (lengths != lengths[0]).any():
        row = int((lengths != lengths[0]).argmax())
        raise ValueError(
            f"row {row + 1}, column {name!r} has {lengths[row]} values; expected {lengths[0]}"
        )
    return [
        part
        for i in range(lengths[0])
        for part in _spread(f"{name}[{i}]", pc.list_element(column, i))
    ]


def _numbers(name: str, column: Any, request: Request) -> Floats:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if column.type in (pa.string(), pa.large_string()):
        words = pc.utf8_trim_whitespace(column.fill_null(""))

        def place(chosen: NDArray[np.bool_]) -> str:
            row = int(chosen.argmax())
            return f"row {row + 1}, column {name!r} holds {words[row].as_py()!r}"

        return parse(words, request.decimal, ".", place)
    try:
        return np.array(column.cast(pa.float64(), safe=False))
    except pa.ArrowException:
        return np.full(len(column), np.nan)
