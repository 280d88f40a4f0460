"""Gives examples their labels from a second table: by name wherever they have names."""

import collections
import dataclasses
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibfast.datasets._columns import labels_of
from ibfast.datasets._labels import is_one_hot, with_gaps
from ibfast.datasets._names import split_of
from ibfast.datasets._request import DROP, Examples, Request, clean, is_id, option, plain
from ibfast.datasets._table import ROWS, Table

_PANDAS_INDEX = {"", "unnamed:0", "indexlevel0"}  # its plain names in CSV and Parquet


class _Match(NamedTuple):
    merit: tuple[int, ...]  # the examples that it places, and then signs that it is no chance
    key: str | None  # of the examples' names
    column: int  # of the table that holds them too
    rows: list[int]  # each example's, or -1


def with_table(found: Examples, table: Table, request: Request, header: bool) -> Examples:
    """With the labels in the table, which may name the examples too, or have a `header`."""
    if match := _best_match(found, table, request, alone=False):
        y = labels_of(dataclasses.replace(table, unused=[*table.unused, match.column]), request)
        return _by_name(found, y, table, match, request)
    y = labels_of(table, request)
    # Above text, or as pandas' 0 above numbers, a name looks like a label. Only the count shows it.
    if table.names is None and len(y) == len(found.X) + 1:
        if not header and (y.dtype.kind != "U" or y[0] in y[1:]):
            raise ValueError(
                f"it has {len(y)} labels for {len(found.X)} examples; if the first is the column's "
                "name, give header=True (--header)"
            )
        y = y[1:]
    return _in_order(found, y)


def with_array(found: Examples, y: NDArray[Any], ids: Table | None, request: Request) -> Examples:
    """With the labels `y`, beside which an archive may hold the examples' names."""
    if ids and (match := _best_match(found, ids, request, alone=True)):
        return _by_name(found, y.argmax(1) if is_one_hot(y) else y, ids, match, request)
    return _in_order(found, y)


def _in_order(found: Examples, y: NDArray[Any]) -> Examples:
    # Files have an order only if every way to sort them agrees.
    files = list(found.keys[None]()) if None in found.keys else []
    if any(files != sorted(files, key=order) for order in (natural, str.lower)):
        raise _unmatched(found)
    return dataclasses.replace(found, y=y)


def _by_name(found: Examples, y: Any, table: Table, match: _Match, request: Request) -> Examples:
    gaps = np.array(match.rows) < 0
    # A header above nothing but text was taken for a row.
    absent = sorted(set(range(table.names is None, len(y))) - set(match.rows))
    if request.missing != "drop" and gaps.any():
        name = list(found.keys[match.key]())[gaps.argmax()]
        raise ValueError(f"no row, or more than one, is for {name!r}; correct that, or {DROP}")
    if request.missing != "drop" and absent:
        raise table.refuse(absent[0], match.column, f"the name of an example. Add it, or {DROP}")
    return dataclasses.replace(found, y=with_gaps(y[match.rows], gaps), absent=len(absent))


def _best_match(found: Examples, table: Table, request: Request, alone: bool) -> _Match | None:
    """The names and the column that agree most. `alone` says that the table has no labels."""
    label = None if request.label is None else table.find(request.label)
    matches, must = [], False
    keys = found.keys.items() if alone or table.width > 1 else ()
    names = {key: ours for key, read in keys if (ours := list(read()))}
    for column in range(table.width) if names else ():
        name, values = plain(table.names[column]) if table.names else None, table.numbers[:, column]
        varied = np.isinf(values).any() or 2 * len(np.unique(values)) > len(values)
        if column == label or name in request.label_names or not (varied or name in names):
            continue
        theirs = list(table.texts(column))
        signs = bool(np.isinf(values[-1])), bool(table.names and is_id(table.names[column]))
        for key, ours in names.items():
            if (unseen := ROWS in (key, name)) and not _PANDAS_INDEX & {key, name}:
                continue
            # The numbers that pandas gives any rows say nothing, unless all agree.
            counts = unseen or (name == "" and _counts(theirs, 0))
            counts |= key == "" and len(ours) == len(theirs) and _counts(ours, 0)
            ids = signs[1] and all(one and one.endswith("id") for one in (key, name))
            ids = ids and not (_counts(theirs, 0) or _counts(theirs, 1))
            belong = (key in (None, name) or ids) and not counts  # others may overlap by chance
            must |= belong
            for rows in [list(range(len(ours)))] if ours == theirs else _rows(ours, theirs):
                known = [row for row in rows if row >= 0]
                shuffled = 2 * len(known) > len(rows) and known != sorted(known)
                if len(known) == len(rows) or (belong and known) or (shuffled and not counts):
                    matches.append(_Match((len(known), belong, *signs), key, column, rows))
    if must and not matches:
        raise _unmatched(found)
    best = max(matches, key=lambda match: match.merit, default=None)
    for other in matches:
        rival = best and other.column != best.column and other.merit == best.merit
        if best and rival and other.rows != best.rows:
            raise ValueError(
                f"{table.title(best.column)} and {table.title(other.column)} may each name the "
                f"examples; call the right one id, or give the labels' with {option('label')}"
            )
    return best


def _counts(names: list[str], first: int) -> bool:
    return all(name.strip() == str(number) for number, name in enumerate(names, first))


def _unmatched(found: Examples) -> ValueError:
    name = next(name for read in found.keys.values() for name in read())
    return ValueError(f"expected a table with a column of the examples' names, such as {name!r}")


def natural(name: str) -> str:
    """A key that sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _rows(ours: list[str], theirs: list[str]) -> Iterable[list[int]]:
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
