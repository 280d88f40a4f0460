"""Parquet files and folders of them, and any other table whose columns have types."""

import contextlib
import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ibfast._util.checks import Floats
from ibfast.datasets._cells import TEXT, convert
from ibfast.datasets._images import stacked
from ibfast.datasets._labels import from_one_hot
from ibfast.datasets._limits import COLUMN, ROW, require_room
from ibfast.datasets._missing import refuse_gaps
from ibfast.datasets._request import NO_DATA, Examples, Request, plain
from ibfast.datasets._source import Source
from ibfast.datasets._table import ROWS, Table

Column = tuple[str, Any]  # a name and an array of Arrow or NumPy


def read_parquet(
    sources: list[Source], folders: Sequence[Sequence[str]], request: Request
) -> Table:
    """From the parts of a table. A part's folders may give it columns, as label=cat does."""
    ignored = {plain(name) for name in request.ignore if isinstance(name, str)}
    size, needed, parts = sum(source.size for source in sources), 0, []
    try:
        for source, names in zip(sources, folders, strict=True):
            with source.open() as file:
                about = pq.read_metadata(file)
                for group in map(about.row_group, range(about.num_row_groups)):
                    values = sum(group.column(at).num_values for at in range(group.num_columns))
                    needed += group.total_byte_size + 8 * values + ROW * group.num_rows
                    require_room("a row", COLUMN * values / max(group.num_rows, 1), size)
                require_room("its table", needed, size)
                # As a dictionary, a long text that repeats takes its memory once.
                texts = [one.path for one in about.schema if one.physical_type == "BYTE_ARRAY"]
                reader = pq.ParquetFile(file, read_dictionary=texts)
                groups = [
                    reader.read_row_group(at, use_threads=False)
                    for at in range(about.num_row_groups)
                ]
            part = pa.concat_tables(groups or [reader.schema_arrow.empty_table()])
            for one in (part.schema.pandas_metadata or {}).get("index_columns", []):
                # pandas stores an index that counts as its bounds alone. Each part's starts anew.
                if isinstance(one, dict) and (one["name"] or len(sources) == 1):
                    name, ids = _index_name(one), range(one["start"], one["stop"], one["step"])
                    if name not in part.column_names and len(ids) == len(part):
                        part = part.append_column(name, [pa.array(ids, pa.int64())])
            for name, _, value in (folder.partition("=") for folder in names if "=" in folder):
                label = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                part = part.append_column(name, pa.repeat(pa.scalar(label, pa.string()), len(part)))
            parts.append(part)
            if sorted(part.column_names) != sorted(parts[0].column_names):
                raise ValueError(f"{sources[0].path} and {source.path} differ in columns; give one")
        stored = pa.concat_tables(parts, promote_options="permissive") if parts[1:] else parts[0]
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is damaged Parquet, or its parts differ in type ({error})") from error
    # An index that pandas names may hold the labels. Otherwise it only identifies the rows.
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    index = list(map(_index_name, index))
    columns: list[Column] = []
    unused, indexed, images = [], [], None
    for name, chunks in zip(stored.column_names, stored.columns, strict=True):
        column = chunks.combine_chunks()
        column = column.storage if isinstance(column.type, pa.FixedShapeTensorType) else column
        is_image = pa.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0
        if is_image and images is None and plain(name) not in ignored:
            images = _images(column, size, request)
            unused.append(len(columns))
        elif name in index and plain(name) not in request.label_names:
            indexed.append(len(columns))
        if plain(name) in request.label_names:
            column = _labels(name, column, stored.schema.metadata or {})
        columns += [(name, column)] if plain(name) in ignored else _spread(name, column)
    if picked := re.fullmatch(r"((?i:labels?|class|targets?)\[)\d+]", str(request.label)):
        listed = (at for at, (name, _) in enumerate(columns) if name.startswith(picked[1]))
        unused += [at for at in listed if columns[at][0] != request.label]  # the other labels
    table = typed_table(columns, request)
    table = replace(table, unused=unused, index=indexed, images=images)
    for at in table.used(request):
        if len(lengths := _lengths(columns[at][1])) > 1:
            raise ValueError(
                f"{table.title(at)} has lists of {lengths[0]} and of {lengths[1]} values; make "
                f"them equal, or leave it out with {table.leaving_out([at], request)}"
            )
    return table


