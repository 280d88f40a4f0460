"""Finds which of a table's columns holds the labels."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from ibfast.datasets._cells import is_number, is_word
from ibfast.datasets._labels import is_whole
from ibfast.datasets._request import LABEL_NAMES, Request, option, plain
from ibfast.datasets._table import SAMPLE, Table

_X = re.compile(r"x([(\[]\D.*)?")  # perhaps with its unit
_VAGUE = ("y", "class")  # names that features have too


def label_column(table: Table, free: list[int], request: Request, label_first: bool) -> int | None:
    if not free or (not request.labelled and len(free) == request.width):
        return None
    elsewhere = not (request.labelled or request.width)  # a second file holds the labels
    if request.label is not None:
        if elsewhere and str(request.label).lstrip("-").isdecimal():  # a position in that file
            return None
        at = table.find(request.label)
        return table.column(request.label, "label") if request.labelled else at
    if table.label in free:
        return table.label
    if table.names is None:
        return None if elsewhere else _unnamed_label(table, free, label_first, request.alone)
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
    if found and elsewhere and plain(table.names[found[0]]) in _VAGUE:
        raise ValueError(
            f"{table.title(found[0])} may be a feature, or labels that the second file replaces; "
            f"leave it out with {table.leaving_out(found, request)}, or rename it"
        )
    return found[0] if found else None


def named_like_labels(table: Table, columns: Sequence[int]) -> list[int]:
    """Beside x and a third column, y is a coordinate."""
    names = list(map(plain, table.names or ()))
    other = "y" if len(columns) > 2 and sum(bool(_X.fullmatch(one)) for one in names) == 1 else None
    return [at for at in columns if names[at] in LABEL_NAMES and names[at] != other]


def _unnamed_label(table: Table, free: list[int], first: bool, alone: bool) -> int:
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
        found += free if alone else ends  # words that seldom repeat may be the examples' names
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
