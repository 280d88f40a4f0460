"""Turns rows of text into a table, a block at a time, so that little but numbers stays in memory.

The csv module splits the rows, which comments, aligned columns and trailing delimiters make uneven.
Arrow's reader refuses such rows. pandas' skips comments only by cutting every row at its first #.
"""

import array
import csv
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibfast.datasets._cells import is_number, is_word
from ibfast.datasets._layout import (
    Layout,
    Row,
    find_delimiter,
    find_layout,
    head_of,
    without_blanks,
)
from ibfast.datasets._numbers import Block, convert
from ibfast.datasets._request import Request
from ibfast.datasets._source import Source
from ibfast.datasets._table import BLOCK, Table


def read_delimited(source: Source, request: Request) -> Table:
    delimiter = find_delimiter(lambda candidate: _split(source.lines(), candidate))
    usual = None if delimiter == ";" else "."
    return read_rows(lambda: _split(source.lines(), delimiter), request, usual)


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {line} may have a stray quote ({error})") from None


def read_rows(
    rows: Callable[[], Iterator[Row]], request: Request, usual: str | None, spelt: bool = False
) -> Table:
    """From rows as people lay them out, which each call of `rows` gives again.

    `usual` is the decimal mark where no cell shows it. `spelt` says that 1.1 is not 1.10.
    """
    head = head_of(rows())
    layout = find_layout(head, request)
    width = layout.width

    def blocks() -> Iterator[Block]:
        return _blocks(_body(rows(), layout), width)

    # These grow in place, where joining the blocks would take their memory twice.
    lines, values = array.array("I"), bytearray()
    used = np.array([bool(name) for name in layout.names or [""] * width])
    for (block_lines, cells), block_values in convert(blocks, request.decimal, usual):
        lines.extend(block_lines)
        values += block_values.data
        used |= np.asarray(pc.not_equal(cells, "")).reshape(-1, width).any(axis=0)
    pa.default_memory_pool().release_unused()
    if not lines:
        raise ValueError("it has a header and no data")

    # A spreadsheet's blank columns have neither a name nor a value.
    kept, numbers = np.flatnonzero(used).tolist(), np.frombuffer(values).reshape(-1, width)

    def texts(column: int) -> Iterator[str]:
        return (cells[kept[column]].strip() for _, cells in _body(rows(), layout))

    names = layout.names and [layout.names[at] for at in kept]
    first = [cells for _, cells in itertools.islice(_body(iter(head), layout), 5)]
    worded = {i for i, at in enumerate(kept) if spelt or any(is_word(row[at]) for row in first)}
    return Table(names, numbers if used.all() else numbers[:, kept], texts, lines, worded)


def _body(rows: Iterator[Row], layout: Layout) -> Iterator[Row]:
    """Each row of data at full width."""
    for line, cells in without_blanks(rows):
        if line < layout.first_line or _is_comment(cells, layout.width):
            continue
        if len(cells) > layout.width:
            raise ValueError(
                f"row {line} has {len(cells)} cells; expected {layout.width}, "
                "with quotes around any cell that holds the delimiter"
            )
        cells += [""] * (layout.width - len(cells))
        yield line, cells


def _is_comment(cells: list[str], width: int) -> bool:
    """A row that may be an example is none: a spreadsheet's errors, such as #N/A, begin alike."""
    if not cells[0].startswith("#"):
        return False
    numbers, spaced = sum(is_number(cell.strip()) for cell in cells), not cells[0][1:2].strip()
    return numbers < width // 2 if spaced else not numbers and len(cells) < width


def _blocks(rows: Iterator[Row], width: int) -> Iterator[Block]:
    while block := list(itertools.islice(rows, 1 + BLOCK // width)):
        lines, cells = zip(*block, strict=True)
        yield lines, pc.utf8_trim_whitespace(pa.array(cells, pa.list_(pa.large_string())).values)
