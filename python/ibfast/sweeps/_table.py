"""The table of results, in memory and as Parquet."""

import contextlib
import io
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import ibfast
from ibfast._util.grids import Point
from ibfast._util.storage import replacing
from ibfast.sweeps._outcome import PointResult, decoded, escaped, is_array_list

_UNFIT = (pa.ArrowException, TypeError, ValueError, OverflowError)
_KEY = "_error"


class ResultTable:
    def __init__(self, rows: list[tuple[Point, PointResult]]) -> None:
        given = _columns([point for point, _ in rows])
        self._columns = dict(given)
        self._saved = set()  # the columns that hold the files of results
        returned = _columns([outcome.values for _, outcome in rows])
        for name, stored in returned.items():
            values = list(map(decoded, stored))
            if name in given and all(map(_repeats, values, given[name])):
                continue
            self._columns[label := self._label(name, returned)] = values
            if any(isinstance(value, bytes) for value in values):
                self._saved.add(label)
        self._arrow = {name: _arrow(values) for name, values in self._columns.items()}
        self._arrow["_seconds"] = pa.array([one.seconds for _, one in rows], pa.float64())
        self._arrow["_error"] = pa.array([one.error for _, one in rows], pa.string())
        if any(warned := [one.warnings for _, one in rows]):
            self._arrow[self._label("_warnings", returned)] = pa.array(warned, pa.string())

    def _label(self, name: str, returned: Container[str]) -> str:
        label = name
        while label in self._columns or (label != name and label in returned):
            label += "_result"
        return label

    def frame(self, net: Any = None) -> pd.DataFrame:
        """Columns of scalars are as Parquet gives them back. The others keep their objects."""

        def series(name: str, column: Any) -> Any:
            if name in self._saved:
                return pd.Series([_restored(one, net) for one in self._columns[name]], dtype=object)
            if column is None or pa.types.is_nested(column.type):
                return pd.Series(self._columns[name], dtype=object)
            return column.to_pandas()

        return pd.DataFrame({name: series(name, column) for name, column in self._arrow.items()})

    def write(self, path: Path) -> None:
        _write(path, self._columns, self._arrow)


def write_points(path: Path, points: list[Point], keys: list[str]) -> None:
    """The keys go under a name that no point can have."""
    columns = _columns(points) | {_KEY: keys}
    _write(path, columns, {name: _arrow(values) for name, values in columns.items()})


def read_points(path: Path) -> dict[str, Point]:
    return {point.pop(_KEY): point for point in read_parquet(path).to_pylist()}


def read_parquet(path: Path) -> Any:
    """It is read at once, since a running sweep may replace it."""
    try:
        return pyarrow.parquet.read_table(pa.BufferReader(path.read_bytes()), use_threads=False)
    except pa.ArrowException as error:
        raise ValueError(f"{path} is damaged; run the sweep again, which rebuilds it") from error


def _write(path: Path, columns: dict[str, list[Any]], arrow: dict[str, Any]) -> None:
    stored = {
        name: pa.array(map(_text, columns[name]), pa.string()) if column is None else column
        for name, column in arrow.items()
    }
    with replacing(path) as file:
        pyarrow.parquet.write_table(pa.table(stored), file, compression="zstd")


def _restored(value: Any, net: Any) -> Any:
    """What `ibfast.load` cannot restore, such as a run of a user's model, stays a file's bytes."""
    for model in (None, net) if isinstance(value, bytes) else ():
        with contextlib.suppress(ValueError):
            return ibfast.load(io.BytesIO(value), net=model)
    return value


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {escaped(name): [row.get(name) for row in rows] for name in names}


def _repeats(returned: Any, given: Any) -> bool:
    return returned is None or (np.isscalar(returned) and np.isscalar(given) and returned == given)


def _arrow(values: list[Any]) -> Any:
    """None if the values have no common type that Parquet can hold."""
    for convert in [_flat_lists] if any(map(is_array_list, values)) else [_nested_each, _alike]:
        with contextlib.suppress(*_UNFIT):
            column = pa.array(convert(values))
            return None if "struct<>" in str(column.type) else column
    return None


def _nested_each(values: list[Any]) -> list[Any]:
    return [_nested(value) for value in values]


def _alike(values: list[Any]) -> list[Any]:
    """Arrays of numbers in one dtype and, if their numbers of axes differ, flat beside a shape."""
    arrays = {i: np.asarray(value) for i, value in enumerate(values) if value is not None}
    dtype = np.result_type(*{one.dtype for one in arrays.values()})
    axes = {one.ndim for one in arrays.values()}
    if dtype.kind not in "biufc" or (axes == {0} and dtype.kind != "c"):
        raise TypeError("these are not arrays of numbers")
    cells = {
        i: _nested(array.astype(dtype)) if len(axes) == 1 else _flat(array, dtype)
        for i, array in arrays.items()
    }
    return list(map(cells.get, range(len(values))))


def _flat_lists(values: list[Any]) -> list[Any]:
    """Lists of arrays, in one dtype and each flat beside its shape."""
    lists = {i: list(map(np.asarray, some)) for i, some in enumerate(values) if some is not None}
    dtype = np.result_type(*{one.dtype for some in lists.values() for one in some})
    cells = {i: [_flat(one, dtype) for one in some] for i, some in lists.items()}
    return list(map(cells.get, range(len(values))))


def _flat(array: Any, dtype: Any) -> dict[str, Any]:
    return {"shape": list(array.shape), "values": _nested(array.astype(dtype).ravel())}


def _nested(value: Any) -> Any:
    if isinstance(value, np.ndarray | complex) and np.iscomplexobj(value):
        return {"real": _nested(value.real), "imag": _nested(value.imag)}
    if isinstance(value, np.ndarray) and value.ndim != 1:
        return [_nested(row) for row in value] if value.ndim else value.item()
    return value.item() if isinstance(value, np.generic) else value


def _text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, np.ndarray):
        return str(value.tolist())
    if is_array_list(value):
        return str([np.asarray(one).tolist() for one in value])
    return escaped(str(getattr(value, "__name__", None) or value))
