"""Finds a table's labels, and reads them as numbers or words, whichever keeps classes apart."""

import functools
import itertools
import re
from collections.abc import Sequence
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
from ibfast.datasets._request import LABEL_NAMES, Request, clean, option, plain
from ibfast.datasets._table import SAMPLE, Table

_KEEP = f". If it is a class, keep it with {option('missing', 'keep')}"
_HEADER = ". Say whether it is a header with header=True or False (--header or --no-header)"
_X = re.compile(r"x([(\[]\D.*)?")  # perhaps with its unit
_VAGUE = ("y", "class")  # names that features have too
_FEW = 10  # distinct labels, which may be classes even if none repeats


def label_column(table: Table, free: list[int], request: Request, label_first: bool) -> int | None:
    if not free or (not request.labelled and len(free) == request.width):
        return None
    if request.label is not None:
        at = table.find(request.label)
        return table.column(request.label, "label") if request.labelled else at
    if table.label in free:
        return table.label
    if table.names is None:
        if not request.labelled and request.width is None:
            return None
        return _unnamed_label(table, free, label_first)
    found = named_like_labels(table, free)
    if len(found) > 1:
        titles = " and ".join(map(table.title, found))
        choices = " or ".join(option("label", table.address(column)) for column in found)
        raise ValueError(f"{titles} may each hold the labels; choose with {choices}")
    if not found and request.labelled:
        other = f", or give their file with {option('labels')}" * (not request.alone)
        raise ValueError(
            f"{table.listing()}; name the one with the labels with {option('label')}{other}"
        )
    if found and not (request.labelled or request.width) and plain(table.names[found[0]]) in _VAGUE:
        raise ValueError(
            f"{table.title(found[0])} may be a feature, or labels that the second file replaces; "
            f"leave it out with {table.leaving_out(found, request)}, or rename it"
        )
    return found[0] if found else None


def named_like_labels(table: Table, columns: Sequence[int]) -> list[int]:
    """Beside x and a third column, y is a coordinate."""
    names = list(map(plain, table.names or ()))
    other = "y" if len(columns) > 2 and any(map(_X.fullmatch, names)) else None
    return [at for at in columns if names[at] in LABEL_NAMES and names[at] != other]


def _unnamed_label(table: Table, free: list[int], first: bool) -> int:
    """The only column of words, or else the only end column that holds a few whole numbers.

    `first` says that the file's name follows the UCR archive's, whose labels come first.
    """

    def classes(column: int) -> float:
        values = table.numbers[:, column]
        count = len(np.unique(values[np.isfinite(values)]))
        return count if is_whole(values) and 1 < count <= max(2, len(values) // 2) else np.inf

    def wordy(columns: list[int]) -> list[int]:
        """Two are enough to show a doubt, and each takes a reading of the file."""
        return list(itertools.islice((at for at in columns if _has_only_words(table, at)), 2))

    if first and (is_whole(table.numbers[:, free[0]]) or classes(free[-1]) == np.inf):
        return free[0]
    ends = [column for column in {free[0], free[-1]} if classes(column) < np.inf]
    found = wordy([column for column in free if np.isinf(table.numbers[:, column]).any()])
    if found and len(table.sample(found[0])) > max(3, min(len(table.rows), SAMPLE) // 2):
        found += ends  # words that seldom repeat may be the examples' names
    if not found and len(truths := wordy(free)) == 1:  # true and false, which may be features
        found = truths
    if not found:
        # A narrow table may be of ratings, which follow a user and an item.
        most = min(map(classes, free)) if len(free) <= 4 else len(table.numbers)
        found = ends if all(classes(column) <= most for column in ends) else []
    if len(found) != 1 or first:
        shown = free if len(free) <= 6 else [*free[:3], *free[-3:]]
        places = ", ".join(f"{at} ({table.text(0, at):.20}, ...)" for at in shown)
        raise ValueError(
            "it has no header, and its values do not show which column holds the labels; "
            f"give its position with {option('label')} from {places}"
        )
    return found[0]


def _has_only_words(table: Table, column: int) -> bool:
    texts = table.sample(column) if column in table.worded else set()
    return any(map(is_word, texts)) and not any(map(is_number, texts))


def read_labels(table: Table, column: int, request: Request) -> NDArray[Any]:
    gaps = np.isnan(numbers := table.numbers[:, column])
    spelt = column in table.worded or (np.abs(numbers) >= EXACT).any()  # as a word's value is
    if spelt or _has_codes(table, column, request):
        y, gaps = _spelt_labels(table, column, request)
    else:
        y = number_labels(np.where(gaps, 0, numbers))
    if gaps.all():
        raise table.refuse(0, column, "a label")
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
