"""Sorts a table's columns into features, labels, and those that are neither."""

import functools
import itertools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._cells import CHOOSE_MARK, GAPS, PADDED, TRUTHS, is_error, is_number, is_word
from ibfast.datasets._labels import EXACT, coded, integers, is_one_hot, number_labels, with_gaps
from ibfast.datasets._request import (
    DROP,
    INDEX,
    SERIAL,
    Examples,
    Request,
    clean,
    is_id,
    option,
    plain,
)
from ibfast.datasets._table import Table

_STORED_INDEX = re.compile(r"indexlevel\d+|nulldaskindex")  # as pandas and Dask write to Parquet
_SERIAL_SHARE = 0.9  # that are distinct: a patient may come twice
_SUMMARY = re.compile(
    r"(.*\b)?(sub)?totals?|sum(me)?|gesamt|mean|average|avg|median|st?d|std?.?dev"
)
_TOP = 2**16  # first cells, among which a subtotal is sought
_FEW = 10  # distinct labels, which may be classes even if none repeats
_SAMPLE = 10_000  # first rows, which show whether a column is an index, or of words
_MIXED = f" like the others. If the file mixes decimal marks, correct it, or {CHOOSE_MARK}"


def examples_of(table: Table, request: Request, label_first: bool = False) -> Examples:
    """`label_first` says that the file's name follows the UCR archive's."""
    _check_totals(table)
    free = _data_columns(table, request)
    label = _label_column(table, free, request, label_first)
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
    y = None if label is None else _labels(table, label, request)
    ids = {at for at in features if table.names and is_id(table.names[at])}
    keys: dict[str | None, Any] = {
        plain(table.names[at]) if table.names else str(at): functools.partial(table.texts, at)
        for at in sorted(set(range(table.width)) - set(free) | ids)
    }
    if table.images is not None:
        return Examples(table.images.X, y, keys=keys | table.images.keys)
    names = table.names and [table.names[column] for column in features]
    return Examples(table.give_up(features), y, names, keys=keys)


def labels_of(table: Table, request: Request) -> NDArray[Any]:
    """From a table that holds labels alone."""
    free = _data_columns(table, request) if table.width > 1 else [0]
    named = {plain(name) for name in table.names or ()} & set(request.label_names)
    if request.label is None and not named and is_one_hot(table.numbers[:, free]):
        return np.asarray(table.numbers[:, free].argmax(axis=1))
    column = free[0] if len(free) == 1 else _label_column(table, free, request, False)
    assert column is not None
    return _labels(table, column, request)


