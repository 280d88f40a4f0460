"""Finds a table's delimiter, its header and its first row of data, from its first rows."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator

from ibfast.datasets._cells import GAPS, TRUTHS, is_number
from ibfast.datasets._request import Request, plain

Row = tuple[int, list[str]]  # its line, counted from 1, and its cells
_HEAD = 200  # rows that show the layout
_HEAD_SIZE = 200_000  # characters, beyond which 20 rows must do
_CHOICE = "say which with header=True or False (--header or --no-header)"


@dataclasses.dataclass(frozen=True)
class Layout:
    names: list[str] | None
    first_line: int  # of the data
    width: int


def without_blanks(rows: Iterable[Row]) -> Iterator[Row]:
    """Rows that are not empty, without the empty cells that end them."""
    for line, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def head_of(rows: Iterable[Row]) -> list[Row]:
    head, size = [], 0
    for line, cells in without_blanks(rows):
        head.append((line, [cell.strip() for cell in cells]))
        size += len(" ".join(cells))
        if len(head) >= (_HEAD if size < _HEAD_SIZE else 20):
            break
    return head


def find_delimiter(rows_with: Callable[[str], Iterable[Row]]) -> str:
    def merit(delimiter: str) -> tuple[int, bool]:
        """The digits that fall into numeric cells, and then whether all rows are split."""
        try:
            rows = [cells for _, cells in head_of(rows_with(delimiter))]
        except ValueError:
            return -1, False
        split = [cells for cells in rows if len(cells) > 1]
        if 2 * len(split) < len(rows):
            return 0, False
        numbers = "".join(cell for cells in split for cell in filter(is_number, cells))
        digits = sum(map(numbers.count, "0123456789"))
        return digits, len(split) == len(rows) and delimiter != " "

    return max("\t;|, ", key=merit)


def find_layout(head: list[Row], request: Request) -> Layout:
    head = [row for row in head if not row[1][0].lower().startswith("sep=")]
    if not head:
        raise ValueError("it is empty")
    body = [cells for _, cells in head if any(map(_is_value, cells))] or [head[-1][1]]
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
        return Layout(None, head[next(starts, first)][0], width)
    names = head[at][1]
    if names[0].startswith("# ") or (names[0] == "#" and len(names) > width):  # as NumPy writes
        names = [names[0][2:], *names[1:]] if names[0] != "#" else names[1:]
    if at + 1 == len(head):
        raise ValueError("it has a header and no data")
    starts_of_rows = [cells[0] for _, cells in head[at + 1 :]]
    if len(names) == width - 1 and len(set(starts_of_rows)) == len(starts_of_rows):  # as R writes
        names = ["", *names]
    return Layout(names, head[at + 1][0], len(names))


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in TRUTHS


def _is_data(cells: list[str], width: int) -> bool:
    numbers = sum(map(_is_value, cells))
    if numbers:  # by themselves, NA and the like may be names
        numbers += sum(cell.lower() in GAPS for cell in cells if cell)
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
    adjacent = [at for at in named if len(head[at][1]) > 1 and at == first - 1]
    if found := wide[-1:] or full or adjacent:
        return found[0]
    line, cells = head[first]
    numbers = [cell for cell in cells if is_number(cell)]
    counting = any(numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1))
    if request.header or (counting and not cells[0] and len(numbers) > 1):
        return first
    texts = [i for i, cell in enumerate(cells) if not (_is_value(cell) or cell.lower() in GAPS)]
    # A text that never recurs, in a column whose other texts do, may be that column's name.
    lone = width > 1 and len(texts) == 1 and len(head) > first + 4 and is_unique(first, texts[0])
    if lone:
        others = [row[texts[0]] for _, row in head[first + 1 :] if len(row) > texts[0]]
        lone = 2 * len(set(others)) <= len(others)
    if (counting and len(numbers) > 2) or lone:
        raise ValueError(f"row {line} may be a header or an example; {_CHOICE}")
    return None
