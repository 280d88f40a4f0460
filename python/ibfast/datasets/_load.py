"""Reads examples and labels from a file."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.labels import label_array, listing
from ibfast._util import checks
from ibfast._util.checks import Shape
from ibfast._util.storage import PathLike
from ibfast.datasets._align import aligned, widened
from ibfast.datasets._files import naming, read_examples
from ibfast.datasets._labels import coded, from_one_hot, integers
from ibfast.datasets._missing import complete
from ibfast.datasets._request import Examples, Request, clean, option, plain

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
    example_axis: int | None = None,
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
        A second file, which holds the labels. They are matched by name to examples that have one.
    classes : sequence, optional
        Keep only the examples with these labels.
    split : {"train", "test"}
        Of a file that holds both, or of files and folders that have their usual names.
    image_shape : tuple of int, optional
        Give each example this shape.
    header, index : bool, optional
        Whether a table has a row of names, and a first column that only identifies its rows.
        With `index=False`, no column is taken for an index.
    ignore : sequence of str or int
        Columns to leave out.
    decimal : {".", ","}, optional
    encoding : str, optional
        Of text that is neither Unicode nor Windows-1252.
    missing : {"error", "drop", "keep"}
        What to do about an example that lacks a value. A warning says how many were dropped.
        "keep" leaves NaN among the features, and takes a label such as NA for a class.
    sheet : str, optional
        Of a workbook in which several sheets hold numbers.
    example_axis : {0, -1}, optional
        Whether an array's examples run along its first axis or its last.

    Returns
    -------
    X : ndarray, shape (N, ...)
    y : ndarray, shape (N,)
    """
    request = Request(
        label, split, header, index, ignore, decimal, encoding, missing, sheet, example_axis
    )
    found = load_examples(path, labels, request, image_shape)
    assert found.y is not None
    X = found.X
    if split == "test" and found.columns and not found.sparse:
        X = _in_training_order(found, Path(path), request)
    return (X, found.y) if classes is None else only(classes, X, found.y)


def _in_training_order(found: Examples, path: Path, request: Request) -> NDArray[Any]:
    """Arrays have no names, so a test split's columns must come as the training split's do."""
    asked = replace(request, split="train", sheet=None, labelled=False, glance=True)
    try:
        names = read_examples(path, None, asked).columns
    except ValueError:  # a training split that cannot be read has no order to keep
        return found.X
    own = {plain(name): name for name in found.columns or ()}
    if names and (new := [own[name] for name in sorted(own.keys() - map(plain, names))]):
        raise ValueError(
            f"the training split of {path} lacks the test split's columns {listing(np.array(new))};"
            f" give them the same names, or leave them out with {option('ignore')}"
        )
    shared = names and [name for name in names if plain(name) in own]
    return aligned(found, found.X.shape[1:], shared, path)


def load_examples(
    path: PathLike, labels: PathLike | None, request: Request, image_shape: Shape | None
) -> Examples:
    _check(request)
    whole = read_examples(Path(path), None if labels is None else Path(labels), request)
    with naming(Path(path)):
        found = _checked(whole, request)
    if dropped := len(whole.X) - len(found.X) + found.absent:
        report = f"dropped {dropped} of {len(found.X) + dropped} rows, which have missing values"
        warnings.warn(f"{path}: {report}", stacklevel=3)
    if image_shape is None:
        return found
    shape, X = checks.example_shape("image_shape", image_shape), found.X
    X = widened(X, math.prod(shape)) if found.sparse else X
    if math.prod(shape) != math.prod(X.shape[1:]):
        raise ValueError(f"image_shape is {shape}, but the examples have shape {X.shape[1:]}")
    return replace(found, X=X.reshape(len(X), *shape))


def _checked(found: Examples, request: Request) -> Examples:
    """Whatever the format: with finite values, and one label for each example."""
    X, y = checks.real_array("X", found.X), found.y
    if X.ndim < 2 or X.size == 0:
        raise ValueError(f"X has shape {X.shape}; expected one example per row")
    if y is not None and (y := from_one_hot(y)).shape not in ((len(X),), (len(X), 1)):
        label_array(y, len(X))  # which refuses its shape
    axes = tuple(range(1, X.ndim))
    if (infinite := np.isinf(np.fmax.reduce(X, axes)) | np.isinf(np.fmin.reduce(X, axes))).any():
        raise ValueError(f"example {infinite.argmax()}, counted from 0, holds infinity")
    found = complete(replace(found, X=X, y=y), request)
    if (y := found.y) is not None and isinstance(y.flat[0], str | bytes):
        words, codes = coded(w.decode() if isinstance(w, bytes) else w for w in y.flat)
        y = y if y.dtype == words.dtype and {*y.flat} == {*words} else words[codes]  # spares a copy
    return replace(found, y=None if y is None else label_array(y, len(y)))


def _check(request: Request) -> None:
    checks.one_of("split", request.split, ("train", "test"))
    checks.one_of("header", request.header, (None, True, False))
    checks.one_of("index", request.index, (None, True, False))
    checks.one_of("decimal", request.decimal, (None, ".", ","))
    checks.one_of("missing", request.missing, ("error", "drop", "keep"))
    checks.one_of("example_axis", request.example_axis, (None, 0, -1))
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
    if y.dtype.kind == "U":
        return np.asarray(y == (clean(str(name)) or name))
    if y.dtype.kind in "iu" and (whole := integers([str(name)])) is not None:
        return np.asarray(y == whole[0])  # since a float would lose digits
    try:
        return np.asarray(y == float(name))
    except ValueError:
        return np.asarray(np.strings.lower(y.astype(str)) == name.lower())
