"""What is recorded along the way."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ibfast._util import checks
from ibfast._util.checks import Floats
from ibfast.networks import LinearForm

History = dict[str, NDArray[Any]]


def checked_keep(keep: str | Iterable[str]) -> set[str]:
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else keep
    return {checks.one_of("keep", name, ("weights", "gradient")) for name in names}


def log_spaced(first: int, last: int, count: int) -> list[int]:
    """About `count` different steps from `first` to `last`, dense where rounding would merge."""
    if count <= 2:
        return sorted({first, last})
    if last - first < count:
        return list(range(first, last + 1))
    curve = np.rint(np.geomspace(max(first, 1), last, count - (first == 0)))
    spread = np.minimum(np.maximum(curve, max(first, 1) + np.arange(len(curve))), last)
    return sorted({first, *map(int, spread), last})


def history_of(
    model: LinearForm,
    scalars: History,
    directions: Floats,
    gradients: Floats | None,
    weights: Floats | None,
) -> History:
    """Add to `scalars` the recorded vectors, which come one per row in the model's coordinates."""
    history = scalars | {"direction": model.basis.decode(directions)}
    if gradients is not None:
        history["gradient"] = model.basis.decode(gradients)
    if weights is not None:
        history["weights"] = np.hstack([w.reshape(len(weights), -1) for w in model.unpack(weights)])
    return history


def joined(earlier: History, later: History) -> History:
    """Both in turn, if they keep the same things. The later one starts where the earlier ends."""
    shapes = [{key: value.shape[1:] for key, value in one.items()} for one in (earlier, later)]
    if shapes[0] != shapes[1]:
        return later
    return {key: np.concatenate([earlier[key][:-1], later[key]]) for key in later}
