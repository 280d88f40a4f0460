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
from ibfast.datasets._formats import Content, read_content
from ibfast.datasets._request import DROP, Examples, NoSuchSplit, Request, option
from ibfast.datasets._source import NAME_ENCODING, Source
from ibfast.datasets._table import Table, kinds_of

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
    with Source(path, request.encoding) as source, naming(path):
        try:
            yield source
        except ValueError as error:
            if source.is_guess and not str(error).isascii():
                raise ValueError(f"{error}. If those letters are wrong, {NAME_ENCODING}") from error
            raise


def read_examples(path: Path, labels: Path | None, request: Request) -> Examples:
    own = dataclasses.replace(request, labelled=False) if labels else request
    found = (_read_folder if path.is_dir() else _read_file)(path, own, labels is None)
    return found if labels is None else _with_labels(found, labels, request)


def _read_folder(path: Path, request: Request, seek_labels: bool) -> Examples:
    with naming(path):
        if not (files := _names.training_files(path)):
            from ibfast.datasets._images import read_images

            return read_images(path, request)
    if len(files) == 1 or request.split == "test":
        return _read_file(files[0], request, seek_labels)
    batches = [_read_file(file, request, seek_labels) for file in files]
    X, y = zip(*((batch.X, batch.y) for batch in batches), strict=True)
    return Examples(np.concatenate(X), np.concatenate(y))


def _read_file(path: Path, request: Request, seek_labels: bool) -> Examples:
    path = _names.test_file(path) or path if request.split == "test" else path
    with _opened(path, request) as source:
        content, request = _read_split(source, request)
        labels = _names.idx_labels(path) if seek_labels else None
        if isinstance(content, Archive):
            found = _from_archive(content, request)
        elif isinstance(content, Table):
            found = examples_of(content, request, bool(re.search(r"_(TRAIN|TEST)\b", path.name)))
        elif isinstance(content, Examples):
            if len(request.ignore):
                raise ValueError(f"it is no table, and has no columns for {option('ignore')}")
            found = _without_nan(content, request)
        elif labels is None:
            found = _from_matrix(content, request)
        else:
            found = Examples(content, None)
    if labels and isinstance(content, np.ndarray):
        return _with_labels(found, labels, request)
    if source.is_guess and found.y is not None and found.y.dtype.kind == "U":
        for label in filter(_GARBLED.search, np.unique(np.asarray(found.y)).tolist()):
            doubt = (
                f"as Windows-1252, it has the label {label!r}. If that is wrong, {NAME_ENCODING}"
            )
            return dataclasses.replace(found, doubts=(*found.doubts, doubt))
    return found


def _read_split(source: Source, request: Request) -> tuple[Content, Request]:
    """A file that is named as a test file needs no test examples set apart inside it."""
    whole = dataclasses.replace(request, split="train")
    if request.split == "train" or not _names.is_test_file(source.path):
        return read_content(source, request), request
    content = read_content(source, whole)
    apart = isinstance(content, Archive) and content.find(content.example_names, "test")
    return content, request if apart else whole


def _from_archive(archive: Archive, request: Request) -> Examples:
    if len(archive.names) == 1 and request.split == "train":
        found = _from_matrix(archive.read(archive.names[0]), request)
    else:
        X = archive.require(archive.example_names, request.split)
        wanted = request.labelled or archive.find(archive.label_names(request.label), request.split)
        found = Examples(X, archive.labels(request) if wanted else None)
    if not archive.matlab:
        return found
    from ibfast.datasets._matlab import by_rows

    return _without_nan(by_rows(found), request)


def _without_nan(found: Examples, request: Request) -> Examples:
    if request.missing == "error" and found.X.dtype.kind == "f":
        gaps = np.isnan(found.X).any(axis=tuple(range(1, found.X.ndim)))
        if gaps.any():
            raise ValueError(f"example {gaps.argmax()}, counted from 0, holds NaN; {DROP}")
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
    numbers = array.astype(float)
    kinds, rows = kinds_of(numbers, array.dtype == bool), range(1, len(array) + 1)
    table = Table(None, numbers, kinds, lambda at: list(map(str, array[:, at])), rows)
    return examples_of(table, request)


def _with_labels(found: Examples, path: Path, request: Request) -> Examples:
    request = dataclasses.replace(
        request, header=None, index=None, ignore=(), sheet=None, labelled=True, width=None
    )
    with _opened(path, request) as source:
        y = read_content(source, dataclasses.replace(request, split="train"))
        if isinstance(y, Table):
            y = labels_of(y, request)
        elif isinstance(y, Archive):
            matlab, y = y.matlab, y.read(y.names[0]) if len(y.names) == 1 else y.labels(request)
            if matlab:
                from ibfast.datasets._matlab import by_rows

                return by_rows(dataclasses.replace(found, y=y))
        elif isinstance(y, Examples):
            raise ValueError("it holds examples; expected labels alone")
    # In a lone column of text, only the count shows that the first is a name.
    named = y.dtype.kind == "U" and y.shape == (len(found.X) + 1,) and y[0] not in y[1:]
    return dataclasses.replace(found, y=y[1:] if named else y)
