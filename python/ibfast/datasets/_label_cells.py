"""Reads a table's labels as numbers or as words, whichever keeps every class apart."""

import functools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._cells import (
    CHOOSE_MARK,
    GAPS,
    MIXED,
    PADDED,
    TRUTHS,
    is_error,
    is_number,
    is_word,
    loses_digits,
)
from ibfast.datasets._labels import EXACT, coded, integers, is_whole, number_labels
from ibfast.datasets._missing import with_gaps
from ibfast.datasets._request import NoSuchSplit, Request, clean, option
from ibfast.datasets._table import SAMPLE, Table

_KEEP = f". If it is a class, keep it with {option('missing', 'keep')}"
_HEADER = ". Say whether it is a header with header=True or False (--header or --no-header)"
_FEW = 10  # distinct labels, which may be classes even if none repeats


def read_labels(table: Table, column: int, request: Request) -> NDArray[Any]:
    gaps = np.isnan(numbers := table.numbers[:, column])
    spelt = column in table.worded or (np.abs(numbers) >= EXACT).any()
    if spelt or _has_codes(table, column, request):
        y, gaps = _spelt_labels(table, column, request)
    else:
        y = number_labels(np.where(gaps, 0, numbers))
    if gaps.all():
        empty = table.refuse(0, column, "a label")
        raise NoSuchSplit(str(empty)) if request.split == "test" else empty
    if y.dtype.kind == "f" and request.decimal is None:
        _check_lists(table, column)
    text = table.text(int(gaps.argmax()), column) if gaps.any() else ""
    keep = _KEEP if text and (y.dtype.kind == "U" or is_word(text)) and not is_error(text) else ""
    fault = functools.partial(table.refuse, column=column, expected="a label. Fill it in")
    return np.asarray(with_gaps(y, gaps, request, fault, keep))


def _check_lists(table: Table, column: int) -> None:
    """1,3 may list two classes, unless a feature shows that the file has decimal commas."""
    features = np.delete(table.numbers[:SAMPLE], column, axis=1)
    if column in table.worded if table.typed else is_whole(features):
        pairs = [re.fullmatch(r"(\d+),([1-9]\d*)", t) for t in table.sample(column) if "," in t]
        steps = {pair[0]: int(pair[2]) - int(pair[1]) for pair in pairs if pair}
        # A list has no class twice, and is seldom written backwards.
        if len(steps) == len(pairs) and all(steps.values()) and max(steps.values(), default=0) > 0:
            raise ValueError(
                f"the label {min(steps)!r} may be a number or a list of classes; {CHOOSE_MARK}, of "
                "which '.' makes each list a class"
            )


def _has_codes(table: Table, column: int, request: Request) -> bool:
    """Whether numbers would merge two labels. 1 and 1.0 are one number, but 7 and 007 two codes."""
    values = table.numbers[:, column]
    # Sections 1.1 and 1.10 differ too. Measurements, which seldom repeat, do not.
    fractions = not (request.decimal or table.typed or is_whole(values))
    fractions = fractions and len(np.unique(values)) <= max(_FEW, len(values) // 2)
    if table.typed or not (fractions or column in table.padded):
        return False
    spelt = dict(zip(map(clean, table.texts(column)), values.tolist(), strict=True))
    firsts: dict[float, str] = {}
    twins = [(firsts.setdefault(v, word), word) for word, v in spelt.items() if np.isfinite(v)]
    twins = [(a, b) for a, b in twins if a != b]
    if any(re.match(PADDED, word) for pair in twins for word in pair):
        return True
    for a, b in twins:
        if fractions and spelt[a] % 1 and a.rstrip("0") == b.rstrip("0"):
            raise ValueError(
                f"the labels {a!r} and {b!r} may be one number or two classes; for numbers, "
                f"{CHOOSE_MARK}, and for classes, put a letter before each"
            )
    return False


def _spelt_labels(table: Table, column: int, request: Request) -> tuple[NDArray[Any], NDArray[Any]]:
    """Words, truths, or numbers if that merges no two spellings; and where they are missing."""
    words, codes = coded(table.texts(column), request.guessed)
    values = np.empty(len(words))
    values[codes] = table.numbers[:, column]

    def refuse(word: str, expected: str) -> ValueError:
        return table.refuse(int(np.argmax((words == word)[codes])), column, expected)

    # Na is sodium, and Nan a name. A typed format has a mark of its own for what is missing.
    marks = ("",) if table.typed or request.missing == "keep" else GAPS
    given = np.array([word.strip().lower() not in marks or word in ("Na", "Nan") for word in words])
    others = [word for word in words[given] if not is_number(word)]
    if marks == GAPS and others in (["."], ["-"], ["None"]) and given.sum() > 1:
        given, others = given & (words != others[0]), []  # as SAS, people and Python mark a gap
    # The one word among numbers is a slip, and a spreadsheet's error is no class.
    lone = len(others) == 1 and (words == others[0])[codes].sum() == 1 and given[codes].sum() > 2
    heads = lone and table.names is None and request.header is None and words[codes[0]] in others
    lone = lone and (heads or (request.missing != "keep" and given[codes].sum() > 4))
    if table.typed and column not in table.worded and 0 < len(others) < given.sum():
        raise refuse(others[0], "a number, as its type declares")
    if not table.typed and (slips := [word for word in others if lone or is_error(word)]):
        advice = _HEADER if heads else _KEEP * (not is_error(slips[0]))
        raise refuse(slips[0], f"a label like the others{advice}")
    known = set(words)
    hashed = [word for word in words if word[:1] == "#" and word[1:].strip() in known]
    if hashed and not table.typed:
        raise refuse(hashed[0], "a label without #. If the row is a comment, delete it")
    # A number that was not read has the other decimal mark, unless it is like 1.234.567.
    unread = np.isinf(values) & given
    mixed = [w for w in words[unread] if w.count(".") + w.count(",") == 1 and not loses_digits(w)]
    if mixed and not (others or table.typed) and request.decimal is None:
        raise refuse(mixed[0], f"a label{MIXED}")
    if all(word.lower() in TRUTHS for word in words[given]):
        labels = values == 1
    elif (whole := integers(words[given])) is not None:
        labels = np.zeros(len(words), np.int64)
        labels[given] = whole
    elif others or unread.any() or len(np.unique(values[given])) < given.sum():
        labels = words
    else:
        labels = number_labels(np.where(given, values, 0))
    return labels[codes], ~given[codes]
