"""Turns rows of text into a table, a block at a time, so that little but numbers stays in memory.

The csv module splits the rows, which comments, aligned columns and trailing delimiters make uneven.
Arrow's reader refuses such rows. pandas' skips comments only by cutting every row at its first #.
"""

import array
import csv
import functools
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibfast.datasets._cells import PADDED, Block, convert, is_number, is_word
from ibfast.datasets._layout import Row, Rows, body, find_delimiter, find_layout
from ibfast.datasets._limits import require_room
from ibfast.datasets._missing import refuse_gaps
from ibfast.datasets._request import NO_DATA, Request
from ibfast.datasets._source import Source
from ibfast.datasets._table import BLOCK, SAMPLE, Table


def read_delimited(source: Source, request: Request) -> Table:
    delimiter = find_delimiter(functools.partial(_split, source), request.alone)
    usual = None if delimiter == ";" else "."
    rows = functools.partial(_split, source, delimiter, strict=True)
    table = read_rows(rows, source.size, source.height, request, usual)
    last = table.width - 1  # where a row ends early, spaces do not show which cell it lacks
    if delimiter == " " and not request.glance and np.isnan(table.numbers[:, last]).any():
        short = np.array([not text for text in table.texts(last)])
        refuse_gaps(short, request, lambda at: table.refuse(at, last, "a full row. Put NA"))
    return table


def _split(source: Source, delimiter: str, strict: bool = False) -> Iterator[Row]:
    lines = (line if line.strip() else "\n" for line in source.lines())
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif delimiter == "::":  # as in MovieLens
        lines, delimiter = (line.replace("::", "\t") for line in lines), "\t"
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            for cell in cells if strict and reader.line_num > line else ():
                parts = re.split(f"[\n{delimiter}]", cell)
                if 0 < cell.count(delimiter) >= len(cells) - 1 and any(map(is_number, parts)):
                    raise csv.Error("one of its cells holds other rows")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {line} may have a stray quote ({error})") from None


def read_rows(rows: Rows, size: int, height: int, request: Request, usual: str | None) -> Table:
    """From rows as people lay them out. `usual` is the decimal mark where no cell shows it."""
    names, start, width = find_layout(rows, request)
    require_room("its table", 8 * height * width, size)
    most = SAMPLE if request.glance else None
    return table_of(
        lambda: itertools.islice(body(rows(), start, width), most), names, request.decimal, usual
    )


def table_of(rows: Rows, names: list[str] | None, mark: str | None, usual: str | None) -> Table:
    """From rows of data that have one width."""
    # These grow in place, where joining the blocks would take their memory twice.
    lines, values, filled, padded = array.array("I"), bytearray(), np.array(False), set()
    for (block_lines, cells), block_values in convert(lambda: _blocks(rows()), mark, usual):
        lines.extend(block_lines)
        values += block_values.data
        filled = filled | np.reshape(pc.not_equal(cells, ""), (len(block_lines), -1)).any(axis=0)
        codes = np.flatnonzero(pc.match_substring_regex(cells, PADDED))
        padded.update((codes % len(filled)).tolist())
    if not lines:
        raise ValueError(NO_DATA)
    last = cells[-len(filled) :].to_pylist()
    pa.default_memory_pool().release_unused()
    # A spreadsheet's blank columns have neither a name nor a value.
    kept = [at for at, used in enumerate(filled) if used or (names and names[at])]
    numbers = np.frombuffer(values).reshape(len(lines), -1)
    first = [cells for _, cells in itertools.islice(rows(), 5)]
    return Table(
        names and [names[at] for at in kept],
        numbers if len(kept) == len(filled) else numbers[:, kept],
        lambda column: (cells[kept[column]] for _, cells in rows()),
        lines,
        {i for i, at in enumerate(kept) if any(is_word(row[at].strip()) for row in first)},
        padded={i for i, at in enumerate(kept) if at in padded},
        last=[last[at] for at in kept],
    )


def _blocks(rows: Iterator[Row]) -> Iterator[Block]:
    for first in rows:
        lines, cells = zip(first, *itertools.islice(rows, BLOCK // len(first[1])), strict=True)
        yield lines, pc.utf8_trim_whitespace(pa.array(cells, pa.list_(pa.large_string())).values)
