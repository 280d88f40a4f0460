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
    y = labels_of(replace(table, unused=[*table.unused, match.column]) if match else table, request)
    # Above text, or as pandas' 0 above numbers, a column's name looks like a label.
    titled = table.names is None and (header or (y.dtype.kind in "UO" and y[0] not in y[1:]))
    if match:
        return _by_name(found, y, table, match, request, titled)
    count, rows, span = len(found.X), table.rows, _places(found.rows, len(found.X))[-1]
    spare = rows[-1] - rows[0] - span  # rows beyond the examples', the empty ones too
    if titled and (len(y) == count + 1 or (spare == 1 and header is not False)):
        return _by_row(found, y[1:], rows[1:], rows[0] + 1, request)
    if table.names is None and len(y) == count + 1 and spare:
        raise ValueError(
            f"it has {len(y)} labels for {count} examples; if the first is the column's name, "
            "give header=True (--header)"
        )
    return _by_row(found, y, rows, rows[0], request)


def with_array(found: Examples, y: NDArray[Any], ids: Table | None, request: Request) -> Examples:
    """With the labels `y`, beside which an archive may hold the examples' names."""
    if ids and (match := best_match(found, ids, request)):
        return _by_name(found, y, ids, match, request, titled=False)
    return _by_row(found, y, range(1, len(np.atleast_1d(y)) + 1), 1, request)


def _places(rows: Sequence[int], count: int) -> NDArray[Any]:
    return np.subtract(rows, rows[0]) if len(rows) else np.arange(count)


def _by_row(found: Examples, y: Any, rows: Sequence[int], first: int, request: Request) -> Examples:
    """The labels lie in these `rows`, and the first example's belongs in row `first`."""
    # Files have an order only if every way to sort them agrees.
    files = list(found.keys[None]()) if None in found.keys else []
    if any(files != sorted(files, key=order) for order in (natural, str.lower)):
        raise lacks_names(files[0])
    ours = first + _places(found.rows, len(found.X))
    if not (len(rows) and len(ours)) or rows[-1] != ours[-1] or np.array_equal(rows, ours):
        return replace(found, y=y)
    # Both files end together only with their empty rows, so those are gaps.
    places = np.where(np.isin(ours, rows), np.searchsorted(rows, ours), -1)
    return _paired(
        found,
        y,
        places,
        request,
        lambda example: f"row {ours[example]} has no label; fill it in",
        lambda at: f"row {rows[at]} is for an empty row of the examples' file; fill that in",
    )


def _by_name(
    found: Examples, y: Any, table: Table, match: Match, request: Request, titled: bool
) -> Examples:
    skipped = int(titled and 0 not in match.rows)
    return _paired(
        found,
        y[skipped:],
        np.subtract(match.rows, skipped),
        request,
        lambda example: f"no row, or more than one, is for {match.names[example]!r}; correct that",
        lambda at: table.refuse(at + skipped, match.column, "the name of an example. Add it"),
    )


def _paired(
    found: Examples, y: Any, places: Any, request: Request, unlabelled: Fault, unused: Fault
) -> Examples:
    """Each example has the label at its place, or none if that is negative."""
    absent = ~np.isin(range(len(y)), places)
    y = with_gaps(from_one_hot(y)[np.maximum(places, 0)], places < 0, request, unlabelled)
    refuse_gaps(absent, request, unused)
    return replace(found, y=y, absent=int(absent.sum()))
