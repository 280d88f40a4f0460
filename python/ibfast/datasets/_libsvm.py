"""LIBSVM and SVMlight files: a label, and then index:value for each feature that is not zero."""

import io
import itertools
import re

import numpy as np

from ibfast._util.checks import require_memory
from ibfast.datasets._names import partner
from ibfast.datasets._request import Examples, number_labels
from ibfast.datasets._source import Source

_ROW = re.compile(r"([-+.,\deE]+|nan)(\s+qid:\d+)?(\s+\d+:[-+.\w]+)*+", re.IGNORECASE)


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def is_libsvm(source: Source) -> bool:
    """The first rows may be labels alone, of examples that are all zero."""
    for row in itertools.islice(filter(None, map(_content, source.lines())), 1000):
        if (matches := _ROW.fullmatch(row)) is None or ":" in row:
            return matches is not None
    return False


def read_libsvm(source: Source) -> Examples:
    """A training file and its test file are read together, since each may omit some features."""
    from sklearn.datasets import load_svmlight_files

    files = [_checked(source)]
    if other := partner(source.path):
        with Source(other, source.encoding) as second:
            try:
                files += [_checked(second)] if is_libsvm(second) else []
            except ValueError as error:
                raise ValueError(f"in {other.name}, which belongs with it, {error}") from None
    found = load_svmlight_files(files, zero_based=True)
    first = 0 if any((part.indices == 0).any() for part in found[::2]) else 1
    require_memory("its table, made dense,", found[0].shape[0] * found[0].shape[1])
    X = found[0][:, first:].toarray()
    names = [f"{index}:" for index in range(first, first + X.shape[1])]
    return Examples(X, number_labels(np.asarray(found[1])), names, sparse=True)


def _checked(source: Source) -> io.BytesIO:
    """The rows, as scikit-learn wants them. Its own errors name no row."""
    file = io.BytesIO()
    for at, row in enumerate(map(_content, source.lines()), 1):
        if row and not (found := _ROW.fullmatch(row)):
            raise ValueError(f"row {at} is {row!r:.40}; expected a label, then index:value pairs")
        if row and found and "," in found[1]:
            raise ValueError(f"row {at} has the labels {found[1]}; expected one for each example")
        file.write(f"{row}\n".encode())
    file.seek(0)
    return file
