"""What one point gave, in the form in which it travels and is stored: JSON, with no pickles."""

import base64
import io
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ibfast.sweeps._grid import RESERVED


class PointResult(NamedTuple):
    # An array is {"npy": its file in base64}, and a result {"saved": the same}.
    values: dict[str, Any]
    seconds: float | None
    error: str | None
    warnings: str | None = None  # one a line

    def line(self, key: str) -> bytes:
        fields = self if self.warnings else self[:-1]
        return f"{json.dumps([key, *fields])}\n".encode()


class Deferred(NamedTuple):
    """What a batch may return for a point, so that errors and warnings are that point's alone."""

    finish: Callable[[], Mapping[str, Any]]


def escaped(text: str) -> str:
    """With lone surrogates spelt out, since UTF-8, and so Parquet, cannot hold them."""
    return text.encode(errors="backslashreplace").decode()


def encoded(values: object) -> dict[str, Any]:
    if _has_save(values) or is_array_list(values):
        values = {"result": values}
    if not isinstance(values, Mapping):
        raise TypeError(f"function returned {values!r:.60}; expected a dict, or a result to save")
    for name in values:
        if not isinstance(name, str) or name in RESERVED or escaped(name) != name:
            raise ValueError(f"function returned the key {name!r}; expected a column's name")
    return {name: _encoded(name, value) for name, value in values.items()}


def is_array_list(value: Any) -> bool:
    """Such as a run's weights, whose shapes may differ."""
    return isinstance(value, list | tuple) and any(
        isinstance(one, np.ndarray) and one.ndim for one in value
    )


def _has_save(value: object) -> bool:
    return callable(getattr(type(value), "save", None))


def _encoded(name: str, value: Any) -> Any:
    if value is None or type(value) in (bool, float):
        return value
    if type(value) is int:
        str(value)  # Python refuses thousands of digits, and here that fails only this point
        return value
    if type(value) is str:
        return _checked_text(name, value)
    if is_array_list(value):
        return [_encoded(name, np.asarray(one)) for one in value]
    if _has_save(value):
        with tempfile.TemporaryDirectory() as folder:
            value.save(path := os.path.join(folder, "result.npz"))
            return {"saved": base64.b64encode(Path(path).read_bytes()).decode()}
    array = np.asarray(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if array.dtype.kind not in "biufcU" or array.dtype.type in (np.longdouble, np.clongdouble):
        raise TypeError(
            f"function returned {name}={value!r:.60}; expected a scalar, an array, a list of "
            "arrays, or a result that has .save"
        )
    if array.dtype.kind == "U":
        _checked_text(name, "".join(array.ravel().tolist()))
    if array.ndim == 0 and array.dtype.kind != "c":
        return array.item()
    file = io.BytesIO()
    np.save(file, array.astype(array.dtype.newbyteorder("=")), allow_pickle=False)
    return {"npy": base64.b64encode(file.getbuffer()).decode()}


def _checked_text(name: str, text: str) -> str:
    if escaped(text) != text:
        raise ValueError(
            f"function returned {name}={text!a:.60}, which has a lone surrogate; "
            "expected valid text, such as ascii(...) of it"
        )
    return text


def decoded(value: Any) -> Any:
    """A saved result stays the bytes of its file."""
    if isinstance(value, list):
        return list(map(decoded, value))
    if not isinstance(value, dict):
        return value
    if "saved" in value:
        return base64.b64decode(value["saved"])
    return np.load(io.BytesIO(base64.b64decode(value["npy"])), allow_pickle=False)[()]
