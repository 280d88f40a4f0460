"""Gives examples their labels from a second table: by name wherever they have names."""

import collections
import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._columns import labels_of
from ibfast.datasets._labels import from_one_hot
from ibfast.datasets._missing import refuse_gaps, with_gaps
from ibfast.datasets._names import split_of
from ibfast.datasets._request import Examples, Request, clean, is_id, option, plain
from ibfast.datasets._table import ROWS, Table

_PANDAS = {"", "unnamed:0", "indexlevel0"}  # the plain names of its index in CSV and Parquet


class _Names(NamedTuple):
    """What may be the examples' names, in either file."""

    title: str | None  # None for the names of files, or of a column without a header
    values: list[str]

    def counts_from(self, first: int) -> bool:
        return all(name.strip() == str(number) for number, name in enumerate(self.values, first))


class _Match(NamedTuple):
    merit: tuple[int, ...]  # the examples that it places, and then signs that it is no chance
    names: list[str]  # the examples'
    column: int  # of the table that holds them too
    rows: list[int]  # each example's, or -1


def with_table(found: Examples, table: Table, request: Request, header: bool | None) -> Examples:
    """With the labels in the table, which may name the examples too, or have a `header`."""
    if table.width > 1 and (match := _best_match(found, table, request)):
        y = labels_of(replace(table, unused=[*table.unused, match.column]), request)
        return _by_name(found, y, table, match, request)
    y, count = labels_of(table, request), len(found.X)
    # Above text, or as pandas' 0 above numbers, a name looks like a label. Only the count shows it.
    unique = y.dtype.kind == "U" and y[0] not in y[1:]
    titled = table.names is None and (unique if header is None else header)
    lines = range(table.rows[0], table.rows[-1] + 1)
    if table.width == 1 and len(y) < len(lines) == count + titled:  # so its empty rows are gaps
        gaps, y = ~np.isin(lines, table.rows), y[np.searchsorted(table.rows, lines)]
        y = with_gaps(y, gaps, request, lambda at: f"row {lines[at]} has no label; fill it in")
    if table.names is None and len(y) == count + 1:
        if not (header or unique):
            raise ValueError(
                f"it has {len(y)} labels for {count} examples; if the first is the column's "
                "name, give header=True (--header)"
            )
        y = y[1:]
    return _in_order(found, y)


def with_array(found: Examples, y: NDArray[Any], ids: Table | None, request: Request) -> Examples:
    """With the labels `y`, beside which an archive may hold the examples' names."""
    if ids and (match := _best_match(found, ids, request)):
        return _by_name(found, from_one_hot(y), ids, match, request)
    return _in_order(found, y)


def _in_order(found: Examples, y: NDArray[Any]) -> Examples:
    # Files have an order only if every way to sort them agrees.
    files = list(found.keys[None]()) if None in found.keys else []
    if any(files != sorted(files, key=order) for order in (natural, str.lower)):
        raise _unmatched(found)
    return replace(found, y=y)


def _by_name(found: Examples, y: Any, table: Table, match: _Match, request: Request) -> Examples:
    absent = ~np.isin(range(len(y)), match.rows)
    absent[0] &= table.names is not None  # a header above nothing but text was taken for a row
    fault = "no row, or more than one, is for {!r}; correct that".format
    y = with_gaps(y[match.rows], np.less(match.rows, 0), request, lambda at: fault(match.names[at]))
    expected = "the name of an example. Add it"
    refuse_gaps(absent, request, lambda row: table.refuse(row, match.column, expected))
    return replace(found, y=y, absent=int(absent.sum()))


