"""LIBSVM and SVMlight files: a label, and then index:value for each feature that is not zero."""

import io

import numpy as np
from sklearn.datasets import load_svmlight_files

from ibfast._util.checks import require_memory
from ibfast.datasets._cells import number_labels
from ibfast.datasets._names import partner
from ibfast.datasets._request import Examples
from ibfast.datasets._source import Source


def read_libsvm(source: Source) -> Examples:
    """A training file and its test file are read together, since each may omit some features."""
    texts, other = ["".join(source.lines())], partner(source.path)
    if other:
        with Source(other, source.encoding) as second:
            texts.append("".join(second.lines()))
    try:
        found = load_svmlight_files([io.BytesIO(text.encode()) for text in texts], zero_based=True)
    except ValueError as error:
        beside = f", here and in {other.name}" if other else ""
        raise ValueError(
            f"expected one label and then index:value pairs in each row{beside} ({error})"
        ) from error
    first = 0 if any((part.indices == 0).any() for part in found[::2]) else 1
    require_memory("its table, made dense,", found[0].shape[0] * found[0].shape[1])
    X = found[0][:, first:].toarray()
    names = [f"{index}:" for index in range(first, first + X.shape[1])]
    return Examples(X, number_labels(np.asarray(found[1])), names, sparse=True)
