"""Sorts a table's columns into features, labels, and those that are neither."""

import itertools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._cells import CHOOSE_MARK, TRUTHS, is_number, is_word, number_labels
from ibfast.datasets._request import (
    DROP,
    Examples,
    Request,
    is_one_hot,
    option,
    plain,
)
from ibfast.datasets._table import Table

_INDEX = re.compile(
    r"|unnamed:\d+(\.\d+)?|index|idx|level0|((row|sample)\.?)?id|row(\.?names?)?|n[or]\.?|#|\.\.\.1"
)
_SERIAL_NAME = re.compile(r".*([\W_][iI][dD]|[a-z]I[dD])")  # patient_id, PatientId
_SERIAL_SIZE = 1e5  # few measurements are whole numbers of six digits
_SERIAL_SHARE = 0.9  # that are distinct: a patient may come twice
_SAMPLE = 10_000  # first rows, which show whether a column is an index, or of words
_MIXED = f" like the others. If the file mixes decimal marks, correct it, or {CHOOSE_MARK}"
_SAY_INDEX = "say which with index=True or False (--index or --no-index)"


def examples_of(table: Table, request: Request, label_first: bool = False) -> Examples:
    """`label_first` says that the file's name follows the UCR archive's."""
    free = _data_columns(table, request)
    label = _label_column(table, free, request, label_first)
    features = [column for column in free if column != label]
    if not features:
        raise ValueError(
            "it has no column of features; "
            "expected numbers between commas, semicolons, tabs or spaces"
        )
    if label is not None and not request.labelled and np.isnan(table.numbers[:, label]).all():
        label = None  # they are yet to be predicted
    _check_features(table, features, request)
    y = None if label is None else _labels(table, label, request)
    names = table.names and [table.names[column] for column in features]
    # A table may be all large whole numbers, and then its first column is nothing special.
    serial = features[0] == 0 and request.index is None and _is_serial(table, 0)
    serial = serial and not all(_is_serial(table, column) for column in features[1:3])
    doubt = f"{table.title(0)} is read as a feature, but looks like serial numbers; {_SAY_INDEX}"
    return Examples(table.give_up(features), y, names, doubts=(doubt,) * serial)


def labels_of(table: Table, request: Request) -> NDArray[Any]:
    """From a table that holds labels alone."""
    free = _data_columns(table, request) if table.width > 1 else [0]
    named = {plain(name) for name in table.names or ()} & set(request.label_names)
    if request.label is None and not named and is_one_hot(table.numbers[:, free]):
        return table.numbers[:, free]
    column = free[0] if len(free) == 1 else _label_column(table, free, request, False)
    assert column is not None
    return _labels(table, column, request)


def _check_features(table: Table, features: list[int], request: Request) -> None:
    """Faults come in the order in which their advice can be followed."""
    if np.isfinite(table.numbers)[:, features].all():
        return
    gaps = np.isnan(table.numbers)[:, features]
    bad = np.isinf(table.numbers)[:, features] | gaps.all(axis=0)
    if not bad.any() and gaps.any(axis=1).all():  # then dropping rows would leave none
        bad = gaps
    if not bad.any() and request.missing == "drop":
        return
    row, at = divmod(int((bad if bad.any() else gaps).argmax()), len(features))
    columns = [features[at] for at in np.flatnonzero(bad.any(axis=0))]
    if not columns:
        advice = f". Fill it in, or {DROP}"
    elif is_number(table.text(row, features[at])):
        advice = _MIXED
    elif len(columns) < len(features):
        advice = f". Correct it, or drop such columns with {table.leaving_out(columns, request)}"
    else:
        advice = ""
    raise table.refuse(row, features[at], f"a number{advice}")


def _data_columns(table: Table, request: Request) -> list[int]:
    ignored = table.ignored(request)
    free = [column for column in range(table.width) if column not in ignored]
    if request.index is not None:
        kept = [column for column in free if column > 0 or not request.index]
    else:
        label = table.label if request.label is None else table.find(request.label)
        kept = [at for at in free if at == label or not _is_index(table, at, request)]
        named = table.names and plain(table.names[0]) in request.label_names
        if len(kept) > 2 and kept[0] == 0 and label != 0 and not named and _counts(table):
            raise ValueError(
                f"{table.title(0)} counts the rows, and may be an index or a feature; {_SAY_INDEX}"
            )
    if not kept:
        raise ValueError("it has no columns but an index and those that are ignored")
    return kept


def _counts(table: Table) -> bool:
    first = table.numbers[:, 0]
    return len(first) >= 5 and first[0] in (0, 1) and bool((first[1:] == first[:-1] + 1).all())


def _is_whole(values: Floats) -> bool:
    return not (np.isfinite(values) & (values != np.round(values))).any()


def _sample(table: Table, column: int) -> set[str]:
    return set(itertools.islice(table.texts(column), _SAMPLE))


