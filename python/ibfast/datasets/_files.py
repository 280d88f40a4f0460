"""Gathers examples and their labels from the files that hold them."""

import contextlib
import dataclasses
import lzma
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.storage import DAMAGE
from ibfast.datasets import _names
from ibfast.datasets._arrays import Archive
from ibfast.datasets._columns import examples_of, labels_of
from ibfast.datasets._formats import read_content
from ibfast.datasets._request import Examples, NoSuchSplit, Request, option
from ibfast.datasets._source import NAME_ENCODING, Source
from ibfast.datasets._table import Table

# What no Western word has, but other code pages give when they are read as Windows-1252.
_GARBLED = re.compile(r"[^\0-\x7f€]{3}|^[^\0-\x7f€]{2}$|\w[\u201a\u201e\u2020\u2021]|\w\u201d\w")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn any fault in a file's content into one kind of error, which names the file."""
    try:
        yield
    except (*DAMAGE, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.filename:  # it could not be opened
            raise
        raise ValueError(f"cannot read {path}: it is cut or damaged ({error})") from error
    except (TypeError, ValueError) as error:
        kind = NoSuchSplit if isinstance(error, NoSuchSplit) else ValueError
        raise kind(f"cannot read {path}: {error}") from error


@contextlib.contextmanager
def _opened(path: Path, request: Request) -> Iterator[Source]:
    with naming(path), Source(path, request.encoding) as source:
        try:
            yield source
        except ValueError as error:
            if source.is_guess and not str(error).isascii():
                raise ValueError(f"{error}. If those letters are wrong, {NAME_ENCODING}") from error
            raise


def read_examples(path: Path, labels: Path | None, request: Request) -> Examples:
    with naming(path):
        files = _names.data_files(path, request.split)
    labels = labels or (_names.idx_labels(files[0]) if files else None)
    own = dataclasses.replace(request, labelled=False) if labels else request
    if not files:
        from ibfast.datasets._images import read_images

        with naming(path):
            found = read_images(path, own)
    elif len(files) == 1:
        found = _read_file(files[0], own)
    else:
        batches = [_read_file(file, own) for file in files]
        X, y = zip(*((batch.X, batch.y) for batch in batches), strict=True)
        found = Examples(np.concatenate(X), np.concatenate(y))
    return found if labels is None else _with_labels(found, labels, request)


def _read_file(path: Path, request: Request) -> Examples:
    if _names.is_test_file(path) and path.suffix != ".npz":  # it sets no test examples apart
        request = dataclasses.replace(request, split="train")
    with _opened(path, request) as source:
        content = read_content(source, request)
        if isinstance(content, Table):
            found = examples_of(content, request, bool(re.search(r"_(TRAIN|TEST)\b", path.name)))
        elif isinstance(content, Examples):
            if len(request.ignore):
                raise ValueError(f"it is no table, and has no columns for {option('ignore')}")
            found = content
        elif not isinstance(content, Archive):
            found = _from_matrix(content, request)
        elif len(content.names) == 1 and request.split == "train":
            found = content.arrange(_from_matrix(content.read(content.names[0]), request))
        else:
            found = content.examples(request)
        if found.y is None and request.labelled:
            raise ValueError(f"it has no labels; give their file with {option('labels')}")
    words = set(found.y.tolist()) if source.is_guess and found.y is not None else ()
    if garbled := sorted(filter(_GARBLED.search, map(str, words))):
        doubt = f"as Windows-1252, it has the label {garbled[0]!r}; if wrongly, {NAME_ENCODING}"
        return dataclasses.replace(found, doubts=(*found.doubts, doubt))
    return found


def _from_matrix(array: NDArray[Any], request: Request) -> Examples:
    is_table = array.ndim == 2 and array.size > 0 and array.dtype.kind in "biuf"
    if not request.labelled and not (is_table and array.shape[1] - 1 == request.width):
        return Examples(array, None)
    if not is_table or request.label is None:
        column = f", or their column's position with {option('label')}" * is_table
        raise ValueError(
            f"it holds one array; give the labels' file with {option('labels')}{column}"
        )
    rows, worded = range(1, len(array) + 1), range(array.shape[1]) if array.dtype == bool else ()
    table = Table(None, array.astype(float), lambda at: list(map(str, array[:, at])), rows, worded)
    return examples_of(table, request)


def _with_labels(found: Examples, path: Path, request: Request) -> Examples:
    request = dataclasses.replace(
        request, header=None, index=None, ignore=(), sheet=None, labelled=True, width=None
    )
    with _opened(path, request) as source:
        y = read_content(source, dataclasses.replace(request, split="train"))
        if isinstance(y, Examples):
            raise ValueError("it holds examples; expected labels alone")
        if isinstance(y, Archive):
            alone = y.read(y.names[0]) if len(y.names) == 1 else y.labels(request)
            return y.arrange(dataclasses.replace(found, y=alone))
        y = labels_of(y, request) if isinstance(y, Table) else y
    # In a lone column of text, only the count shows that the first is a name.
    named = y.dtype.kind == "U" and y.shape == (len(found.X) + 1,) and y[0] not in y[1:]
    return dataclasses.replace(found, y=y[1:] if named else y)
