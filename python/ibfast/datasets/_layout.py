"""Finds a table's delimiter, its header and its first row of data, from its first rows."""

import collections
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from ibfast.datasets._cells import GAPS, TRUTHS, is_error, is_number, is_word
from ibfast.datasets._request import NO_DATA, Request, clean, plain

Row = tuple[int, list[str]]  # its line, counted from 1, and its cells
Rows = Callable[[], Iterator[Row]]  # each call gives the rows again
_HEAD = {0: 200, 200_000: 20, 4_000_000: 3}  # rows that show the layout, by their characters
_TITLES = 6  # first rows, among which the header of a column of words is sought
_NEAR_NUMBER = re.compile(  # what people write in place of a number
    r"(?i)[<>≤≥~$€£] ?[\d.,]+|-?[\d.,]+ ?[%€]|[-+]?inf(inity)?"
    r"|n[./]? ?d\.?|n\. ?a\.?|missing|unknown|refused|bdl|<?lo[dq]"
)
_CHOICE = "say which with header=True or False (--header or --no-header)"


def body(rows: Iterable[Row], first_line: int, width: int) -> Iterator[Row]:
    """Each row of data at full width."""
    for line, cells in _without_blanks(rows, width == 1):
        if line < first_line or _is_comment(cells, width):
            continue
        if len(cells) > width:
            raise ValueError(
                f"row {line} has {len(cells)} cells; expected {width}, with a name for each "
                "column, and quotes around any cell that holds the delimiter"
            )
        yield line, cells + [""] * (width - len(cells))


def _is_comment(cells: list[str], width: int) -> bool:
    """A row that may be an example is none."""
    if not cells[0].startswith("#") or is_error(cells[0].strip()):
        return False
    numbers, spaced = sum(is_number(cell.strip()) for cell in cells), not cells[0][1:2].strip()
    return numbers < width // 2 if spaced else not numbers and len(cells) < width


def _without_blanks(rows: Iterable[Row], narrow: bool = False) -> Iterator[Row]:
    """Without empty rows, or empty cells that end one. In a `narrow` table, "" is a gap."""
    for line, cells in rows:
        end = len(cells)
        while end and not cells[end - 1].strip():
            end -= 1
        if end or (narrow and cells == [""]):
            yield line, cells[: end or 1]


def _head(rows: Iterable[Row]) -> list[Row]:
    head, size = [], 0
    for line, cells in _without_blanks(rows):
        head.append((line, [cell.strip() for cell in cells]))
        size += len(" ".join(cells))
        if any(size >= least and len(head) >= count for least, count in _HEAD.items()):
            break
    return head


