"""Sorts a table's columns into features, labels, and those that are neither."""

import functools
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._cells import MIXED, is_number, loses_digits
from ibfast.datasets._label_cells import read_labels
from ibfast.datasets._label_column import label_column
from ibfast.datasets._labels import from_one_hot, is_whole
from ibfast.datasets._request import INDEX, SERIAL, Examples, Request, is_id, option, plain
from ibfast.datasets._table import SAMPLE, Table

_STORED_INDEX = re.compile(r"indexlevel\d+|nulldaskindex")  # as pandas and Dask write to Parquet
_SERIAL_SHARE = 0.9  # that are distinct: a patient may come twice
_SUMMARY = re.compile(
    r"(.*\b)?(sub)?totals?|sum(me)?|gesamt|overall|mean|average|avg|median|st?d|std?.?dev"
    r"|mittelwert|durchschnitt|moyenne|promedio"
)
_STATISTIC = re.compile(r"(?i)(min|max)(imum)?|sem?|var(iance)?|count|n|range|cv|.*error")
_FOOT = 8  # last rows, in which such statistics may follow a summary
_TOP = 2**16  # first cells, among which a subtotal is sought
_FEW_ROWS = 4  # fewer may add up by chance, so their total must also be called one


def examples_of(table: Table, request: Request, label_first: bool = False) -> Examples:
    if request.glance:
        return Examples(table.numbers, None, table.names)
    _check_totals(table)
    free = _data_columns(table, request)
    label = label_column(table, free, request, label_first)
    features = [column for column in free if column != label]
    if table.images is not None and features:
        advice = table.leaving_out(features, request)
        raise ValueError(f"it has columns besides images and labels; leave them out with {advice}")
    if table.images is None and not features:
        raise ValueError(
            "it has no column of features; "
            "expected numbers between commas, semicolons, tabs or spaces"
        )
    # In examples to predict, the training data's names or width show the features.
    if not (request.width and (table.names or label is None)):
        _check_serials(table, features, request)
    if label is not None and not request.labelled and np.isnan(table.numbers[:, label]).all():
        label = None  # they are yet to be predicted
    _check_features(table, features, request)
    y = None if label is None else read_labels(table, label, request)
    ids = {at for at in features if table.names and is_id(table.names[at])}
    keys: dict[str | None, Any] = {
        plain(table.names[at]) if table.names else str(at): functools.partial(table.texts, at)
        for at in sorted(set(range(table.width)) - set(free) | ids)
    }
    if table.images is not None:
        return replace(table.images, y=y, keys=keys | table.images.keys)
    names = table.names and [table.names[column] for column in features]

    def cell(row: int, feature: int) -> ValueError:
        return table.refuse(row, features[feature], "a number")

    return Examples(table.give_up(features), y, names, keys=keys, rows=table.rows, cell=cell)


def labels_of(table: Table, request: Request) -> tuple[NDArray[Any], list[str] | None]:
    """From a table that holds labels alone. One-hot columns may also name the classes."""
    named = {plain(name) for name in table.names or ()} & set(request.label_names)
    free = table.used(request) if named or table.width == 1 else _data_columns(table, request)
    if request.label is None and not named and (y := from_one_hot(table.numbers[:, free])).ndim < 2:
        return y, table.names and [plain(table.names[at]) for at in free]
    column = free[0] if len(free) == 1 else label_column(table, free, request, False)
    assert column is not None
    return read_labels(table, column, request), None