def _best_match(found: Examples, table: Table, request: Request) -> _Match | None:
    """The names and the column that agree most."""
    matches, must = [], False
    for column, ours, theirs in _pairs(found, table, request):
        signs = (
            np.isinf(table.numbers[-1, column]),
            bool(table.names and is_id(table.names[column])),
        )
        numbered = _only_numbered(ours, theirs)
        belong = not numbered and _belong(ours, theirs, signs[1])  # others may overlap by chance
        must |= belong
        for rows in _rows(ours.values, theirs.values):
            known = [row for row in rows if row >= 0]
            shuffled = 2 * len(known) > len(rows) and known != sorted(known) and not numbered
            if len(known) == len(rows) or (belong and known) or shuffled:
                matches.append(_Match((len(known), belong, *signs), ours.values, column, rows))
    if not matches:
        if must:
            raise _unmatched(found)
        return None
    best = max(matches, key=lambda match: match.merit)
    for other in matches:
        if other.merit == best.merit and other.column != best.column and other.rows != best.rows:
            raise ValueError(
                f"{table.title(best.column)} and {table.title(other.column)} may each name the "
                f"examples; call the right one id, or give the labels' with {option('label')}"
            )
    return best


def _pairs(found: Examples, table: Table, request: Request) -> Iterator[tuple[int, _Names, _Names]]:
    """Each column that may name the examples, with each set of their own names."""
    label = None if request.label is None else table.find(request.label)
    ours = functools.cache(lambda key: _Names(key, list(found.keys[key]())))
    for column, values in enumerate(table.numbers.T if found.keys else ()):
        title = plain(table.names[column]) if table.names else None
        varied = np.isinf(values).any() or 2 * len(np.unique(values)) > len(values)
        if column == label or title in request.label_names or not (varied or title in found.keys):
            continue
        # Parquet's unseen row numbers can only be the other half of a pandas index.
        keys = [key for key in found.keys if ROWS not in (key, title) or _PANDAS & {key, title}]
        theirs = _Names(title, list(table.texts(column)) if keys else [])
        yield from ((column, ours(key), theirs) for key in keys if ours(key).values)


def _only_numbered(ours: _Names, theirs: _Names) -> bool:
    """Whether either has the numbers that pandas gives any rows. They count only if all agree."""
    sides = (ours, theirs) if len(ours.values) == len(theirs.values) else (theirs,)
    return ROWS in (ours.title, theirs.title) or any(
        one.title == "" and one.counts_from(0) for one in sides
    )


def _belong(ours: _Names, theirs: _Names, is_id: bool) -> bool:
    """Whether they must agree: names of files, columns of one name, or two kinds of id."""
    ids = is_id and all(one.title and one.title.endswith("id") for one in (ours, theirs))
    ids = ids and not (theirs.counts_from(0) or theirs.counts_from(1))
    return ids or ours.title in (None, theirs.title)


def _unmatched(found: Examples) -> ValueError:
    name = next(name for read in found.keys.values() for name in read())
    return ValueError(f"expected a table with a column of the examples' names, such as {name!r}")


def natural(name: str) -> str:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _rows(ours: list[str], theirs: list[str]) -> Iterator[list[int]]:
    """For each way to spell names, the row of each of ours, where neither side repeats it."""
    if ours == theirs:  # even if some repeat
        yield list(range(len(ours)))
        return
    if len(splits := set(map(_split, ours))) == 1 and None not in splits:
        # The images of two splits may have the same names.
        theirs = [name if _split(name) in (None, *splits) else "/" for name in theirs]
    spelt = (zip(*map(_spellings, names), strict=True) for names in (ours, theirs))
    for wanted, given in zip(*spelt, strict=True):
        counts = collections.Counter(wanted + given)
        rows = {name: row for row, name in enumerate(given) if counts[name] == 2}
        yield [rows.get(name, -1) for name in wanted]


def _split(name: str) -> str | None:
    """That which the nearest of a file's two folders is named for."""
    return next(filter(None, map(split_of, re.split(r"[/\\]", name)[-2:-4:-1])), None)


def _spellings(name: str) -> tuple[str, ...]:
    """With fewer and fewer of its folders, and then without its suffix, case and leading zeros."""
    parts = clean(name).replace("\\", "/").split("/")
    stem = re.sub(r"\.([a-z]\w{1,3}|0)$", "", parts[-1].casefold()).lstrip("0")
    return (*("/".join(parts[-count:]) for count in (3, 2, 1)), stem)
