"""Delimited text, as spreadsheets and scripts write it."""

import io
import itertools
from collections.abc import Iterator

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ibfast.datasets._layout import Layout, find_layout, rows_of
from ibfast.datasets._numbers import is_number, parse
from ibfast.datasets._request import Request, option
from ibfast.datasets._table import Table

# A table has too few letters to tell one code page from another, so the others must be named.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]


def read_text(data: bytes, request: Request) -> Table:
    encodings = [request.encoding] if request.encoding else _ENCODINGS
    match = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=1).best()
    if match is None or "\0" in (text := str(match)):
        raise ValueError(
            "it is not .npz, .npy, Parquet, IDX or text, and pickles are never loaded; "
            f"if it is text, name its code page with {option('encoding')}"
        )
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()
    layout, rows = find_layout(lines, request), list[int]()
    cells = _cells(lines, layout, rows)
    chunks = iter(lambda: list(itertools.islice(cells, 1024)), [])
    flat = [
        pa.array(list(itertools.chain.from_iterable(chunk)), pa.large_string()) for chunk in chunks
    ]
    coded = pc.utf8_trim_whitespace(pa.concat_arrays(flat)).dictionary_encode()
    words, codes = coded.dictionary, np.asarray(coded.indices).reshape(len(rows), layout.width)

    # A spreadsheet's blank columns have neither a name nor a value.
    used = (codes != words.index("").as_py()).any(axis=0)
    used |= [bool(name) for name in layout.names or [""] * layout.width]
    codes, names = codes[:, used], layout.names and list(itertools.compress(layout.names, used))

    def place(chosen: NDArray[np.bool_]) -> str:
        row, column = divmod(int(chosen[codes].argmax()), codes.shape[1])
        return f"row {rows[row]}, column {column + 1} holds {words[codes[row, column]].as_py()!r}"

    def texts(column: int) -> NDArray[np.str_]:
        return np.array(words.take(codes[:, column]).to_pylist(), np.dtypes.StringDType())

    usual = None if layout.delimiter == ";" else "."
    return Table(names, parse(words, request.decimal, usual, place)[codes], texts, np.array(rows))


def _cells(lines: list[str], layout: Layout, rows: list[int]) -> Iterator[list[str]]:
    """Each row of data at full width. Its line is added to `rows`."""
    for line, cells in rows_of(lines, layout.delimiter):
        if line < layout.first_line or _is_comment(cells, layout.width):
            continue
        if len(cells) > layout.width:
            raise ValueError(
                f"row {line} has {len(cells)} cells; expected {layout.width}, "
                "with quotes around any cell that holds the delimiter"
            )
        rows.append(line)
        yield cells + [""] * (layout.width - len(cells))


def _is_comment(cells: list[str], width: int) -> bool:
    """A row that may be an example is none: a spreadsheet's errors, such as #N/A, begin alike."""
    if not cells[0].startswith("#"):
        return False
    numbers, spaced = sum(is_number(cell.strip()) for cell in cells), not cells[0][1:2].strip()
    return numbers < width // 2 if spaced else not numbers and len(cells) < width
