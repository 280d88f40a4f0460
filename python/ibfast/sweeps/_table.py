"""The table of results, in memory and as Parquet."""

import contextlib
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from ibfast._util.grids import Point
from ibfast._util.storage import replacing
from ibfast.sweeps._outcome import PointResult, decoded, escaped

_UNFIT = (pa.ArrowException, TypeError, ValueError, OverflowError)


class ResultTable:
    def __init__(self, rows: list[tuple[Point, PointResult]]) -> None:
        given = _columns([point for point, _ in rows])
        self._columns = dict(given)
        returned = _columns([outcome.values for _, outcome in rows])
        for name, stored in returned.items():
            values = list(map(decoded, stored))
            if name in given and all(map(_repeats, values, given[name])):
                continue
            self._columns[self._label(name, returned)] = values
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

    def frame(self) -> pd.DataFrame:
        """Columns of scalars are as Parquet gives them back. The others keep their objects."""
        return pd.DataFrame(
            {
                name: pd.Series(self._columns[name], dtype=object)
                if column is None or pa.types.is_nested(column.type)
                else column.to_pandas()
                for name, column in self._arrow.items()
            }
        )

    def write(self, path: Path) -> None:
        columns = {
            name: pa.array(map(_text, self._columns[name]), pa.string())
            if column is None
            else column
            for name, column in self._arrow.items()
        }
        with replacing(path) as file:
            pyarrow.parquet.write_table(pa.table(columns), file)


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {escaped(name): [row.get(name) for row in rows] for name in names}


def _repeats(returned: Any, given: Any) -> bool:
    return returned is None or (np.isscalar(returned) and np.isscalar(given) and returned == given)


def _arrow(values: list[Any]) -> Any:
    """None if the values have no common type that Parquet can hold."""
    for convert in (_nested_each, _alike):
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
    cells: list[Any] = [None] * len(values)
    for i, array in arrays.items():
        cells[i] = _nested(array.astype(dtype) if len(axes) == 1 else array.astype(dtype).ravel())
        if len(axes) > 1:
            cells[i] = {"shape": list(array.shape), "values": cells[i]}
    return cells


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
    return escaped(str(getattr(value, "__name__", None) or value))
