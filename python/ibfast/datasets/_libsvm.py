"""LIBSVM and SVMlight files: a label, and then index:value for each feature that is not zero."""

import io
import re
from typing import Any

import numpy as np

from ibfast.datasets._labels import multi_label
from ibfast.datasets._limits import SPARSE_RATIO, require_room
from ibfast.datasets._names import relatives
from ibfast.datasets._request import Examples, Request
from ibfast.datasets._series import exact, require_no_choice, row_labels
from ibfast.datasets._source import Source


def read_libsvm(source: Source, request: Request) -> Examples:
    """The files of one data set are read together, since each may omit some features."""
    X, labels, first = _parse(source)
    width, every = X.shape[1], set(labels.values())
    for path in relatives(source.path):
        if re.search(rb"\s\d+:", (other := Source(path, request.encoding)).start):
            features, others, start = _parse(other)
            every.update(others.values())
            width, first = max(width, features.shape[1]), min(first, start)
    what = f"its table of {width - first} features, made dense,"
    require_room(what, 8 * len(labels) * width, source.size, SPARSE_RATIO)
    X.resize(len(labels), width)
    y = None
    if any("," in text for text in every):
        held = sorted({*",".join(every).split(",")} - {""})
        if str(request.label) not in held and request.labelled:
            raise multi_label(held)
        y = np.array([str(request.label) in text.split(",") for text in labels.values()], np.int64)
        y = None if request.label is None else y
    elif any(labels.values()):
        require_no_choice(request)
        y = row_labels(labels, False, request)
    return Examples(X[:, first:].toarray(), y, [f"{first}:"], sparse=True)


def _parse(source: Source) -> tuple[Any, dict[int, str], int]:
    """The features from index 0, each row's label, and the first index."""
    from sklearn.datasets import load_svmlight_file  # which takes a second to load

    labels, rows, first = {}, io.BytesIO(), 1
    for at, line in enumerate(source.lines(), 1):
        text, _, comment = line.partition("#")
        first &= "indices are zero-based" not in comment  # as scikit-learn declares it
        if words := text.split():
            labels[at] = "" if ":" in words[0] else words.pop(0)
            rows.write(" ".join(["0", *words, "\n"]).encode())
    rows.seek(0)
    try:
        X = load_svmlight_file(rows, zero_based=True)[0]
    except OverflowError:
        raise ValueError("an index is too large; the size limit is 2147483647") from None
    except ValueError as error:
        raise ValueError(
            f"expected a label and index:value pairs in each row of {source.path.name} ({error})"
        ) from error
    exact(X.data, lambda: rows.getvalue().decode())
    return X, labels, int(first and not (X.indices == 0).any())
