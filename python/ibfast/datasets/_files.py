"""Gathers examples and their labels from the files that hold them."""

import contextlib
import lzma
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.storage import DAMAGE
from ibfast.datasets import _names
from ibfast.datasets._arrays import Archive
from ibfast.datasets._formats import Content, read_content
from ibfast.datasets._labels import EXACT, from_one_hot, number_labels
from ibfast.datasets._request import NAME_ENCODING, Examples, NoSuchSplit, Request, option
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table

_NO_TABLE = f"it is no table, and has no columns for {option('ignore')}"
_TABLE_OPTIONS: tuple[str, ...] = ("header", "index", "ignore", "sheet")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn any fault in a file's content into one kind of error, which names the file."""
    try:
        yield
    except MemoryError as error:
        raise ValueError(f"cannot read {path}: it is too large for the free memory") from error
    except (TypeError, ValueError, ChildProcessError) as error:
        kind = NoSuchSplit if isinstance(error, NoSuchSplit) else ValueError
        raise kind(f"cannot read {path}: {error}") from error
    except (*DAMAGE, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.filename:  # it could not be opened
            raise
        raise ValueError(f"cannot read {path}: it is cut or damaged ({error})") from error


@contextlib.contextmanager
def _opened(path: Path, request: Request, whole: bool) -> Iterator[tuple[Content, Request]]:
    """`whole` says that if the file sets no test examples apart, all that it holds are such."""
    with naming(path):
        source = None if path.is_dir() else Source(path, request.encoding)

        def read(split: str) -> Content:
            if source is not None:
                return read_content(source, replace(request, split=split))
            from ibfast.datasets._folders import read_folder

            return read_folder(path, replace(request, split=split))

        try:
            try:
                content = read(request.split)
            except NoSuchSplit:
                if not whole:
                    raise
                content = read("train")
            yield content, replace(request, guessed=bool(source and source.guessed))
        except ValueError as error:
            if source and source.guessed and NAME_ENCODING not in str(error):
                raise ValueError(f"{error}. If it is not Windows-1252, {NAME_ENCODING}") from error
            raise


def read_examples(path: Path, labels: Path | None, request: Request) -> Examples:
    with naming(path):
        files = _names.data_files(path, request.split) or [path]
    labels = labels or _names.idx_labels(files[0])
    # A test file that was given, or that lies beside the training file, needs no test split.
    whole = _names.is_test_file(files[0]) or (files != [path] and path.is_file())
    if len(files) == 1:
        return _read_file(files[0], labels, request, whole)
    batches = [_read_file(file, None, request, whole) for file in files]
    X, y = zip(*((batch.X, batch.y) for batch in batches), strict=True)
    found = Examples(np.concatenate(X), np.concatenate(y))
    return _with_labels(found, labels, request, _TABLE_OPTIONS) if labels else found


def _read_file(path: Path, labels: Path | None, asked: Request, whole: bool) -> Examples:
    request = replace(asked, labelled=False) if labels else asked
    spare = _TABLE_OPTIONS  # those that the examples have no use for serve their labels
    with _opened(path, request, whole) as (content, request):
        matlab = isinstance(content, Archive) and content.matlab
        if request.example_axis == -1 and isinstance(content, Table | Examples):
            raise ValueError(f"it is no array, and has no use for {option('example_axis')}")
        if isinstance(content, Archive):
            alone = len(content.names) == 1
            content = content.read(content.names[0]) if alone else content.examples(request)
        if isinstance(content, np.ndarray):
            content = _from_matrix(content, request)
        if isinstance(content, Table):
            from ibfast.datasets._columns import examples_of

            found = examples_of(content, request, _names.is_ucr(path))
            spare = () if _names.holds_both(path) else ("sheet",)
        elif len(request.ignore) and not labels:
            raise ValueError(_NO_TABLE)
        else:
            found = content
        if found.y is None and request.labelled:
            raise ValueError(f"it has no labels; give their file with {option('labels')}")
    found = _with_labels(found, labels, asked, spare) if labels else found
    with naming(path):
        return found if isinstance(content, Table) else _by_rows(found, matlab, request)


def _from_matrix(array: NDArray[Any], request: Request) -> Examples | Table:
    is_table = array.ndim == 2 and array.size > 0 and array.dtype.kind in "biuf"
    rows = array.T if request.example_axis == -1 else array
    if not request.labelled and not (is_table and rows.shape[1] - 1 == request.width):
        return Examples(array, None)
    if not is_table or request.label is None:
        column = f", or their column's position with {option('label')}" * is_table
        raise ValueError(
            f"it holds one array; give the labels' file with {option('labels')}{column}"
        )
    numbers, worded = rows.astype(float), range(rows.shape[1] if rows.dtype == bool else 0)
    if rows.dtype.kind in "iu":
        numbers[np.abs(numbers) >= EXACT] = np.inf  # as for text whose digits would be lost
    return Table(None, numbers, lambda at: map(str, rows[:, at]), range(1, len(rows) + 1), worded)


def _with_labels(found: Examples, path: Path, asked: Request, spare: tuple[str, ...]) -> Examples:
    from ibfast.datasets._join import with_array, with_table
    from ibfast.datasets._parquet import typed_table

    shared = ("label", "split", "decimal", "encoding", "missing", *spare)
    request = Request(**{name: getattr(asked, name) for name in shared}, alone=True)
    path = (request.split == "test" and path.is_file() and _names.test_file(path)) or path
    with _opened(path, request, whole=True) as (content, request):
        if isinstance(content, Examples):
            raise ValueError("it holds examples; expected labels alone")
        names = [path.name, *(content.names if isinstance(content, Archive) else ())]
        if request.split == "test" and set(_names.splits_of(" ".join(names))) == {"train"}:
            raise ValueError("it is named for training; give the test examples' labels")
        if isinstance(content, Table):
            return with_table(found, content, request, asked.header)
        if len(request.ignore):
            raise ValueError(_NO_TABLE)
        if not isinstance(content, Archive):
            return with_array(found, content, None, request)
        if len(content.names) == 1:
            y: Any = content.read(content.names[0])
        else:  # among several arrays, only a name shows the test labels
            content = content.of(request.split)
            y = content.labels(request)
        y = _matlab_labels(y) if content.matlab else y
        readers = content.ids([len(y)]) if found.keys else {}
        ids = [(name, names) for name, read in readers.items() if (names := read())]
        return with_array(found, y, typed_table(ids, request) if ids else None, request)


def _matlab_labels(y: NDArray[Any]) -> NDArray[Any]:
    y = y.ravel() if 1 in y.shape else from_one_hot(from_one_hot(y).T)
    return number_labels(y) if y.dtype.kind in "iuf" else y


def _by_rows(found: Examples, matlab: bool, request: Request) -> Examples:
    """With the examples along the first axis. In MATLAB's files, the labels' count shows theirs."""
    X, y, axis = found.X, found.y, request.example_axis
    y = _matlab_labels(y) if matlab and y is not None else y
    if axis is None and matlab and y is not None and X.ndim > 1 and X.shape[-1] == len(y):
        images = X.ndim == 4 and X.shape[0] == X.shape[1] and X.shape[2] in (1, 3)  # as SVHN's
        if len(X) == len(y) and not images and not np.array_equal(X, np.moveaxis(X, -1, 0)):
            raise ValueError(
                f"its examples of shape {X.shape} are ambiguous: they may be rows or columns; give "
                f"{option('example_axis', 0)} or {option('example_axis', -1)}"
            )
        axis = -1
    X = np.moveaxis(X, -1, 0) if axis == -1 and X.ndim else X
    return replace(found, X=np.ascontiguousarray(X) if matlab or axis else X, y=y)
