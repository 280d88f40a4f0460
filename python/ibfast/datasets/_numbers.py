"""Numbers as people write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._request import option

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
    text = pc.if_else(pc.match_substring_regex(words, _pattern(mark)), words, None)
    text = pc.replace_substring_regex(text, f"{_grouping(mark)}|^[+]", "")
    text = pc.replace_substring(pc.replace_substring(text, _MINUS, "-"), ",", ".")
    return np.array(pc.cast(text, pa.float64()))


def parse(
    words: Any, mark: str | None, usual: str | None, place: Callable[[NDArray[np.bool_]], str]
) -> Floats:
    """Read an Arrow array of text, with NaN for what is not a number.

    One decimal mark holds for the whole file. Where no cell settles it and the readings differ,
    it is the `usual` one, if there is any. `place` describes the first cell of some words.
    """
    if mark is not None:
        return _read(words, mark)
    commas = pc.any(pc.match_substring(words, ",")).as_py()
    if usual == "." and not commas:
        return _read(words, ".")
    point, comma = _read(words, "."), _read(words, ",")
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    advice = f"give {option('decimal')} as '.' or ','"
    if only_point.any() and only_comma.any():
        raise ValueError(
            f"it mixes decimal marks: {place(only_point)} and {place(only_comma)}; "
            f"correct one, or {advice}"
        )
    if only_point.any() or only_comma.any():
        return point if only_point.any() else comma
    doubtful = ~np.isnan(point) & (point != comma)
    if usual == ".":
        doubtful &= np.array(pc.match_substring(words, ","))
    if doubtful.any():
        raise ValueError(f"{place(doubtful)}, which may have decimals or thousands; {advice}")
    return point