def _check_totals(table: Table) -> None:
    """A row of totals shows itself by its sums or, at the foot, by a word that no other has."""
    names = map(plain, table.names or ["?"] * table.width)
    index = np.array([at in table.index or bool(INDEX.fullmatch(n)) for at, n in enumerate(names)])

    def add_up(rows: Floats, sums: Floats, largest: Floats) -> Any:
        counted = np.isfinite(rows) & ~index
        agree = np.isclose(rows, sums, rtol=1e-6, atol=0) | ~counted
        return ((counted & (rows > largest)).sum(-1) > 1) & agree.all(-1)

    def says_so(row: int) -> bool:
        return any(_is_summary(table.text(row, at)) for at in np.isinf(numbers[row]).nonzero()[0])

    numbers, top = table.numbers, table.numbers[: _TOP // table.width]
    last = len(numbers) - 1
    found = []
    for at, word in enumerate(table.last):
        if _is_summary(word) or _STATISTIC.fullmatch(word.rstrip(":.")):
            texts = [text.strip() for text in table.texts(at)]
            foot = range(max(last - _FOOT, 1) + 1, last + 1)
            found += [
                row for row in foot if _is_summary(texts[row]) and texts.count(texts[row]) == 1
            ]
    with np.errstate(all="ignore"):
        # Each row that adds up, and how many it sums. The first subtotal sums all above it.
        ends = ((0, numbers[1:]), (last, numbers[:-1])) if last else ()
        sums = [(at, last) for at, rest in ends if add_up(numbers[at], rest.sum(0), rest.max(0))]
        within = add_up(top[1:], top.cumsum(0)[:-1], np.maximum.accumulate(top)[:-1])
    sums += [(at, at) for at in (1 + np.flatnonzero(within)).tolist()]
    if found := found + [at for at, count in sums if count >= _FEW_ROWS or says_so(at)]:
        raise ValueError(
            f"row {table.rows[found[0]]} looks like a total or other summary of the rest; delete "
            "all such rows or, if it is an example, move it among the others"
        )


def _is_summary(word: str) -> bool:
    return len(word) < 40 and _SUMMARY.fullmatch(word.lower().rstrip(":.")) is not None


def _check_features(table: Table, features: list[int], request: Request) -> None:
    """Refuse words, and columns with nothing in them."""
    bad = (np.isinf(table.numbers) | np.isnan(table.numbers).all(axis=0))[:, features]
    if not bad.any():
        return
    row, at = divmod(int(bad.argmax()), len(features))
    columns = [features[at] for at in np.flatnonzero(bad.any(axis=0))]
    leave = table.leaving_out(columns, request)
    text = table.text(row, features[at])
    if is_number(text) and (loses_digits(text) or loses_digits(text, ",")):
        advice = f" that float64 holds exactly. Drop it with {leave}"
    elif is_number(text):
        advice = MIXED
    elif row and np.isnan(table.numbers[row]).sum() == table.width - 1:
        advice = ". If the row is a note, delete it"
    else:
        advice = f". Correct it, or drop such columns with {leave}" * (columns != features)
        if request.label is None and table.label is not None and table.label not in table.worded:
            advice += f". If it holds the labels, give {option('label', table.address(columns[0]))}"
    raise table.refuse(row, features[at], f"a number{advice}")


def _data_columns(table: Table, request: Request) -> list[int]:
    free = [column for column in table.used(request) if column or not request.index]
    if request.index is not False:
        label = table.label if request.label is None else table.find(request.label)
        free = [at for at in free if at == label or not _is_index(table, at, request)]
    if not free and table.images is None:
        raise ValueError("it has no columns but an index and those that are ignored")
    return free


def _is_index(table: Table, column: int, request: Request) -> bool:
    if not table.names or not INDEX.fullmatch(name := plain(table.names[column])):
        return bool(table.names and _STORED_INDEX.fullmatch(name))
    if not name and not all(INDEX.fullmatch(plain(other)) for other in table.names[:column]):
        return False  # as under a name that is merged across columns
    whole = is_whole(numbers := table.numbers[:SAMPLE, column])
    # R calls the second copy of row 3 "3.1", so not all of its row names need be whole.
    if column == 0 and name in ("", "unnamed:0"):
        return whole or bool(np.mean(numbers == np.round(numbers)) > 0.5)
    if not whole:
        return False
    unsorted = name == "no" and (numbers[1:] < numbers[:-1]).any()  # as nitric oxide would be
    if len(table.sample(column)) == len(numbers) and not unsorted:
        return True
    fault = "are out of order" if unsorted else "repeat"
    raise ValueError(
        f"{table.title(column)} is named like an index, but its values {fault}; leave it out "
        f"with {table.leaving_out([column], request)}, or keep it with index=False (--no-index)"
    )


def _check_serials(table: Table, features: list[int], request: Request) -> None:
    if request.index is False or request.places or len(features) < 2:
        return
    serials = [column for column in features if _is_serial(table, column)]
    # Where most columns look so, as in a table of large counts, none is special.
    if not serials or len(serials) > max(2, len(features) // 2) or serials == features:
        return
    advice = "say which with index=True or False (--index or --no-index)"
    if serials != [0]:
        leave = table.leaving_out(serials, request)
        advice = f"leave it out with {leave}, or keep it with index=False (--no-index)"
    title = table.title(serials[0])
    raise ValueError(f"{title} looks like serial numbers, an index and no feature; {advice}")


def _is_serial(table: Table, column: int) -> bool:
    """Whether it counts the rows, in any order, or has distinct numbers that are marked as ids."""
    values = table.numbers[:SAMPLE, column]
    if len(values) < 3 or not values[0].is_integer() or not is_whole(values):
        return False
    if len(np.unique(values)) <= _SERIAL_SHARE * len(values) or not np.isfinite(values).all():
        return False
    every = np.sort(table.numbers[:, column])
    low, high, count = every[0], every[-1], len(every)
    # A few rows may count by chance, and years are a feature.
    least = 5 if column == 0 and values[0] == low and low in (0, 1) else 10
    if count >= least and (np.diff(every) == 1).all() and not 1500 < low < high < 2200:
        return True
    if table.names:
        return bool(SERIAL.fullmatch(table.names[column]))
    # Few measurements are whole numbers of six digits, all of one length. Unix times are such.
    alike = column == 0 or (count >= least and 10 * low > high and not 5e8 < low < high < 3e9)
    return alike and bool(np.median(values) >= 1e5)
