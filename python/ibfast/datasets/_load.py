"""Reads examples and labels from a file."""

from __future__ import annotations

import dataclasses
import math
import numbers
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.labels import label_array, listing
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast._util.storage import PathLike
from ibfast.datasets._align import widened
from ibfast.datasets._files import naming, read_examples
from ibfast.datasets._request import DROP, Examples, Request, is_one_hot

Arrays = tuple[NDArray[Any], NDArray[Any]]


def load(
    path: PathLike,
    *,
    label: str | int | None = None,
    labels: PathLike | None = None,
    classes: Sequence[Any] | None = None,
    split: str = "train",
    image_shape: Shape | None = None,
    header: bool | None = None,
    index: bool | None = None,
    ignore: Sequence[str | int] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    missing: str = "error",
    sheet: str | None = None,
) -> Arrays:
    """Read examples and labels from a file or a folder, unscaled.

    The formats are .npz, .npy, MATLAB, IDX, CIFAR's binary batches, delimited text, Excel, Parquet,
    ARFF, LIBSVM, .ts, and images in a subfolder for each class.

    Where a file can be read in two ways, the error names the option that settles it.

    Parameters
    ----------
    path : str or path
        A file, compressed or not, or the folder of a data set.
    label : str or int, optional
        The labels' name, or their column's position from 0. By default they are called `label`,
        `class`, `target` or `y`.
    labels : str or path, optional
        A second file, which holds the labels.
    classes : sequence, optional
        Keep only the examples with these labels.
    split : {"train", "test"}
        Of a file that holds both, or of files and folders that have their usual names.
    image_shape : tuple of int, optional
        Give each example this shape.
    header, index : bool, optional
        Whether a table has a row of names, and a first column that only identifies its rows.
    ignore : sequence of str or int
        Columns to leave out.
    decimal : {".", ","}, optional
    encoding : str, optional
        Of text that is neither Unicode nor Windows-1252.
    missing : {"error", "drop"}
        What to do about an example that lacks a value. A warning says how many were dropped.
        NaN features of NumPy, MATLAB and LIBSVM files are otherwise kept.
    sheet : str, optional
        Of a workbook in which several sheets hold numbers.

    Returns
    -------
    X : ndarray, shape (N, ...)
    y : ndarray, shape (N,)
    """
    request = Request(label, split, header, index, ignore, decimal, encoding, missing, sheet)
    found = load_examples(path, labels, request, image_shape)
    assert found.y is not None
    return (found.X, found.y) if classes is None else only(classes, found.X, found.y)


def load_examples(
    path: PathLike, labels: PathLike | None, request: Request, image_shape: Shape | None
) -> Examples:
    _check(request)
    found = read_examples(Path(path), None if labels is None else Path(labels), request)
    with naming(Path(path)):
        X = checks.real_array("X", found.X)
        if X.ndim < 2 or X.size == 0:
            raise ValueError(f"X has shape {X.shape}; expected one example per row")
        found = _complete(dataclasses.replace(found, X=X), request)
    for doubt in found.doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=3)
    if image_shape is None:
        return found
    shape, X = checks.example_shape("image_shape", image_shape), found.X
    X = widened(X, math.prod(shape)) if found.sparse else X
    if math.prod(shape) != math.prod(X.shape[1:]):
        raise ValueError(f"image_shape is {shape}, but the examples have shape {X.shape[1:]}")
    return dataclasses.replace(found, X=X.reshape(len(X), *shape))


def _complete(found: Examples, request: Request) -> Examples:
    """With checked labels, and without the examples that lack a value if those are to go."""
    X, y = found.X, found.y
    if y is not None and is_one_hot(y):
        y = y.argmax(axis=1)
    gaps = np.zeros(len(X), bool)
    if request.missing == "drop":
        gaps |= np.isnan(X).any(axis=tuple(range(1, X.ndim)))
    if y is not None and y.shape in ((len(X),), (len(X), 1)):
        gaps |= (y != y).ravel()
    elif y is not None:
        label_array(y, len(X))  # which refuses its shape
    if gaps.all():
        raise ValueError("every example lacks a value")
    if gaps.any() and request.missing == "error":
        raise ValueError(f"example {gaps.argmax()}, counted from 0, has NaN for a label; {DROP}")
    if gaps.any():
        report = f"dropped {gaps.sum()} of {len(X)} rows, which have missing values"
        kept = np.flatnonzero(~gaps)
        X, y = X[kept], None if y is None else y[kept]
        found = dataclasses.replace(found, kept=kept, doubts=(*found.doubts, report))
    return dataclasses.replace(found, X=X, y=None if y is None else label_array(y, len(X)))


def _check(request: Request) -> None:
    checks.one_of("split", request.split, ("train", "test"))
    checks.one_of("header", request.header, (None, True, False))
    checks.one_of("index", request.index, (None, True, False))
    checks.one_of("decimal", request.decimal, (None, ".", ","))
    checks.one_of("missing", request.missing, ("error", "drop"))
    if request.sheet is not None:
        checks.instance("sheet", request.sheet, str, "a sheet's name")
    if isinstance(request.ignore, str) or np.ndim(request.ignore) != 1:
        raise TypeError(f"ignore is {request.ignore!r}; expected a list of columns")
    if not isinstance(request.label, str | numbers.Integral | None):
        raise TypeError(f"label is {request.label!r:.60}; expected a name or a position")
    try:
        "text".encode(request.encoding or "ascii")
    except LookupError:
        raise ValueError(
            f"encoding is {request.encoding!r}; expected one such as 'cp1250'"
        ) from None


def only(classes: Sequence[Any], X: NDArray[Any], y: NDArray[Any]) -> Arrays:
    if isinstance(classes, str) or np.ndim(classes) != 1 or len(classes) == 0:
        raise TypeError(f"classes is {classes!r}; expected a list of labels")
    chosen = np.zeros(len(y), bool)
    for name in classes:
        found = members(name, y)
        if not found.any():
            raise ValueError(f"no example has class {name!r}; there are {listing(np.unique(y))}")
        chosen |= found
    return X[chosen], y[chosen]


def members(name: Any, y: NDArray[Any]) -> NDArray[np.bool_]:
    """Which labels are `name`, which a command line gives as text whatever their type."""
    try:
        return np.asarray(y == (str(name) if y.dtype.kind == "U" else float(name)))
    except ValueError:
        return np.asarray(np.strings.lower(y.astype(str)) == name.lower())