def _check_totals(table: Table) -> None:
    """A row of totals shows itself by its sums or, if last, by a word that no other row has."""

    def add_up(rows: Floats, sums: Floats, largest: Floats) -> Any:
        beyond = (np.isfinite(rows) & (rows > largest)).sum(-1) > 1
        return beyond & (np.isclose(rows, sums, rtol=1e-6, atol=0) | ~np.isfinite(rows)).all(-1)

    numbers, top = table.numbers, table.numbers[: _TOP // table.width]
    found = [
        -1
        for at, word in enumerate(table.last)
        if len(numbers) > 2 and len(word) < 40 and _SUMMARY.fullmatch(word.lower().rstrip(":."))
        if sum(text.strip() == word for text in table.texts(at)) == 1
    ]
    with np.errstate(all="ignore"):
        # Fewer than four rows may add up by chance. The first subtotal sums all that is above it.
        for row, rest in ((0, numbers[1:]), (-1, numbers[:-1])):
            if len(rest) > 3 and add_up(numbers[row], rest.sum(0), rest.max(0)):
                found.append(row)
        within = add_up(top[4:], top.cumsum(0)[3:-1], np.maximum.accumulate(top)[3:-1])
    if found := [*found, *(4 + np.flatnonzero(within))]:
        raise ValueError(
            f"row {table.rows[found[0]]} looks like a total or other summary of the rest; delete "
            "all such rows or, if it is an example, move it among the others"
        )


def _check_features(table: Table, features: list[int], request: Request) -> None:
    """Faults come in the order in which their advice can be followed."""
    if np.isfinite(table.numbers)[:, features].all():
        return
    gaps = np.isnan(table.numbers)[:, features]
    bad = np.isinf(table.numbers)[:, features] | gaps.all(axis=0)
    if not bad.any() and gaps.any(axis=1).all() and request.missing != "keep":
        bad = gaps  # since dropping rows would leave none
    if not bad.any() and request.missing != "error":
        return
    row, at = divmod(int((bad if bad.any() else gaps).argmax()), len(features))
    columns = [features[at] for at in np.flatnonzero(bad.any(axis=0))]
    if not columns:
        advice = f". Fill it in, or {DROP}"
    elif (text := table.text(row, features[at])).lstrip("+-").isdecimal():
        advice = f" that float64 holds exactly. Drop it with {table.leaving_out(columns, request)}"
    elif is_number(text):
        advice = _MIXED
    elif len(columns) < len(features):
        advice = f". Correct it, or drop such columns with {table.leaving_out(columns, request)}"
    else:
        advice = ""
    raise table.refuse(row, features[at], f"a number{advice}")


def _data_columns(table: Table, request: Request) -> list[int]:
    free = [column for column in table.used(request) if column or not request.index]
    if request.index is not False:
        label = table.label if request.label is None else table.find(request.label)
        free = [at for at in free if at == label or not _is_index(table, at, request)]
    if not free and table.images is None:
        raise ValueError("it has no columns but an index and those that are ignored")
    return free


def _is_whole(values: Floats) -> bool:
    return not (np.isfinite(values) & (values != np.round(values))).any()


def _sample(table: Table, column: int) -> set[str]:
    return {text.strip() for text in itertools.islice(table.texts(column), _SAMPLE)}


def _is_index(table: Table, column: int, request: Request) -> bool:
    if not table.names or not INDEX.fullmatch(name := plain(table.names[column])):
        return bool(table.names and _STORED_INDEX.fullmatch(name))
    whole = _is_whole(numbers := table.numbers[:_SAMPLE, column])
    # R calls the second copy of row 3 "3.1", so not all of its row names need be whole.
    if column == 0 and name in ("", "unnamed:0"):
        return whole or bool(np.mean(numbers == np.round(numbers)) > 0.5)
    if not whole:
        return False
    if len(_sample(table, column)) == len(numbers):
        return True
    raise ValueError(
        f"{table.title(column)} is named like an index, but its values repeat; leave it out with "
        f"{table.leaving_out([column], request)}, or keep it with index=False (--no-index)"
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
    values = table.numbers[:_SAMPLE, column]
    if len(values) < 3 or not values[0].is_integer() or not _is_whole(values):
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


def _label_column(table: Table, free: list[int], request: Request, label_first: bool) -> int | None:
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
        return free[0] if label_first else _unnamed_label(table, free)
    names = {column: plain(table.names[column]) for column in free}
    found = [column for column, name in names.items() if name in request.label_names]
    if "x" in names.values() and len(free) > 2:
        found = [column for column in found if names[column] != "y"]  # which is a coordinate
    if len(found) > 1:
        titles = " and ".join(map(table.title, found))
        choices = " or ".join(option("label", table.address(column)) for column in found)
        raise ValueError(f"{titles} may each hold the labels; choose with {choices}")
    if not found and request.labelled:
        raise ValueError(f"{table.listing()}; name the one with the labels with {option('label')}")
    return found[0] if found else None


def _unnamed_label(table: Table, free: list[int]) -> int:
    """The only column of words, or else the only end column that holds a few whole numbers."""

    def classes(column: int) -> float:
        values = table.numbers[:, column]
        count = len(np.unique(values[np.isfinite(values)]))
        return count if _is_whole(values) and 1 < count <= max(2, len(values) // 2) else np.inf

    def wordy(columns: list[int]) -> list[int]:
        """Two are enough to show a doubt, and each takes a reading of the file."""
        return list(itertools.islice((at for at in columns if _has_only_words(table, at)), 2))

    found = wordy([column for column in free if np.isinf(table.numbers[:, column]).any()])
    if not found and len(truths := wordy(free)) == 1:  # true and false, which may be features
        found = truths
    if not found:
        # A narrow table may be of ratings, which follow a user and an item.
        most = min(map(classes, free)) if len(free) <= 4 else len(table.numbers)
        found = [column for column in {free[0], free[-1]} if classes(column) < np.inf]
        found = found if all(classes(column) <= most for column in found) else []
    if len(found) != 1:
        shown = free if len(free) <= 6 else [*free[:3], *free[-3:]]
        places = ", ".join(f"{at} ({table.text(0, at):.20}, ...)" for at in shown)
        raise ValueError(
            "it has no header, and its values do not show which column holds the labels; "
            f"give its position with {option('label')} from {places}"
        )
    return found[0]


def _has_only_words(table: Table, column: int) -> bool:
    texts = _sample(table, column) if column in table.worded else set()
    return any(map(is_word, texts)) and not any(map(is_number, texts))


def _labels(table: Table, column: int, request: Request) -> NDArray[Any]:
    gaps = np.isnan(numbers := table.numbers[:, column])
    spelt = column in table.worded or (np.abs(numbers) >= EXACT).any()
    if spelt or _has_codes(table, column, request):
        y, gaps = _spelt_labels(table, column, request)
    else:
        y = number_labels(np.where(gaps, 0, numbers))
    if gaps.all():
        raise table.refuse(0, column, "a label")
    if gaps.any() and request.missing != "drop":
        row = int(gaps.argmax())
        text = table.text(row, column)
        may_be_class = text and (y.dtype.kind == "U" or is_word(text))
        keep = f". If it is a class, keep it with {option('missing', 'keep')}" * bool(may_be_class)
        raise table.refuse(row, column, f"a label. Fill it in, or {DROP}{keep}")
    return with_gaps(y, gaps)


def _has_codes(table: Table, column: int, request: Request) -> bool:
    """Whether numbers would merge two labels. 1 and 1.0 are one number, but 7 and 007 two codes."""
    values = table.numbers[:, column]
    # Sections 1.1 and 1.10 differ too. Measurements, which seldom repeat, do not.
    fractions = not (request.decimal or table.typed or _is_whole(values))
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
    # Na is sodium, and Nan a name. A typed format has a mark of its own for what is missing.
    marks = ("",) if table.typed or request.missing == "keep" else GAPS
    given = np.array([word.strip().lower() not in marks or word in ("Na", "Nan") for word in words])
    others = [word for word in words[given] if not is_number(word)]
    if marks == GAPS and others in (["."], ["-"], ["None"]) and given.sum() > 1:
        given, others = given & (words != others[0]), []  # as SAS, people and Python mark a gap
    # The one word among numbers is a slip, and a spreadsheet's error is no class.
    lone = len(others) == 1 and (words == others[0])[codes].sum() == 1 and given[codes].sum() > 4
    if not table.typed and (slips := [word for word in others if lone or is_error(word)]):
        row = int(np.argmax((words == slips[0])[codes]))
        raise table.refuse(row, column, "a label like the others")
    # A number that was not read has the other decimal mark, unless it is like 1.234.567.
    unread = np.isinf(values) & given
    mixed = unread & (np.strings.count(words, ".") + np.strings.count(words, ",") == 1)
    if not others and mixed.any() and request.decimal is None:
        raise table.refuse(int(mixed[codes].argmax()), column, f"a label{_MIXED}")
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
