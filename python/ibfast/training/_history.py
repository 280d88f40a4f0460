"""What is recorded along the way."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._problem.vectors import unit
from ibfast._util import checks
from ibfast._util.checks import Floats, Shape
from ibfast.networks import Form, LinearForm, Model, Network

History = dict[str, NDArray[Any]]

_OF_PREDICTOR = {"gradient", "predictor", "direction"}
_MOST_UNASKED = 10**9 // 8  # values in the directions that one call records by default


def checked_keep(keep: str | Iterable[str], net: Model | None = None) -> set[str]:
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else keep
    known = ("weights", "gradient", "predictor", "sharpness", "direction")
    kept = {checks.one_of("keep", name, known) for name in names}
    if net is not None and not isinstance(net, Network) and (wanted := kept & _OF_PREDICTOR):
        raise ValueError(
            f"keep is {min(wanted)!r}, but {net!r} has no linear predictor; expected 'weights' or "
            "'sharpness'"
        )
    return kept


def keeps_directions(kept: set[str], values: int) -> bool:
    """Whether histories have a `direction`, if all that a call records would hold so many values.

    The limit is fixed, so that a program gives the same result on every machine.
    """
    return "direction" in kept or values <= _MOST_UNASKED


def checked_records(records: Any) -> int | list[int]:
    """A count, or step numbers."""
    if isinstance(records, list | tuple | range) or np.ndim(records) == 1:
        checks.require_memory("records", 5 * len(records))
        return [checks.integer("a step in records", step, least=0) for step in records]
    return checks.integer("records", records, least=0)


def record_steps(first: int, last: int, records: int | list[int]) -> list[int]:
    """The steps to record, in order. They include both ends."""
    if isinstance(records, int):
        return _log_spaced(first, last, records)
    return sorted({first, last, *(step for step in records if first < step < last)})


def _log_spaced(first: int, last: int, count: int) -> list[int]:
    """About `count` different steps from `first` to `last`, dense where rounding would merge."""
    if count <= 2:
        return sorted({first, last})
    if last - first < count:
        return list(range(first, last + 1))
    curve = np.rint(np.geomspace(max(first, 1), last, count - (first == 0)))
    spread = np.minimum(np.maximum(curve, max(first, 1) + np.arange(len(curve))), last)
    return sorted({first, *map(int, spread), last})


def history_of(
    form: Form,
    scalars: History,
    kept: set[str],
    predictors: Floats | None,
    gradients: Floats | None,
    weights: Floats | None,
    with_directions: bool = True,
) -> History:
    """Add to `scalars` the recorded vectors, which come one per row in the form's coordinates."""
    history = dict(scalars)
    if isinstance(form, LinearForm):
        basis = form.basis
        if with_directions and predictors is not None:
            directions = basis.decode(unit(predictors))
            if basis.has_intercept:
                directions = unit(directions.reshape(len(directions), -1)).reshape(directions.shape)
            history["direction"] = directions
        if "gradient" in kept and gradients is not None:
            history["gradient"] = basis.decode(gradients)
        if "predictor" in kept and predictors is not None:
            history["predictor"] = basis.decode(predictors)
            if basis.has_intercept:
                history["intercept"] = basis.intercept(predictors)
    if "weights" in kept and weights is not None:
        history["weights"] = np.hstack([w.reshape(len(weights), -1) for w in form.unpack(weights)])
    return history


class GrowingHistory:
    """It starts where an earlier history ends, and takes that in if it keeps the same things.

    At most `records` rows are added.
    """

    def __init__(self, earlier: History | None, records: int) -> None:
        self._columns, self._capacity = earlier or {}, records
        self._count: int | None = None

    def extend(self, rows: History) -> None:
        if self._count is None:
            earlier, self._columns, self._count = self._columns, rows, len(rows["step"])
            if _layout(earlier) == _layout(rows) and rows.keys() <= earlier.keys():
                self._columns = {key: earlier[key][:-1] for key in rows}
                self._count = len(earlier["step"]) - 1
                self._capacity += self._count
                self.extend(rows)
            return
        first, self._count = self._count, self._count + len(rows["step"])
        for key, column in self._columns.items():
            if len(column) < self._count:
                self._columns[key] = np.empty((self._capacity, *column.shape[1:]), column.dtype)
                self._columns[key][:first] = column
            self._columns[key][first : self._count] = rows[key]

    def so_far(self) -> History:
        return {key: column[: self._count] for key, column in self._columns.items()}


def _layout(history: History) -> dict[str, Shape]:
    """Without directions, which a longer call may leave out for their size."""
    return {key: column.shape[1:] for key, column in history.items() if key != "direction"}
