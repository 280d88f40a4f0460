"""The .ts files of the UCR archive: a row has each channel, and then the label, between colons."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ibfast._util.checks import Floats
from ibfast.datasets._columns import labels_of
from ibfast.datasets._parquet import typed_table
from ibfast.datasets._request import DROP, Examples, Request


def read_ts(lines: Iterable[str], request: Request) -> Examples:
    tags, labels = set(), []
    series: dict[int, Floats] = {}
    for at, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("@") and "true" in line.lower().split():
            tags.add(line.lower().split()[0])
        if not line or line[0] in "@#%":
            continue
        if "@timestamps" in tags:
            raise ValueError("its values have time stamps; expected evenly spaced values")
        channels = line.split(":")
        if tags & {"@classlabel", "@targetlabel"}:
            labels.append(channels.pop().strip())
        values = [channel.replace("?", "nan").split(",") for channel in channels]
        if len({len(channel) for channel in values}) != 1:
            raise ValueError(f"row {at} needs channels of equal lengths, and a label after a colon")
        series[at] = np.array(values, float)
    if "@targetlabel" in tags:  # for which 1.1 is 1.10
        return series_examples(series, [float(y.replace("?", "nan")) for y in labels], request)
    return series_examples(series, labels, request)


def series_examples(series: dict[int, Floats], labels: list[Any], request: Request) -> Examples:
    """From each row's (channels, length) array, and the labels if there are any."""
    if not series:
        raise ValueError("it has a header and no data")
    shape = next(iter(series.values())).shape
    for at, one in series.items():
        if one.shape != shape:
            raise ValueError(
                f"row {at} holds a series of shape {one.shape}, and the first {shape}; "
                "expected equal lengths, so pad or resample them"
            )
        if request.missing == "error" and np.isnan(one).any():
            raise ValueError(f"row {at} lacks a value; {DROP}")
    X, y = np.stack(list(series.values())), None
    if labels and (request.labelled or set(labels) != {"?"}):
        table = typed_table([("class", pa.array(labels))], Request())
        y = labels_of(dataclasses.replace(table, rows=list(series)), request)
    return Examples(X[:, 0] if shape[0] == 1 else X, y)
