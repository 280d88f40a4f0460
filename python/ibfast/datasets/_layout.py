"""Finds a text table's delimiter, its header and its first row of data, from its first lines."""

import collections
import csv
import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from ibfast.datasets._numbers import is_number
from ibfast.datasets._request import Request, plain

Row = tuple[int, list[str]]  # its line, counted from 1, and its cells
_HEAD = 200  # rows that are examined
_CHOICE = "say which with header=True or False (--header or --no-header)"


@dataclasses.dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str] | None
    first_line: int  # of the data
    width: int


def rows_of(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Rows that are not empty, without the empty cells that end them."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {line} may have a stray quote ({error})") from None


def find_layout(lines: list[str], request: Request) -> Layout:
    delimiter = max("\t;|, ", key=lambda candidate: _merit(lines, candidate))
    head = [row for row in _head(lines, delimiter) if not row[1][0].lower().startswith("sep=")]
    if not head:
        raise ValueError("it is empty")
    body = [cells for _, cells in head if any(map(is_number, cells))] or [head[-1][1]]
    width = collections.Counter(map(len, reversed(body))).most_common(1)[0][0]
    # Without numbers, it can only be a file of labels.
    wordy = 0 if len(head[0][1]) == width else len(head) - 1
    first = next((i for i, (_, cells) in enumerate(head) if _is_data(cells, width)), wordy)
    at = _header(head, first, width, request)
    if at is None:
        # Titles are passed over, but not a row that may be data with gaps.
        starts = (
            i for i, (_, cells) in enumerate(head[:first]) if is_number(cells[0]) and len(cells) > 1
        )
        return Layout(delimiter, None, head[next(starts, first)][0], width)
    names = head[at][1]
    if names[0].startswith("# ") or (names[0] == "#" and len(names) > width):  # as NumPy writes
        names = [names[0][2:], *names[1:]] if names[0] != "#" else names[1:]
    if at + 1 == len(head):
        raise ValueError("it has a header and no data")
    starts_of_rows = [cells[0] for _, cells in head[at + 1 :]]
    if len(names) == width - 1 and len(set(starts_of_rows)) == len(starts_of_rows):  # as R writes
        names = ["", *names]
    return Layout(delimiter, names, head[at + 1][0], len(names))


def _head(lines: list[str], delimiter: str) -> list[Row]:
    """Enough rows to judge by: fewer, if they are long."""
    count = min(_HEAD, max(20, 500_000 // (max(map(len, lines[:_HEAD]), default=0) + 1)))
    rows = itertools.islice(rows_of(lines, delimiter), count)
    return [(line, [cell.strip() for cell in cells]) for line, cells in rows]


def _merit(lines: list[str], delimiter: str) -> tuple[int, bool]:
    """The digits that fall into numeric cells, and then whether all rows are split."""
    try:
        rows = [cells for _, cells in _head(lines, delimiter)]
    except ValueError:
        return -1, False
    split = [cells for cells in rows if len(cells) > 1]
    if 2 * len(split) < len(rows):
        return 0, False
    digits = sum(
        sum(map(str.isdigit, cell)) for cells in split for cell in cells if is_number(cell)
    )
    return digits, len(split) == len(rows) and delimiter != " "


def _is_data(cells: list[str], width: int) -> bool:
    numbers = sum(map(is_number, cells))
    wide = len(cells) == width or 2 * numbers > width
    return wide and 3 * numbers >= width - 1 and numbers > 0 and not cells[0].startswith("# ")


def _header(head: list[Row], first: int, width: int, request: Request) -> int | None:
    """`first` is the first row with numbers enough to be data. Names can be numbers, too."""
    if request.header is False:
        return None

    def is_unique(at: int, column: int) -> bool:
        return all(
            cells[column : column + 1] != [head[at][1][column]] for _, cells in head[at + 1 :]
        )

    def names_labels(at: int) -> bool:
        cells = [plain(cell.removeprefix("#")) for cell in head[at][1]]
        named = [
            i for i, cell in enumerate(cells) if cell in request.label_names and not is_number(cell)
        ]
        # Labels may themselves be y and n.
        return any(at < first or is_unique(at, column) for column in named)

    named = [at for at in range(first + 1) if names_labels(at)]
    full = [
        at
        for at in range(first)
        if len(head[at][1]) >= width and (width == 1 or sum(map(bool, head[at][1])) > 1)
    ]
    wide = [at for at in named if len(head[at][1]) >= width - 1]
    if (
        found := wide[-1:]
        or full
        or [at for at in named if len(head[at][1]) > 1 and at == first - 1]
    ):
        return found[0]
    line, cells = head[first]
    numbers = [cell for cell in cells if is_number(cell)]
    counting = any(numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1))
    if request.header or (counting and not cells[0] and len(numbers) > 1):
        return first
    texts = [i for i, cell in enumerate(cells) if cell and not is_number(cell)]
    # A text that never recurs, in a column whose other texts do, may be that column's name.
    lone = width > 1 and len(texts) == 1 and len(head) > first + 4 and is_unique(first, texts[0])
    if lone:
        others = [row[texts[0]] for _, row in head[first + 1 :] if len(row) > texts[0]]
        lone = 2 * len(set(others)) <= len(others)
    if (counting and len(numbers) > 2) or lone:
        raise ValueError(f"row {line} may be a header or an example; {_CHOICE}")
    return None
