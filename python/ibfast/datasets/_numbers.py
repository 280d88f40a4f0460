"""Numbers as people write them, with a decimal point or a decimal comma. Arrow converts them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._cells import CHOOSE_MARK, GAPS, GROUPING, MINUS, NUMBER, TEXT, TRUTHS

Block = tuple[Sequence[int], Any]  # some rows' numbers, and their cells in one Arrow array of text
_WORDS = pa.array([*TRUTHS, *GAPS])
_MEANINGS = np.array([0, 1, *[np.nan] * len(GAPS), TEXT])  # the last is for any other word


def convert(
    blocks: Callable[[], Iterable[Block]], mark: str | None, usual: str | None
) -> Iterator[tuple[Block, Floats]]:
    """Each block with its values. Unless given, the decimal mark is sought once it matters."""
    for rows, cells in blocks():
        coded = cells.dictionary_encode()  # so that each distinct word is read once
        if mark is None and _has_marked_number(coded.dictionary):
            mark = _find_mark(blocks(), usual)
        yield (rows, cells), _values(coded.dictionary, mark or ".")[coded.indices]


def _values(words: Any, mark: str) -> Floats:
    is_number = _matches(words, NUMBER[mark])
    numbers, values = words.filter(is_number), np.empty(len(words))
    if mark == ",":
        numbers = pc.replace_substring(pc.replace_substring(numbers, ".", ""), ",", ".")
    try:
        values[is_number] = numbers.cast(pa.float64())
    except pa.ArrowInvalid:  # some need tidying first, which takes far longer
        numbers = pc.replace_substring_regex(numbers, f"[,{GROUPING}]|^[+]", "")
        values[is_number] = pc.replace_substring(numbers, MINUS, "-").cast(pa.float64())
    others = pc.utf8_lower(words.filter(~is_number))
    values[~is_number] = _MEANINGS[pc.index_in(others, _WORDS).fill_null(-1)]
    return values


def _matches(words: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(words, pattern))


def _has_marked_number(words: Any) -> bool:
    marked = words.filter(_matches(words, "[.,]"))
    return any(_matches(marked, pattern).any() for pattern in NUMBER.values())


def _find_mark(blocks: Iterable[Block], usual: str | None) -> str:
    """The first number that can be read in only one way settles it for the whole file."""
    doubt, dotted = None, False
    for rows, cells in blocks:
        point, comma = _matches(cells, NUMBER["."]), _matches(cells, NUMBER[","])
        unusual = (point | comma) & _matches(cells, "," if usual == "." else "[.,]")
        # Where points are usual, 1.234.567 may be a label, unless a comma elsewhere says not.
        dotted |= bool((comma & ~point).any())
        settles = (point & ~comma) | (comma & ~point & unusual)
        if settles.any():
            return "." if point[settles.argmax()] else ","
        if unusual.any() and not doubt:
            at = int(unusual.argmax())
            row, column = divmod(at, len(cells) // len(rows))
            place = f", column {column + 1}" if len(cells) > len(rows) else ""
            doubt = f"row {rows[row]}{place} holds {cells[at].as_py()!r}"
    if doubt is None or dotted:
        return "." if doubt is None else ","
    raise ValueError(f"{doubt}, which may have decimals or thousands; {CHOOSE_MARK}")
