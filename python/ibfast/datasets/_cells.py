"""What a table's cell can spell: a number, true or false, a missing value, or other text."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._request import option

TRUTHS = ("false", "true")
GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
TEXT = np.inf  # the value of any other word, as NaN is of a gap
MINUS = "\u2212"
GROUPING = " \u00a0\u202f\u2009'\u2019"  # between thousands, besides the other decimal mark
CHOOSE_MARK = f"give {option('decimal')} as '.' or ','"


def _pattern(mark: str, other: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{other}{GROUPING}][0-9]{{3}})+)"
    fraction = r"\.[0-9]*" if mark == "." else ",[0-9]+"
    return f"^[-+{MINUS}]?({whole}({fraction})?|[{mark}][0-9]+)([eE][-+{MINUS}]?[0-9]+)?$"


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # by decimal mark
_EITHER = re.compile("|".join(NUMBER.values()))


def is_number(cell: str) -> bool:
    return _EITHER.match(cell) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in GAPS


def number_labels(values: NDArray[Any]) -> NDArray[Any]:
    """Integers if all are whole, since most formats cannot tell 1 from 1.0."""
    whole = (values == np.round(values)).all() and np.abs(values).max(initial=0) < 2.0**53
    return values.astype(np.int64 if whole else np.float64)
