"""The .ts files of the UCR archive, and other formats whose rows hold an example and a label."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.checks import Floats
from ibfast.datasets._cells import loses_digits
from ibfast.datasets._columns import labels_of
from ibfast.datasets._labels import EXACT
from ibfast.datasets._request import LABEL_NAMES, NO_DATA, Examples, Request, option
from ibfast.datasets._text import table_of


def read_ts(lines: Iterable[str], request: Request) -> Examples:
    """A row has each channel, and then the label, between colons."""
    tags, series, labels = set(), {}, {}
    for at, line in enumerate((line.strip(" \t\n") for line in lines), 1):
        if line.startswith("@") and "true" in line.lower().split():
            tags.add(line.lower().split()[0])
        if not line or line[0] in "@#%":
            continue
        if "@timestamps" in tags:
            raise ValueError("its values have time stamps; expected evenly spaced values")
        channels = line.split(":")
        if tags & {"@classlabel", "@targetlabel"}:
            label = channels.pop()
            labels[at] = "" if label.strip() == "?" else label
        series[at] = series_of(at, channels)
    require_no_choice(request)
    return series_examples(series, labels, "@classlabel" in tags, request)


def require_no_choice(request: Request) -> None:
    if request.labelled and request.label not in (None, *LABEL_NAMES):
        raise ValueError(f"each of its rows has just one label, so leave out {option('label')}")


def series_of(row: int, channels: list[str]) -> Floats:
    values = [channel.replace("?", "nan").split(",") for channel in channels]
    if len({len(channel) for channel in values}) != 1:
        raise ValueError(f"row {row} needs channels of equal lengths, and then a label")
    return exact(np.array(values, float), lambda: ",".join(channels))


def exact(values: Floats, text: Callable[[], str]) -> Floats:
    """The values, unless a whole number in their text has lost a digit."""
    for word in re.split(r"[\s,:]", text()) if (np.abs(values) >= EXACT).any() else ():
        if loses_digits(word):
            raise ValueError(f"it holds {word:.40}; expected numbers that float64 holds exactly")
    return values


def series_examples(
    series: dict[int, Floats], labels: dict[int, str], nominal: bool, request: Request
) -> Examples:
    """From each row's (channels, length) array, and the labels if there are any."""
    if not series:
        raise ValueError(NO_DATA)
    shape = next(iter(series.values())).shape
    for at, one in series.items():
        if one.shape != shape:
            raise ValueError(
                f"row {at} holds a series of shape {one.shape}, and the first {shape}; "
                "expected equal lengths, so pad or resample them"
            )
    X = np.stack(list(series.values()))
    y = row_labels(labels, nominal, request) if any(labels.values()) else None
    return Examples(X[:, 0] if shape[0] == 1 else X, y)


def row_labels(labels: dict[int, str], nominal: bool, request: Request) -> NDArray[Any]:
    """Read as a table's are. Only for nominal ones is 1.1 other than 1.10."""
    table = table_of(lambda: ((at, [text]) for at, text in labels.items()), ["class"], ".", ".")
    table = replace(table, worded=[0] * nominal, typed=nominal)
    return labels_of(table, request if nominal else replace(request, decimal="."))[0]
