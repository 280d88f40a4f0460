"""Reads examples and labels from a file."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from ibfast._base import checks
from ibfast._base.checks import Shape
from ibfast._base.labels import label_array, listing
from ibfast._base.storage import DAMAGE, PathLike

Arrays = tuple[NDArray[Any], NDArray[Any]]

_EXAMPLES = ("x", "images", "data", "features")
_LABELS = ("y", "label", "labels", "class", "target")


class NoSuchSplit(ValueError):
    """The file is sound, but has no test examples."""


def load(
    path: PathLike,
    *,
    label: str | None = None,
    classes: Sequence[Any] | None = None,
    split: str = "train",
    image_shape: Shape | None = None,
) -> Arrays:
    """Read examples and labels from an .npz file. Values are not rescaled.

    Parameters
    ----------
    path : str or path
        It holds `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, in any letter case.
    label : str, optional
        The name of the labels, if it is not `y`, `label`, `labels`, `class` or `target`.
    classes : sequence, optional
        Keep only the examples with these labels.
    split : {"train", "test"}
    image_shape : (int, int), optional
        Give each example this shape.

    Returns
    -------
    X : ndarray, shape (N, ...)
    y : ndarray, shape (N,)
    """
    checks.one_of("split", split, ("train", "test"))
    try:
        X, y = _read_npz(path, label, split)
        X = checks.real_array("X", X)
        if X.ndim < 2:
            raise ValueError(f"X has shape {X.shape}; expected one example per row")
        y = label_array(y, len(X))
    except NoSuchSplit:
        raise
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    if classes is not None:
        X, y = _only(classes, X, y)
    if image_shape is not None:
        shape = checks.example_shape("image_shape", image_shape)
        if math.prod(shape) != math.prod(X.shape[1:]):
            raise ValueError(f"image_shape is {shape}, but the examples have shape {X.shape[1:]}")
        X = X.reshape(len(X), *shape)
    return X, y


def _read_npz(path: PathLike, label: str | None, split: str) -> Arrays:
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            wanted = _EXAMPLES, _LABELS if label is None else (label,)
            X, y = (_entry(archive.files, names, split) for names in wanted)
            return archive[X], archive[y]
    except DAMAGE as error:
        raise ValueError(f"it is damaged, or not an .npz file ({error})") from error


def _entry(entries: list[str], names: Sequence[str], split: str) -> str:
    """The one entry that has one of these names, for this split."""
    forms = [f"{{}}_{split}", f"{split}_{{}}"] + ["{}"] * (split == "train")
    wanted = {form.format(name.lower()) for form in forms for name in names}
    found = [entry for entry in entries if entry.lower() in wanted]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"it holds {' and '.join(found)}; expected only one of them")
    if split == "test":
        raise NoSuchSplit(f"the file holds {', '.join(entries)}; expected {names[0]}_test too")
    raise ValueError(f"it holds {', '.join(entries)}; expected {names[0]} or {names[0]}_train")


def _only(classes: Sequence[Any], X: NDArray[Any], y: NDArray[Any]) -> Arrays:
    if isinstance(classes, str) or np.ndim(classes) != 1 or len(classes) == 0:
        raise TypeError(f"classes is {classes!r}; expected a list of labels")
    chosen = np.zeros(len(y), bool)
    for name in classes:
        members = _members(name, y)
        if not members.any():
            raise ValueError(f"no example has class {name!r}; there are {listing(np.unique(y))}")
        chosen |= members
    return X[chosen], y[chosen]


def _members(name: Any, y: NDArray[Any]) -> NDArray[np.bool_]:
    """Which labels are `name`, which a command line gives as text whatever their type."""
    try:
        members: NDArray[np.bool_] = y == (str(name) if y.dtype.kind == "U" else float(name))
    except ValueError:
        members = y.astype(str) == name
    return members
