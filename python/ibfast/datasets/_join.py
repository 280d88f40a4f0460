"""Gives examples their labels from a second file: by name if they have names, and else by row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._columns import labels_of
from ibfast.datasets._labels import from_one_hot
from ibfast.datasets._match import Match, best_match, lacks_names
from ibfast.datasets._missing import Fault, refuse_gaps, with_gaps
from ibfast.datasets._names import natural
from ibfast.datasets._request import Examples, Request
from ibfast.datasets._table import Table


def with_table(found: Examples, table: Table, request: Request, header: bool | None) -> Examples:
    """With the labels in the table, which may name the examples too, or have a `header`."""
    match = best_match(found, table, request) if table.width > 1 else None
    table = replace(table, unused=[*table.unused, match.column]) if match else table
    y, classes = labels_of(table, request)
    found = replace(found, classes=classes)
    # Above text, or as pandas' 0 above numbers, a column's name looks like a label.
    titled = table.names is None and (header or (isinstance(y[0], str) and y[0] not in y[1:]))
    if match:
        return _by_name(found, y, table, match, request, titled)
    count, rows = len(found.X), table.rows
    # With a name on top, the labels are one too many, or an empty row among them makes up for it.
    extra = table.names is None and len(y) == count + 1
    masked = titled and len(y) <= count and rows[-1] == _rows_of(found, rows[0] + 1)[-1]
    if (extra and titled) or (masked and header):
        return _by_row(found, y[1:], rows[1:], rows[0] + 1, request)
    if (extra or masked) and header is None:
        raise ValueError(
            f"it has {len(y)} labels for {count} examples; if the first is the column's name, give "
            f"header=True (--header){', or else delete its empty rows' * bool(masked)}"
        )
    return _by_row(found, y, rows, rows[0], request)


def with_array(found: Examples, y: NDArray[Any], ids: Table | None, request: Request) -> Examples:
    """With the labels `y`, beside which an archive may hold the examples' names."""
    if ids and (match := best_match(found, ids, request)):
        return _by_name(found, y, ids, match, request, titled=False)
    return _by_row(found, y, range(1, len(np.atleast_1d(y)) + 1), 1, request)


def _rows_of(found: Examples, first: int) -> NDArray[Any]:
    """The row of each example, if they began in this one."""
    rows = np.array(found.rows or range(max(len(found.X), 1)))
    return np.asarray(rows - rows[0] + first)


def _by_row(found: Examples, y: Any, rows: Sequence[int], first: int, request: Request) -> Examples:
    """The labels lie in these `rows`, and the first example's belongs in row `first`."""
    # Files have an order only if every way to sort them agrees.
    files = list(found.keys[None]()) if None in found.keys else []
    if any(files != sorted(files, key=order) for order in (natural, str.lower)):
        raise lacks_names(files[0])
    ours = _rows_of(found, first)
    if len(rows) in (0, len(ours)) or rows[-1] != ours[-1]:
        return replace(found, y=y)
    # Both files end together only with their empty rows, so those are gaps.
    places = np.where(np.isin(ours, rows), np.searchsorted(rows, ours), -1)
    y = _placed(y, places, request, lambda example: f"row {ours[example]} has no label; fill it in")
    absent = ~np.isin(rows, ours)
    refuse_gaps(absent, request, lambda at: f"row {rows[at]} is for an empty example; fill that in")
    return replace(found, y=y, absent=int(absent.sum()))


def _by_name(
    found: Examples, y: Any, table: Table, match: Match, request: Request, titled: bool
) -> Examples:
    absent = match.absent()
    absent[0] &= not (titled or (table.names is None and match.is_headed()))
    fault = "no row, or more than one, is for {!r}; correct that".format
    y = _placed(y, np.array(match.rows), request, lambda example: fault(match.ours[example]))
    expected = "the name of an example. Add it"
    refuse_gaps(absent, request, lambda at: table.refuse(at, match.column, expected))
    return replace(found, y=y, absent=int(absent.sum()))


def _placed(y: Any, places: NDArray[Any], request: Request, fault: Fault) -> Any:
    """The label at each place, or a gap where that is -1."""
    return with_gaps(from_one_hot(y)[places], places < 0, request, fault)