def _index_name(entry: Any) -> str:
    return str(entry["name"] or ROWS if isinstance(entry, dict) else entry)


def _labels(name: str, column: Any, metadata: dict[bytes, bytes]) -> Any:
    """As class numbers if they are one-hot, and with the gaps that Hugging Face marks by -1."""
    with contextlib.suppress(LookupError, TypeError, ValueError, pa.ArrowException):
        if json.loads(metadata[b"huggingface"])["info"]["features"][name]["_type"] == "ClassLabel":
            return pc.if_else(pc.equal(column, -1), None, column)
    if len(spread := _spread(name, column)) > 1:
        y = from_one_hot(np.column_stack([_numbers(_decoded(one), ".") for _, one in spread]))
        return column if y.ndim > 1 else pa.array(y, from_pandas=True)
    return column


def _images(column: Any, size: int, request: Request) -> Examples:
    """From a column of {bytes, path}, as Hugging Face writes them."""
    data = _values(pc.struct_field(column, "bytes"))
    if (void := np.array([not one for one in data])).all():
        raise ValueError("it holds no image's bytes; give the folder of the images")
    refuse_gaps(void, request, lambda at: f"row {at + 1} has no image; add it")
    spare = data[void.argmin()]
    files = {f"row {at}'s image": io.BytesIO(one or spare) for at, one in enumerate(data, 1)}
    paths = _values(column.field("path")) if column.type.get_field_index("path") >= 0 else [None]
    keys: Any = {"path": lambda: paths} if all(paths) else {}
    return Examples(stacked(files, size), None, keys=keys, void=void)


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
        raise ValueError(NO_DATA)
    columns, rows = [_decoded(pa.array(one)) for _, one in named], range(1, len(named[0][1]) + 1)

    def texts(at: int) -> list[str]:
        return ["" if value is None else str(value) for value in _values(columns[at])]

    numbers = np.full((len(rows), len(columns)), np.nan, order="F")
    spelt = (pa.types.is_dictionary, pa.types.is_boolean)
    worded = {at for at, one in enumerate(columns) if any(is_kind(one.type) for is_kind in spelt)}
    table = Table([name for name, _ in named], numbers, texts, rows, worded, typed=True)
    for at in table.used(request):
        numbers[:, at] = _numbers(columns[at], request.decimal)
    return table


def _values(column: Any) -> list[Any]:
    """Equal values of a dictionary share their memory."""
    if not pa.types.is_dictionary(column.type):
        return list(column.to_pylist())
    words = column.dictionary.to_pylist()
    return [None if at is None else words[at] for at in column.indices.to_pylist()]


def _decoded(column: Any) -> Any:
    """Arrow's many types of text and bytes become a dictionary of text, and nothing else is one."""
    coded = pa.types.is_dictionary(column.type)
    if any(word in str(column.type) for word in ("string", "binary", "decimal")):
        with contextlib.suppress(pa.ArrowException):
            words = column if coded else column.dictionary_encode()
            return pa.DictionaryArray.from_arrays(words.indices, words.dictionary.cast("string"))
    return column.dictionary_decode() if coded and "binary" not in str(column.type) else column


def _numbers(column: Any, mark: str | None) -> Floats:
    try:
        if pa.types.is_dictionary(column.type):
            words = pc.utf8_trim_whitespace(column.dictionary.cast("string"))
            rows = range(1, len(words) + 1)
            values = next(convert(lambda: [(rows, words)], mark, "."))[1]
            return np.asarray(np.append(values, np.nan)[column.indices.cast("int64").fill_null(-1)])
        return np.asarray(column.cast(pa.float64()))
    except pa.ArrowException:
        if pa.types.is_integer(column.type):  # some are too large to be sure of their digits
            return _numbers(column.cast("string").dictionary_encode(), ".")
        return np.where(column.is_null(), np.nan, TEXT)
