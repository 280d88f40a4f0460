"""Numbers as people write them, with a decimal point or a decimal comma, and what is no number."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._request import option
from ibfast.datasets._table import EMPTY, MISSING, NUMBER, TEXT, TRUTH, Kinds

TRUTHS = ("false", "true")
GAPS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "?")
_MINUS = "\u2212"
_SPACES = " \u00a0\u202f\u2009'\u2019"  # between groups of digits


def _grouping(mark: str) -> str:
    return f"[{',' if mark == '.' else '.'}{_SPACES}]"


def _pattern(mark: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({_grouping(mark)}[0-9]{{3}})+)"
    fraction = r"\.[0-9]*" if mark == "." else ",[0-9]+"
    return f"^[-+{_MINUS}]?({whole}({fraction})?|[{mark}][0-9]+)([eE][-+{_MINUS}]?[0-9]+)?$"


_EITHER = re.compile(f"{_pattern('.')}|{_pattern(',')}")


def is_number(cell: str) -> bool:
    return _EITHER.match(cell) is not None


def _read(words: Any, mark: str) -> Floats:
    """NaN for what is not a number."""
    text = pc.if_else(pc.match_substring_regex(words, _pattern(mark)), words, None)
    if mark == ".":
        try:
            return np.array(text.cast(pa.float64()))
        except pa.ArrowInvalid:  # some need tidying first, which takes far longer
            pass
    text = pc.replace_substring_regex(text, f"{_grouping(mark)}|^[+]", "")
    text = pc.replace_substring(pc.replace_substring(text, _MINUS, "-"), ",", ".")
    return np.array(text.cast(pa.float64()))


class Block:
    """The cells of some rows, as an Arrow array of text. Each distinct word is read once."""

    def __init__(self, cells: Any, rows: Sequence[int], first_column: int = 0) -> None:
        coded = pc.utf8_trim_whitespace(cells).dictionary_encode()
        self.words, self.codes = coded.dictionary, np.asarray(coded.indices)
        self.rows, self._first_column = rows, first_column

    def has(self, mark: str) -> NDArray[np.bool_]:
        return np.asarray(pc.match_substring(self.words, mark))

    def first(self, chosen: NDArray[np.bool_]) -> "_Cell":
        at = int(chosen[self.codes].argmax())
        row, column = divmod(at, len(self.codes) // len(self.rows))
        return _Cell(
            self.rows[row], self._first_column + column, self.words[self.codes[at]].as_py()
        )


@dataclasses.dataclass(frozen=True)
class _Cell:
    row: int
    column: int
    word: str

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column + 1} holds {self.word!r}"


_CHOOSE = f"give {option('decimal')} as '.' or ','"


def parse(
    blocks: Callable[[], Iterable[Block]], mark: str | None, usual: str | None
) -> Iterator[tuple[Sequence[int], Floats, Kinds]]:
    """Each block's rows, values and kinds of cell.

    One decimal mark holds for the whole file. If none is given, the first cell that can be read
    in only one way settles it. Failing that it is the `usual` one, if there is any.
    """
    proof = None
    for block in blocks():
        if mark is None and (block.has(".") | block.has(",")).any():
            mark, proof = _settle(blocks(), usual)
        values = _read(block.words, mark or ".")
        if proof and (contrary := _only(block, values, "," if mark == "." else ".", usual)).any():
            other = block.first(contrary)
            choice = "" if other.column == proof.column else f" or, if it is no number, {_CHOOSE}"
            raise ValueError(f"it mixes decimal marks: {proof} and {other}; correct one{choice}")
        kinds = np.full(len(values), NUMBER, np.uint8)
        odd = np.flatnonzero(~np.isfinite(values))
        words = pc.utf8_lower(block.words.take(odd))
        found = [np.asarray(pc.is_in(words, pa.array(group))) for group in (TRUTHS, GAPS, [""])]
        kinds[odd] = np.select(found, [TRUTH, MISSING, EMPTY], TEXT)
        values[odd] = np.where(found[0], np.asarray(pc.equal(words, "true")), np.nan)
        yield block.rows, values[block.codes], kinds[block.codes]


def _only(block: Block, others: Floats, mark: str, usual: str | None) -> NDArray[np.bool_]:
    """The words that are numbers with this mark, but not among the `others`."""
    only = np.isnan(others)
    if only.any() and mark == "," and usual == "." and not block.has(",").any():
        return np.zeros_like(only)  # 1.234.567 is then more likely a name
    only[only] = ~np.isnan(_read(block.words.filter(only), mark))
    return only


def _settle(blocks: Iterable[Block], usual: str | None) -> tuple[str, _Cell | None]:
    doubt = None
    for block in blocks:
        point, comma = _read(block.words, "."), _read(block.words, ",")
        for mark, others in ((".", comma), (",", point)):
            if (only := _only(block, others, mark, usual)).any():
                return mark, block.first(only)
        doubtful = ~np.isnan(point) & (point != comma) & (block.has(",") | (usual is None))
        doubt = doubt or (block.first(doubtful) if doubtful.any() else None)
    if doubt:
        raise ValueError(f"{doubt}, which may have decimals or thousands; {_CHOOSE}")
    return ".", None
