"""MATLAB's files, up to version 7."""

import dataclasses
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import NDArray

from ibfast._util.checks import require_memory
from ibfast.datasets._arrays import Archive
from ibfast.datasets._cells import number_labels
from ibfast.datasets._request import Examples, is_one_hot


def read_matlab(file: Any) -> Archive:
    try:
        found: dict[str, Any] = dict(scipy.io.loadmat(file))
    except NotImplementedError:
        raise ValueError("it is a v7.3 file, which is HDF5; save it again with -v7") from None
    except Exception as error:  # SciPy's parser raises errors of every type
        raise ValueError(f"it is a damaged MATLAB file ({error})") from error
    found = {name: value for name, value in found.items() if not name.startswith("__")}
    opaque = [name for name in found if isinstance(found[name], scipy.io.matlab.MatlabOpaque)]
    if opaque and len(found) - len(opaque) < 2:
        raise ValueError(
            "it holds a table, strings or categories, which only MATLAB can read; "
            "convert them with table2array or cellstr"
        )
    if len(found) == 1 and (only := next(iter(found.values()))).dtype.names and only.size == 1:
        found = {name: only[name].flat[0] for name in only.dtype.names}  # a structure's fields

    def read(name: str) -> NDArray[Any]:
        value = found[name]
        if hasattr(value, "toarray"):
            require_memory(f"{name}, made dense,", value.shape[0] * value.shape[1])
            value.tocsc().check_format()
            return np.asarray(value.toarray())
        if value.dtype == object and all(np.size(cell) == 1 for cell in value.flat):
            value = np.array([cell.item() for cell in value.flat])
        if value.dtype.kind not in "biufU":
            raise ValueError(f"{name} is not a real matrix or a list of labels; save it as one")
        return np.asarray(np.strings.rstrip(value) if value.dtype.kind == "U" else value)

    if "fea" in found:  # as in many sets of faces and documents
        found["features"] = found.pop("fea")
    return Archive(list(found), read, _by_rows)


def _by_rows(found: Examples) -> Examples:
    """MATLAB's users as often run their examples along the last axis. The labels show which."""
    X, y = found.X, found.y
    if y is None:
        return found
    y = y.ravel() if 1 in y.shape else y if is_one_hot(y) else y.T
    images = X.ndim == 4 and X.shape[0] == X.shape[1] and X.shape[2] in (1, 3)  # as SVHN's
    if X.shape[-1] == len(y) and (len(X) != len(y) or images):
        X = np.moveaxis(X, -1, 0)
    y = number_labels(y) if y.dtype.kind in "iuf" else y
    return dataclasses.replace(found, X=np.ascontiguousarray(X), y=y)
