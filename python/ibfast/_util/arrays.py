"""Turns what users hold into NumPy arrays: lists, masked and sparse arrays, and pandas tables.

Libraries are looked up among those already loaded, since no object of any other can exist.
"""

import math
import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util.limits import SMALL_JOB, require_memory

_MOST_AXES = 64  # NumPy's limit, which also ends the descent into a list that holds itself


def dense(name: str, value: Any) -> NDArray[Any]:
    """Return `value` as a plain array of any dtype, if it hides nothing and fits in memory."""
    array = value if type(value) is np.ndarray else _converted(name, value)
    # A broadcast array takes no room, but any use of it would copy it or scan it for hours.
    if array.size > SMALL_JOB and 0 in array.strides and not array.flags.forc:
        require_memory(f"{name} of shape {array.shape}", array.size)
    return array


def real_array(name: str, value: object) -> NDArray[Any]:
    """Return `value` as real numbers that float64 can hold, without a copy where it already is."""
    array = dense(name, value)
    kind = array.dtype.kind
    if kind in "biuf" and array.itemsize <= 8:
        return array
    if kind not in "fO":
        raise TypeError(f"{name} has dtype {array.dtype}; expected real numbers")
    require_memory(f"{name} in float64", array.size)
    if kind == "O":
        _require_numbers(name, array)
    try:
        with np.errstate(over="raise", under="ignore"):
            return array.astype(np.float64)
    except (OverflowError, FloatingPointError):
        index = next(i for i, number in enumerate(array.flat) if overflows(number))
        raise ValueError(
            f"{name} holds a number too large for float64{in_row(array, index)}; "
            "expected at most 1.8e308 in size"
        ) from None


def overflows(number: Any) -> bool:
    """Whether a finite number, such as a Python int or a long double, is infinite in float64."""
    try:
        return math.isinf(number) and abs(number) != math.inf
    except OverflowError:
        return True


def in_row(array: NDArray[Any], index: int | np.integer[Any]) -> str:
    """Words that place the entry with this flat index."""
    return f" in row {index // (array.size // len(array))}" if array.ndim else ""


def _converted(name: str, value: Any) -> NDArray[Any]:
    sparse, pandas = sys.modules.get("scipy.sparse"), sys.modules.get("pandas")
    if isinstance(value, list | tuple | range):
        require_memory(f"{name} as an array", _nested_size(value))
    elif sparse and sparse.issparse(value):
        job = f"{name} of shape {value.shape} is sparse, and its dense form"
        require_memory(job, math.prod(value.shape) * value.dtype.itemsize / 8)
        return np.asarray(value.toarray())
    elif pandas and isinstance(value, pandas.DataFrame):
        dtypes = set(value.dtypes)
        if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return _extended_table(name, value, {dtype.kind for dtype in dtypes})
    if "numpy.ma" in sys.modules and _is_masked(value):
        rows = enumerate(value if getattr(value, "ndim", 1) else ())
        where = next((f" in row {i}" for i, row in rows if _is_masked(row)), "")
        raise ValueError(f"{name} holds a masked value{where}; fill such values in, or drop them")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def _nested_size(value: Any) -> int:
    """The entries of nested sequences, judged by the first of each. Rows may all be one list."""
    size = 1
    for _ in range(_MOST_AXES):
        if isinstance(value, range):  # len() overflows on a long one
            return size * max(-((value.start - value.stop) // value.step), 0)
        if not (isinstance(value, list | tuple) and value):
            break
        size, value = size * len(value), value[0]
    return size * (value.size if isinstance(value, np.ndarray) else 1)


def _extended_table(name: str, table: Any, kinds: set[str]) -> NDArray[Any]:
    """Sparse, nullable or Arrow columns, which NumPy would turn into one object per cell."""
    require_memory(f"{name} of shape {table.shape} as a dense array", math.prod(table.shape))
    if kinds <= set("biuf") and ("f" in kinds or len(kinds) > 1):
        return np.asarray(table.to_numpy(np.float64, na_value=np.nan))
    return np.asarray(table)  # whole numbers and booleans may be labels, which keep their type


def _is_masked(value: Any, axes: int = _MOST_AXES) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, np.ma.MaskedArray) and bool(np.any(value.recordmask))
    holders = list, tuple, np.ma.MaskedArray
    nested = axes > 0 and any(issubclass(kind, holders) for kind in set(map(type, value)))
    return nested and any(_is_masked(part, axes - 1) for part in value)


def _require_numbers(name: str, array: NDArray[Any]) -> None:
    real = numbers.Real, np.bool_
    if all(issubclass(kind, real) for kind in set(map(type, array.flat))):
        return
    index, item = next((i, v) for i, v in enumerate(array.flat) if not isinstance(v, real))
    found = f"{item!r:.40}{in_row(array, index)}"
    if array.ndim and (item is None or item is getattr(sys.modules.get("pandas"), "NA", None)):
        raise ValueError(f"{name} holds {found}; fill missing values in, or drop them")
    raise TypeError(f"{name} has dtype object, and holds {found}; expected real numbers")
