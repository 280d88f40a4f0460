"""Finds the column of a table of labels that names the examples, and each example's row in it."""

import collections
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ibfast.datasets._names import split_of
from ibfast.datasets._request import Examples, Request, clean, is_id, option, plain
from ibfast.datasets._table import ROWS, Table

_PANDAS = {"", "unnamed:0", "indexlevel0"}  # the plain names of its index in CSV and Parquet
# How surely two columns name the same things. Above _CHANCE, they must agree.
_NUMBERED, _CHANCE, _LIKELY, _SURE = range(4)


class _Names(NamedTuple):
    """What may be the examples' names, in either file."""

    title: str | None  # None for the names of files, or of a column without a header
    values: list[str]

    def counts(self) -> bool:
        """From 0 as in Python, or from 1 as in R."""
        values = [name.strip() for name in self.values]
        return any(values == [str(at + first) for at in range(len(values))] for first in (0, 1))


class Match(NamedTuple):
    merit: tuple[int, ...]  # its bond, the examples that it places, and signs that it is no chance
    names: list[str]  # the examples'
    column: int
    rows: list[int]  # each example's, or -1


def best_match(found: Examples, table: Table, request: Request) -> Match | None:
    matches, unmatched = [], None
    for column, ours, theirs in _pairs(found, table, request):
        if ours.values == theirs.values and len(set(ours.values)) < len(ours.values):
            continue  # they agree with the order of the rows, but tell no two apart
        worded = bool(np.isinf(table.numbers[-1, column]))
        named = bool(table.names and is_id(table.names[column]))
        if (bond := _bond(ours, theirs, worded, named)) > _CHANCE:
            unmatched = ours.values[0]
        for rows in _rows(ours.values, theirs.values):
            known = [row for row in rows if row >= 0]
            shuffled = bond == _CHANCE and 2 * len(known) > len(rows) and known != sorted(known)
            if len(known) == len(rows) or (bond > _CHANCE and known) or shuffled:
                matches.append(Match((bond, len(known), worded, named), ours.values, column, rows))
    best = max(matches, key=lambda match: match.merit, default=None)
    # Of two columns, the one that does not match holds the labels.
    if unmatched is not None and not (best and (best.merit[0] > _CHANCE or table.width == 2)):
        raise lacks_names(unmatched)
    for other in matches:
        rival = best and other.merit == best.merit and other.column != best.column
        if best and rival and other.rows != best.rows:
            raise ValueError(
                f"{table.title(best.column)} and {table.title(other.column)} may each name the "
                f"examples; call the right one id, or give the labels' with {option('label')}"
            )
    return best


def lacks_names(name: str) -> ValueError:
    return ValueError(
        f"expected a table with a column of the examples' names, such as {name!r}, each once"
    )


def _pairs(found: Examples, table: Table, request: Request) -> Iterator[tuple[int, _Names, _Names]]:
    """Each column that may name the examples, with each set of their own names."""
    label = None if request.label is None else table.find(request.label)
    labelled = label is not None or {*map(plain, table.names or ())} & {*request.label_names}
    features = {plain(name): at for at, name in enumerate(found.columns or ()) if labelled}
    own = functools.cache(lambda key: _Names(key, list(found.keys[key]())))
    for column, values in enumerate(table.numbers.T):
        title = plain(table.names[column]) if table.names else None
        if column == label or title in request.label_names:
            continue
        if title in features and title not in found.keys:  # both files have this feature
            both = found.X[:, features[title]], values
            if np.isin(*both).mean() > 0.5:
                ours, theirs = (_Names(title, list(map(str, one.tolist()))) for one in both)
                yield column, ours, theirs
        varied = np.isinf(values).any() or 2 * len(np.unique(values)) > len(values)
        # Parquet's unseen row numbers can only be the other half of a pandas index.
        keys = [key for key in found.keys if ROWS not in (key, title) or _PANDAS & {key, title}]
        if keys and (varied or title in keys):
            theirs = _Names(title, list(table.texts(column)))
            yield from ((column, own(key), theirs) for key in keys if own(key).values)


def _bond(ours: _Names, theirs: _Names, worded: bool, named: bool) -> int:
    # The numbers that pandas and R give any rows say nothing, unless all agree.
    sides = (ours, theirs) if len(ours.values) == len(theirs.values) else (theirs,)
    if ROWS in (ours.title, theirs.title) or any(one.title == "" and one.counts() for one in sides):
        return _NUMBERED
    if ours.title is None:  # any numbers may happen to be those in the names of files
        return _SURE if worded else _LIKELY
    ids = named and all(one.title and one.title.endswith("id") for one in (ours, theirs))
    return _SURE if ours.title == theirs.title or (ids and not theirs.counts()) else _CHANCE


def _rows(ours: list[str], theirs: list[str]) -> Iterator[list[int]]:
    """For each way to spell names, the row of each of ours, where neither side repeats it."""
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
