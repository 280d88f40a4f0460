"""Turns rows of text into a table, a block at a time, so that only the numbers stay in memory."""

import array
import csv
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from ibfast.datasets._layout import Layout, Row, find_delimiter, find_layout
from ibfast.datasets._numbers import Block, is_number, parse
from ibfast.datasets._request import Request
from ibfast.datasets._source import Source
from ibfast.datasets._table import BLOCK, EMPTY, Table

Rows = Callable[[], Iterator[Row]]  # each call starts again
_HEAD = 200  # rows that show the layout
_HEAD_SIZE = 500_000  # characters, beyond which 20 rows must do


def read_delimited(source: Source, request: Request) -> Table:
    longest = max(map(len, itertools.islice(source.lines(), _HEAD)), default=0)
    count = min(_HEAD, max(20, _HEAD_SIZE // (longest + 1)))

    def rows(delimiter: str) -> Iterator[Row]:
        return trimmed(_split(source.lines(), delimiter))

    delimiter = find_delimiter(lambda candidate: _head(rows(candidate), count))
    usual = None if delimiter == ";" else "."
    return read_grid(functools.partial(rows, delimiter), request, usual, count)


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


def trimmed(rows: Iterable[Row]) -> Iterator[Row]:
    """Rows that are not empty, without the empty cells that end them."""
    for line, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def _head(rows: Iterator[Row], count: int) -> list[Row]:
    return [(at, [cell.strip() for cell in cells]) for at, cells in itertools.islice(rows, count)]


def read_grid(rows: Rows, request: Request, usual: str | None, head: int = _HEAD) -> Table:
    """From rows as people lay them out, with titles, comments and blank columns."""
    layout = find_layout(_head(rows(), head), request)
    table = tabulate(lambda: _body(rows(), layout), layout.names, request.decimal, usual)
    used = (table.kinds != EMPTY).any(axis=0)
    used |= [bool(name) for name in layout.names or [""] * layout.width]
    if used.all():
        return table
    kept = np.flatnonzero(used)
    names, texts = layout.names and [layout.names[at] for at in kept], table.texts
    numbers, kinds = table.numbers[:, kept], table.kinds[:, kept]
    return Table(names, numbers, kinds, lambda column: texts(kept[column]), table.rows)


def _body(rows: Iterator[Row], layout: Layout) -> Iterator[Row]:
    """Each row of data at full width."""
    for line, cells in rows:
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


def tabulate(rows: Rows, names: list[str] | None, mark: str | None, usual: str | None) -> Table:
    """From rows of data that have one width. A column's text is read again when it is wanted."""
    # These grow in place, where joining the blocks would take their memory twice.
    lines, numbers, kinds = array.array("q"), bytearray(), bytearray()
    for block_lines, block_numbers, block_kinds in parse(lambda: _blocks(rows()), mark, usual):
        lines.extend(block_lines)
        numbers += block_numbers.data
        kinds += block_kinds.data
    if not lines:
        raise ValueError("it has a header and no data")
    return Table(
        names,
        np.frombuffer(numbers).reshape(len(lines), -1),
        np.frombuffer(kinds, np.uint8).reshape(len(lines), -1),
        lambda column: [sys.intern(cells[column].strip()) for _, cells in rows()],
        lines,
    )


def _blocks(rows: Iterator[Row]) -> Iterator[Block]:
    for line, first in rows:
        lines, cells = [line], list(first)
        for line, more in itertools.islice(rows, BLOCK // len(first)):
            lines.append(line)
            cells += more
        yield Block(pa.array(cells, pa.large_string()), lines)
