"""A table's columns, sorted into features, labels, and those that are neither."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._request import Examples, Request, option, plain

_INDEX = re.compile(
    r"|unnamed:\d+(\.\d+)?|index|idx|level0|(row|sample)?id|row(names?)?|n[or]\.?|#|\.\.\.1"
)
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")


@dataclasses.dataclass(frozen=True)
class Table:
    names: list[str] | None
    numbers: Floats  # (rows, columns), with NaN where a cell is not a number
    texts: Callable[[int], NDArray[np.str_]]  # of one column
    rows: NDArray[np.intp]  # as the user would count them

    def title(self, column: int) -> str:
        return (
            f"column {self.names[column]!r}"
            if self.names and self.names[column]
            else f"column {column + 1}"
        )

    def refuse(self, row: int, column: int, expected: str) -> ValueError:
        text = str(self.texts(column)[row])
        held = f"holds {text!r:.40}" if text else "is empty"
        return ValueError(f"row {self.rows[row]}, {self.title(column)} {held}; expected {expected}")


def examples_of(table: Table, request: Request, label_first: bool) -> Examples:
    """`label_first` says that the file's name follows the UCR archive's."""
    free = _data_columns(table, request)
    label = _label_column(table, free, request, label_first)
    features = [column for column in free if column != label]
    if not features:
        raise ValueError(
            "it has no column of features; "
            "expected numbers between commas, semicolons, tabs or spaces"
        )
    X = table.numbers.take(features, axis=1)
    if not (sound := np.isfinite(X)).all():
        row, at = divmod(int(sound.argmin()), len(features))
        advice = "" if sound[:, at].any() else f". To leave the column out, use {option('ignore')}"
        raise table.refuse(row, features[at], f"a number{advice}")
    names = table.names and [table.names[column] for column in features]
    return Examples(X, None if label is None else _labels(table, label), names)


def labels_of(table: Table, request: Request) -> NDArray[Any]:
    """From a table that holds labels alone."""
    free = _data_columns(table, request) if table.numbers.shape[1] > 1 else [0]
    column = free[0] if len(free) == 1 else _label_column(table, free, request, False)
    assert column is not None
    return _labels(table, column)


def _data_columns(table: Table, request: Request) -> list[int]:
    ignored = {_column(table, name, "ignore") for name in request.ignore}
    free = [column for column in range(table.numbers.shape[1]) if column not in ignored]
    if request.index is not None:
        return [column for column in free if column > 0 or not request.index]
    label = None if request.label is None else _find(table, request.label)
    kept = [column for column in free if column == label or not _is_index(table, column)]
    first, count = table.numbers[:, 0], len(table.numbers)
    counts = count >= 5 and first[0] in (0, 1) and (np.diff(first) == 1).all()
    named = table.names and plain(table.names[0]) in request.label_names
    if counts and len(kept) > 2 and kept[0] == 0 and label != 0 and not named:
        raise ValueError(
            f"{table.title(0)} counts the rows, and may be an index or a feature; "
            "say which with index=True or False (--index or --no-index)"
        )
    return kept


def _is_index(table: Table, column: int) -> bool:
    if not table.names or not _INDEX.fullmatch(name := plain(table.names[column])):
        return False
    numbers, texts = table.numbers[:, column], table.texts(column)
    if (np.isfinite(numbers) & (numbers != np.round(numbers))).any():
        return False
    if len(np.unique(texts)) == len(texts) or (column == 0 and name in ("", "unnamed:0")):
        return True
    raise ValueError(
        f"{table.title(column)} is named like an index, but its values repeat; leave it out with "
        f"{option('ignore')}, or keep it with index=False (--no-index)"
    )


def _find(table: Table, name: str | int) -> int | None:
    """A column by its name, or else by its position."""
    if isinstance(name, str):
        names = table.names or []
        for spelling in (str, plain):
            found = [i for i, other in enumerate(names) if spelling(other) == spelling(name)]
            if len(found) > 1:
                raise ValueError(
                    f"{len(found)} columns are called {name!r}; give a position, counted from 0"
                )
            if found:
                return found[0]
        if not re.fullmatch(r"-?\d+", name):
            return None
    count = table.numbers.shape[1]
    return int(name) % count if -count <= int(name) < count else None


def _column(table: Table, name: str | int, argument: str) -> int:
    if (found := _find(table, name)) is None:
        raise ValueError(f"{argument} is {name!r}, but {_listing(table)}")
    return found


def _listing(table: Table) -> str:
    if table.names is None:
        return f"it has {table.numbers.shape[1]} columns and no header"
    names = [repr(name) for name in table.names]
    shown = names if len(names) < 13 else [*names[:8], "...", *names[-3:]]
    return f"its columns are {', '.join(shown)}"


def _label_column(table: Table, free: list[int], request: Request, label_first: bool) -> int | None:
    if not request.labelled and len(free) == request.width:
        return None
    if request.label is not None:
        find = _column if request.labelled else lambda table, name, _: _find(table, name)
        return find(table, request.label, "label")
    if table.names is None:
        if not request.labelled and request.width is None:
            return None
        return free[0] if label_first else _unnamed_label(table, free)
    names = {column: plain(table.names[column]) for column in free}
    found = [column for column, name in names.items() if name in request.label_names]
    if len(found) > 1 and "x" in names.values():  # then y is a coordinate
        found = [column for column in found if names[column] != "y"]
    if len(found) > 1:
        titles = " and ".join(map(table.title, found))
        raise ValueError(f"{titles} may each hold the labels; choose with {option('label')}")
    if not found and request.labelled:
        raise ValueError(f"{_listing(table)}; name the one with the labels with {option('label')}")
    return found[0] if found else None


def _unnamed_label(table: Table, free: list[int]) -> int:
    """The only column of text, or else the only end column that holds a few whole numbers."""

    def few(values: Floats) -> bool:
        whole = values[np.isfinite(values)]
        return bool((whole == np.round(whole)).all()) and 1 < len(np.unique(whole)) <= max(
            2, len(values) // 2
        )

    textual = np.asarray(np.isnan(table.numbers).all(axis=0))
    found = [column for column in free if textual[column]]
    found = found or [column for column in {free[0], free[-1]} if few(table.numbers[:, column])]
    if len(found) != 1:
        raise ValueError(
            "it has no header, and its values do not show which column holds the labels; "
            f"give {option('label')} as 0 for the first or -1 for the last"
        )
    return found[0]


def _labels(table: Table, column: int) -> NDArray[Any]:
    numbers, texts = table.numbers[:, column], table.texts(column)
    lowered = np.strings.lower(texts)
    if np.isin(lowered, ("true", "false")).all():
        return np.asarray(lowered == "true")
    if np.isfinite(numbers).all():
        whole = (numbers == np.round(numbers)).all() and np.abs(numbers).max() < 2**53
        return numbers.astype(np.int64 if whole else np.float64)
    # A line break inside a label means that a stray quote has swallowed rows.
    bad = np.isin(lowered, _MISSING) | (np.strings.find(texts, "\n") >= 0)
    stray = np.isnan(numbers)
    if not bad.any() and stray.sum() == 1 and len(texts) > 4:
        bad = stray
    if bad.any():
        raise table.refuse(int(bad.argmax()), column, "a label like the others")
    return np.array(texts.tolist())
