"""What is recorded along the way."""

from collections.abc import Iterable, Set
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


def checked_keep(keep: str | Iterable[str]) -> frozenset[str]:
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else keep
    known = ("weights", "gradient", "predictor", "sharpness", "direction")
    return frozenset(checks.one_of("keep", name, known) for name in names)


def require_predictor(kept: Set[str], net: Model) -> None:
    if not isinstance(net, Network) and (wanted := kept & _OF_PREDICTOR):
        raise ValueError(
            f"keep is {min(wanted)!r}, but {net!r} has no linear predictor; expected 'weights' or "
            "'sharpness'"
        )


def keeps_directions(kept: Set[str], values: int) -> bool:
    """Whether histories have a `direction`, if all that a call records would hold so many values.

    The limit is fixed, so that a program gives the same result on every machine.
    """
    return "direction" in kept or values <= _MOST_UNASKED


def checked_records(records: Any) -> int | tuple[int, ...]:
    """A count, or step numbers."""
    if isinstance(records, list | tuple | range) or np.ndim(records) == 1:
        checks.require_memory("records", 5 * len(records))
        return tuple(checks.integer("a step in records", step, least=0) for step in records)
    return checks.integer("records", records, least=0)


def record_steps(first: int, last: int, records: int | tuple[int, ...]) -> list[int]:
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
    kept: Set[str],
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


def joined(earlier: History, later: History) -> History:
    """`later` starts where `earlier` ends, and takes that in if the two keep the same things."""
    if "error" in later and "error" not in earlier:  # formats 1 and 2 did not record it
        earlier = earlier | {"error": np.full(len(earlier["step"]), np.nan)}
    if _layout(earlier) != _layout(later) or not later.keys() <= earlier.keys():
        return later
    return {key: np.concatenate([earlier[key][:-1], column]) for key, column in later.items()}


def _layout(history: History) -> dict[str, Shape]:
    """Without directions, which a longer call may leave out for their size."""
    return {key: column.shape[1:] for key, column in history.items() if key != "direction"}
