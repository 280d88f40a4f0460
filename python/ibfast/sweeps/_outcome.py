"""What one point gave, in the form in which it travels and is stored: JSON, with no pickles."""

import base64
import io
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ibfast.sweeps._grid import RESERVED


class Outcome(NamedTuple):
    values: dict[str, Any]  # an array is {"npy": its file in base64}
    seconds: float | None
    error: str | None

    def line(self, key: str) -> bytes:
        return f"{json.dumps([key, *self])}\n".encode()


def encoded(values: object) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise TypeError(f"function returned {values!r:.60}; expected a dict of scalars or arrays")
    for name in values:
        if not isinstance(name, str) or name in RESERVED:
            raise ValueError(f"function returned the key {name!r}; expected a column's name")
    return {name: _encoded(name, value) for name, value in values.items()}


def _encoded(name: str, value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    array = np.asarray(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if array.dtype.kind not in "biufcU" or array.dtype.type in (np.longdouble, np.clongdouble):
        raise TypeError(f"function returned {name}={value!r:.60}; expected a scalar or an array")
    if array.ndim == 0 and array.dtype.kind != "c":
        return array.item()
    file = io.BytesIO()
    np.save(file, array.astype(array.dtype.newbyteorder("=")), allow_pickle=False)
    return {"npy": base64.b64encode(file.getbuffer()).decode()}


def decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return np.load(io.BytesIO(base64.b64decode(value["npy"])), allow_pickle=False)[()]
    return value