def _is_index(table: Table, column: int, request: Request) -> bool:
    if not table.names or not _INDEX.fullmatch(name := plain(table.names[column])):
        return False
    if not _is_whole(numbers := table.numbers[:_SAMPLE, column]):
        return False
    if column == 0 and name in ("", "unnamed:0"):
        return True
    if len(_sample(table, column)) == len(numbers):
        return True
    raise ValueError(
        f"{table.title(column)} is named like an index, but its values repeat; leave it out with "
        f"{table.leaving_out([column], request)}, or keep it with index=False (--no-index)"
    )


def _is_serial(table: Table, column: int) -> bool:
    values = table.numbers[:, column]
    if table.names:
        marked = bool(_SERIAL_NAME.fullmatch(table.names[column]))
    else:
        marked = bool((values >= _SERIAL_SIZE).mean() > 0.5)
    return (
        marked
        and _is_whole(values)
        and len(np.unique(values)) > max(2, _SERIAL_SHARE * len(values))
    )


def _label_column(table: Table, free: list[int], request: Request, label_first: bool) -> int | None:
    if not request.labelled and len(free) == request.width:
        return None
    if request.label is not None:
        return (
            table.column(request.label, "label") if request.labelled else table.find(request.label)
        )
    if table.label in free:
        return table.label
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
        choices = " or ".join(option("label", table.address(column)) for column in found)
        raise ValueError(f"{titles} may each hold the labels; choose with {choices}")
    if not found and request.labelled:
        raise ValueError(f"{table.listing()}; name the one with the labels with {option('label')}")
    return found[0] if found else None


def _unnamed_label(table: Table, free: list[int]) -> int:
    """The only column of words, or else the only end column that holds a few whole numbers."""

    def few(values: Floats) -> bool:
        count = len(np.unique(values[np.isfinite(values)]))
        return _is_whole(values) and 1 < count <= max(2, len(values) // 2)

    def wordy(columns: list[int]) -> list[int]:
        """Two are enough to show a doubt, and each takes a reading of the file."""
        return list(itertools.islice((at for at in columns if _has_only_words(table, at)), 2))

    found = wordy([column for column in free if np.isinf(table.numbers[:, column]).any()])
    if not found and len(truths := wordy(free)) == 1:  # true and false, which may be features
        found = truths
    found = found or [column for column in {free[0], free[-1]} if few(table.numbers[:, column])]
    if len(found) != 1:
        last = free[-1] - table.width
        raise ValueError(
            "it has no header, and its values do not show which column holds the labels; give "
            f"{option('label', free[0])} for the first or {option('label', last)} for the last"
        )
    return found[0]


def _has_only_words(table: Table, column: int) -> bool:
    texts = _sample(table, column) if column in table.worded else set()
    return any(map(is_word, texts)) and not any(map(is_number, texts))


def _labels(table: Table, column: int, request: Request) -> NDArray[Any]:
    gaps = np.isnan(numbers := table.numbers[:, column])
    if gaps.all():
        raise table.refuse(0, column, "a label")
    if gaps.any() and request.missing == "error":
        raise table.refuse(int(gaps.argmax()), column, f"a label. Fill it in, or {DROP}")
    if column in table.worded or np.isinf(numbers).any():
        y = _spelt_labels(table, column, request)
    else:
        y = number_labels(np.where(gaps, 0, numbers))
    return np.where(gaps, np.nan, y.astype(object)) if gaps.any() else y


def _spelt_labels(table: Table, column: int, request: Request) -> NDArray[Any]:
    """Words, truths, or numbers if that merges no two spellings. Each is judged only once."""
    seen: dict[str, int] = {}
    codes = np.fromiter((seen.setdefault(text, len(seen)) for text in table.texts(column)), "i4")
    words, values = np.array([*seen]), np.empty(len(seen))
    values[codes] = table.numbers[:, column]
    given, unread = ~np.isnan(values), np.isinf(values)
    others = [word for word in words[given] if not is_number(word)]
    # The one word among numbers is a slip, as is a label in which a stray quote has swallowed rows.
    lone = len(others) == 1 and (codes == seen[others[0]]).sum() == 1 and given[codes].sum() > 4
    if slips := [word for word in others if lone or "\n" in word]:
        raise table.refuse(
            int(np.argmax(codes == seen[slips[0]])), column, "a label like the others"
        )
    dotted = all(word.count(".") > 1 for word in words[unread])  # as in 1.234.567
    if not others and not dotted and request.decimal is None:
        raise table.refuse(int(unread[codes].argmax()), column, f"a label{_MIXED}")
    if all(word.lower() in TRUTHS for word in words[given]):
        return np.asarray((values == 1)[codes])
    if others or unread.any() or len(np.unique(values[given])) < given.sum():
        return np.asarray(words[codes])
    return np.asarray(number_labels(np.where(given, values, 0))[codes])