def find_delimiter(rows_with: Callable[[str], Iterable[Row]], labels: bool) -> str:
    """`labels` says that the file holds no features."""

    def merit(delimiter: str) -> tuple[int, bool]:
        """The digits in numeric cells, and then whether the rows below any title are split."""
        try:
            rows = [cells for _, cells in _head(rows_with(delimiter))]
        except ValueError:
            return -1, False
        split = [cells for cells in rows if len(cells) > 1]
        if 2 * len(split) < len(rows):  # one column, unless each row ends with the delimiter
            return 0, all(cells[1:] for _, cells in itertools.islice(rows_with(delimiter), 3))
        # Labels such as "Stage 2" repeat, or begin alike. Rows of a name and a label do neither.
        alike = len(set(map(tuple, split))) < len(split) or len({row[0] for row in split}) == 1
        if labels and delimiter == " " and alike and any(map(is_word, split[-1])):
            return 0, False
        numbers = "".join(cell for cells in split for cell in filter(is_number, cells))
        digits = sum(map(numbers.count, "0123456789"))
        below = rows[len(rows) // 3 :]
        # A space may lie within a label, but not after the name of a file.
        parts = delimiter != " " or all(re.search(r"\.[A-Za-z]{3,4}$", row[0]) for row in below)
        return digits, parts and all(cells[1:] for cells in below)

    return max([*"\t;|, ", "::"], key=merit)


def find_layout(rows: Rows, request: Request) -> tuple[list[str] | None, int, int]:
    """The columns' names, the first line of data, and its width."""
    head = [row for row in _head(rows()) if not row[1][0].lower().startswith("sep=")]
    if not head:
        raise ValueError("it is empty")
    data = [cells for _, cells in head if any(map(_is_value, cells))] or [head[-1][1]]
    width = collections.Counter(map(len, reversed(data))).most_common(1)[0][0]
    # Without numbers, it can only be a file of labels.
    firsts = [plain(cells[0]) for _, cells in head]
    once = {name for name in request.label_names if firsts.count(name) == 1}
    once -= {"y", "target"}  # which may be classes
    wordy = next((at for at, name in enumerate(firsts[:_TITLES]) if name in once), 0)
    wordy = wordy if len(head[wordy][1]) == width else len(head) - 1
    first = next((i for i, (_, cells) in enumerate(head) if _is_data(cells, width)), wordy)
    at = _header(head, first, width, request)
    if at is None:
        # Titles are passed over, but not a row that may be data with gaps.
        starts = (
            line
            for line, cells in head[:first]
            if is_error(cells[0])
            or (is_word(cells[0]) and _recurs(cells[0], 0, head[first:]))
            or (cells[1:] and (is_number(cells[0]) or len(cells) == width))
        )
        return None, next(starts, head[first][0]), width
    names = head[at][1]
    if names[0].startswith("# ") or (names[0] == "#" and len(names) > width):  # as NumPy writes
        names = [names[0][2:], *names[1:]] if names[0] != "#" else names[1:]
    if at + 1 == len(head):
        raise ValueError(NO_DATA)
    units = at < first and all(_is_units(cells, head[first:]) for _, cells in head[at + 1 : first])
    below = head[first if units else at + 1 :]
    # R's header has no cell, not even an empty one, above the rows' names.
    keys = {cells[0] for _, cells in below}
    measured = 2 * sum(bool(re.fullmatch(r"-?\d*[.,]\d+", key)) for key in keys) > len(keys)
    if len(names) == width - 1 and len(keys) == len(below) and not measured:
        whole = next(cells for line, cells in rows() if line == head[at][0])
        names = ["", *names] if whole[-1].strip() else names
    return list(map(clean, names)), below[0][0] if units else head[at][0] + 1, len(names)


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in TRUTHS or is_error(cell)


def _is_heading(cells: list[str], below: list[Row]) -> bool:
    """Whether it has a word that its column does not repeat, as an example with gaps has not."""
    return any(is_word(cell) and not _recurs(cell, at, below) for at, cell in enumerate(cells))


def _is_units(cells: list[str], below: list[Row]) -> bool:
    """Whether it has words above numbers, and neither a value nor a label."""
    if any(_is_value(cell) or (cell and _recurs(cell, at, below)) for at, cell in enumerate(cells)):
        return False
    if any(map(_NEAR_NUMBER.fullmatch, cells)):
        return False
    pairs = zip(cells, below[0][1], strict=False)
    dash = "-" if set(cells) - {"-", ""} else None  # beside a word, it may be a missing value
    return any(is_word(cell) and cell != dash and is_number(under) for cell, under in pairs)


def _recurs(cell: str, column: int, below: list[Row]) -> bool:
    return any(cells[column : column + 1] == [cell] for _, cells in below)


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

    def names_labels(at: int) -> bool:
        cells = [plain(cell.removeprefix("#")) for cell in head[at][1]]
        named = [
            i for i, cell in enumerate(cells) if cell in request.label_names and not is_number(cell)
        ]
        # Labels may themselves be y and n.
        return any(at < first or not _recurs(head[at][1][i], i, head[at + 1 :]) for i in named)

    named = [at for at in range(first + 1) if names_labels(at)]
    full = [
        at
        for at, (_, cells) in enumerate(head[:first])
        if len(cells) >= width and (width <= 2 or sum(map(bool, cells)) > 1)
        if request.header or _is_heading(cells, head[first:])
    ]
    # The widest row that names the labels. Of two, the second has units, such as y for years.
    wide = [at for at in named if len(head[at][1]) >= width - 1]
    wide.sort(key=lambda at: -len(head[at][1]))
    adjacent = [at for at in named if len(head[at][1]) > 1 and at == first - 1]
    if found := wide or full or adjacent:
        return found[0]
    line, cells = head[first]
    numbers = [cell for cell in cells if is_number(cell)]
    counting = any(numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1))
    # pandas numbers columns that have no names, beside an empty cell above its index.
    if request.header or (counting and not cells[0] and len(numbers) > (0 if request.alone else 1)):
        return first
    texts = [i for i, cell in enumerate(cells) if not (_is_value(cell) or cell.lower() in GAPS)]
    # A text that never recurs, in a column whose other texts do, may be that column's name.
    lone = width > 1 and len(texts) == 1 and len(head) > first + 4
    if lone:
        others = [row[texts[0]] for _, row in head[first + 1 :] if len(row) > texts[0]]
        lone = cells[texts[0]] not in others and 2 * len(set(others)) <= len(others)
    if (counting and len(numbers) > 2) or lone:
        raise ValueError(f"row {line} may be a header or an example; {_CHOICE}")
    return None
