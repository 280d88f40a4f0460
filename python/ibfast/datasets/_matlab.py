"""MATLAB's files, up to version 7."""

import io
import warnings
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import NDArray

from ibfast.datasets._arrays import Archive
from ibfast.datasets._limits import SPARSE_RATIO, isolated, require_room
from ibfast.datasets._source import Source


def read_matlab(source: Source) -> Archive:
    found = isolated(source.size, _variables, source.read())  # a damaged file can crash SciPy

    def read(name: str) -> NDArray[Any]:
        value = found[name]
        if hasattr(value, "toarray"):
            needed = 8 * value.shape[0] * value.shape[1]
            require_room(f"{name}, made dense,", needed, source.size, SPARSE_RATIO)
            value.check_format()
            value = value.toarray()
        if value.dtype == object and all(np.size(cell) <= 1 for cell in value.flat):
            value = np.array([cell.item() if cell.size else "" for cell in value.flat], object)
            value = value if all(isinstance(cell, str) for cell in value) else np.array([*value])
        elif value.dtype.kind not in "biufU":
            raise ValueError(f"{name} is not a real matrix or a list of labels; save it as one")
        return np.asarray(value)

    return Archive(list(found), read, matlab=True)


def _variables(data: bytes) -> dict[str, Any]:
    def load(declared: bool) -> dict[str, Any]:
        """MATLAB stores whole doubles as bytes. Their declared class turns them back."""
        file: Any = io.BytesIO(data)
        found = scipy.io.loadmat(file, mat_dtype=declared, spmatrix=False)
        variables: dict[str, Any] = {k: v for k, v in found.items() if not k.startswith("__")}
        opaque = [v for v in variables.values() if isinstance(v, scipy.io.matlab.MatlabOpaque)]
        if opaque and len(variables) - len(opaque) < 2:
            raise TypeError("only MATLAB reads tables and strings; use table2array or cellstr")
        only: Any = variables[min(variables)] if len(variables) == 1 else np.empty(0)
        if only.dtype.names and only.size == 1:
            return {name: only[name].flat[0] for name in only.dtype.names}  # a structure's fields
        return variables

    try:
        with warnings.catch_warnings(record=True, action="always") as raised:
            found = load(True)
        # The declared class is real, so SciPy drops imaginary parts with a warning.
        stored = load(False) if raised else {}
        return found | {name: value for name, value in stored.items() if value.dtype.kind == "c"}
    except NotImplementedError:
        raise ValueError("it is a v7.3 file, which is HDF5; save it again with -v7") from None
    except MemoryError:
        raise
    except Exception as error:  # SciPy's parser raises errors of every type
        raise ValueError(f"it is a damaged or unreadable MATLAB file ({error})") from error
