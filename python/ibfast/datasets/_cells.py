"""What a table's cell can spell: a number, true or false, a missing value, or other text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._labels import EXACT
from ibfast.datasets._request import option

Block = tuple[Sequence[int], Any]  # some rows' numbers, and their cells in one Arrow array of text
TRUTHS = ("false", "true")
GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
TEXT = np.inf  # the value of any other word, as NaN is of a gap
CHOOSE_MARK = f"give {option('decimal')} as '.' or ','"
MIXED = f" like the others. If the file mixes decimal marks, correct it, or {CHOOSE_MARK}"
PADDED = "^'?[-+]?0[0-9]"  # a number with leading zeros, as codes have
_MINUS = "\u2212"
_GROUPING = " \u00a0\u202f\u2009'\u2019"  # between thousands, besides the other decimal mark
_WORDS = pa.array([*TRUTHS, *GAPS])
_MEANINGS = np.array([0, 1, *[np.nan] * len(GAPS), TEXT])  # the last is for any other word


def _pattern(mark: str, other: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{other}{_GROUPING}][0-9]{{3}})+)"
    fraction = r"\.[0-9]*" if mark == "." else ",[0-9]+"
    return f"^'?[-+{_MINUS}]?({whole}({fraction})?|[{mark}][0-9]+)([eE][-+{_MINUS}]?[0-9]+)?'?$"


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # by decimal mark
_EITHER = re.compile("|".join(_NUMBER.values()))


def is_number(cell: str) -> bool:
    return _EITHER.match(cell) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in GAPS


def is_error(cell: str) -> bool:
    """Whether it is a spreadsheet's error, such as #REF! or #N/A, in any language."""
    return re.fullmatch(r"#([^\sa-z]+[!?]|N/?[AVD])|Err:\d{3}", cell) is not None


def loses_digits(word: str, mark: str = ".") -> bool:
    """Whether it is a whole number that float64 would round."""
    whole, _, fraction = word.partition(mark)
    digits = re.sub(f"[-+{_MINUS}.,{_GROUPING}]", "", whole)
    value = float(digits) if digits.isdecimal() and not fraction.strip("0'") else None
    return value is not None and Decimal(digits) not in (Decimal(value), Decimal(repr(value)))


def convert(
    blocks: Callable[[], Iterable[Block]], mark: str | None, usual: str | None
) -> Iterator[tuple[Block, Floats]]:
    """Each block with its values. Unless given, the decimal mark is sought once it matters."""
    for rows, cells in blocks():
        coded = cells.dictionary_encode()  # so that each distinct word is read once
        if mark is None:
            marked = coded.dictionary.filter(_matches(coded.dictionary, "[.,]"))
            mark = _find_mark(blocks(), usual) if _matches(marked, _EITHER.pattern).any() else None
        yield (rows, cells), _values(coded.dictionary, mark or ".")[coded.indices]


def _values(words: Any, mark: str) -> Floats:
    is_number = _matches(words, _NUMBER[mark])
    numbers, values = words.filter(is_number), np.zeros(len(words))
    if mark == ",":
        numbers = pc.replace_substring(pc.replace_substring(numbers, ".", ""), ",", ".")
    try:
        values[is_number] = numbers.cast(pa.float64())
    except pa.ArrowInvalid:  # some need tidying first, which takes far longer
        numbers = pc.replace_substring_regex(numbers, f"[,{_GROUPING}]|^'?[+]", "")
        values[is_number] = pc.replace_substring(numbers, _MINUS, "-").cast(pa.float64())
    for at in np.flatnonzero(np.abs(values) >= EXACT):  # a whole number may not lose a digit
        if loses_digits(words[at].as_py(), mark):
            values[at] = TEXT
    others = pc.utf8_trim(pc.utf8_lower(words.filter(~is_number)), "'")
    values[~is_number] = _MEANINGS[pc.index_in(others, _WORDS).fill_null(-1)]
    return values


def _matches(words: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(words, pattern))


def _find_mark(blocks: Iterable[Block], usual: str | None) -> str:
    """The first number that can be read in only one way settles it for the whole file."""
    doubt, dotted = None, False
    for rows, cells in blocks:
        point, comma = _matches(cells, _NUMBER["."]), _matches(cells, _NUMBER[","])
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
