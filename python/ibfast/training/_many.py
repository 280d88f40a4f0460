"""Many runs of one model on the same data."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from ibfast._util.errors import ConvergenceWarning, warn_unconverged
from ibfast._util.grids import Grid, Point, expand
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model, checked_model
from ibfast.training._diagnosis import Outcome
from ibfast.training._fleet import Fleet
from ibfast.training._options import Options, checked_options
from ibfast.training._run import Run
from ibfast.training._train import train

_OF_THE_CALL = ("threads", "progress")
_DEFAULTS = {k: v for k, v in (train.__kwdefaults__ or {}).items() if k not in _OF_THE_CALL}


def train_many(net: Model, X: ArrayLike, y: ArrayLike, points: Grid, **shared: Any) -> list[Run]:
    """Train one run for each point of a grid, on all threads.

    Runs that differ only in seed, starting weights, step size, steps or stopping level share the
    lanes of the processor's vectors, and each pass over the data. That holds for diagonal,
    full-width convolutional and depth-1 networks of one output, under a built-in loss and `GD`,
    `Adam`, `AdamW` or `Mirror` with a step size and full batches. Others take the loop of `train`.

    Each run agrees with `train`'s to rounding, and its bits do not depend on the other points.
    Histories have a `direction` if all together fit in 1 GB, or if `keep` names it.

    Parameters
    ----------
    net, X, y
        As for `train`.
    points : dict of lists, or list of dicts
        Options of `train`. A dict of lists stands for their product, with the last name varying
        fastest. All are checked before any training.
    **shared
        Options of `train` for every run. With many runs, ``records=0`` spares most of the memory.
        `threads` and `progress` are for the whole call.

    Returns
    -------
    list of Run
        One for each point. A run that diverges ends at its last finite step, with
        ``stop_reason="diverged"``. One warning counts those, and one the runs that miss `log_loss`.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> points = {"optimizer": [ib.GD(0.01), ib.GD(0.02)], "seed": range(50)}
    >>> runs = ib.train_many(ib.Diagonal(2), X, y, points, steps=1000)
    >>> len(runs), min(run.score(X, y) for run in runs)
    (100, 1.0)
    """
    outcomes = outcomes_of(net, X, y, points, **shared)
    for missed, what in ((False, "diverged"), (True, "missed log_loss")):
        troubled = [
            (i, one.trouble)
            for i, one in enumerate(outcomes)
            if one.trouble and isinstance(one.trouble, ConvergenceWarning) == missed
        ]
        if troubled:
            first, trouble = troubled[0]
            warn_unconverged(
                f"{len(troubled)} of {len(outcomes)} runs {what}. In points[{first}], {trouble}"
            )
    return [one.run for one in outcomes]


def outcomes_of(
    net: Model, X: ArrayLike, y: ArrayLike, points: Grid, **shared: Any
) -> list[Outcome]:
    """The same runs, each with what `train` would have raised or warned."""
    threads, progress = resolve_threads(shared.pop("threads", None)), shared.pop("progress", None)
    fleet = _fleet(net, X, y, expand(points, "points"), shared)
    with Progress(progress, "train", len(fleet), "run") as bar:
        return fleet.run(threads, bar)


def fits_lanes(net: Model, X: ArrayLike, y: ArrayLike, point: Point) -> bool:
    """Whether such a run gains from company."""
    return _fleet(net, X, y, [point], {}).session(0).descent.fits_lanes()


def _fleet(net: Model, X: ArrayLike, y: ArrayLike, points: list[Point], shared: Point) -> Fleet:
    net = checked_model(net)
    _require_known(shared)
    fleet = Fleet(net, X, y, len(points))
    for i, point in enumerate(points):
        try:
            fleet.add(_options(net, point, shared))
        except (ValueError, TypeError) as error:
            error.add_note(f"This was found in points[{i}].")
            raise
    return fleet


def _options(net: Model, point: Point, shared: Point) -> Options:
    _require_known(point)
    if both := point.keys() & shared.keys():
        raise ValueError(f"{min(both)} is both shared and in points; expected one or the other")
    return checked_options(net, **_DEFAULTS | shared | point)


def _require_known(options: Point) -> None:
    for name in options.keys() - _DEFAULTS.keys():
        if name in _OF_THE_CALL:
            raise TypeError(f"{name} is in points; expected it as an argument of train_many")
        hint = "; give optimizer=ib.GD(step_size)" if name in ("step_size", "lr") else ""
        raise TypeError(f"{name!r} is no option of train; expected {', '.join(_DEFAULTS)}{hint}")
