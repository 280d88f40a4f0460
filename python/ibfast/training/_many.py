"""Many runs in one call."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from ibfast._util.errors import warn_unconverged
from ibfast._util.grids import Grid, Point, expand
from ibfast._util.progress import Progress
from ibfast._util.threads import resolve_threads
from ibfast.networks import Model
from ibfast.training._diagnosis import Outcome
from ibfast.training._options import CHECKS, Options
from ibfast.training._run import Run
from ibfast.training._scheduler import Scheduler
from ibfast.training._train import train

_OF_THE_CALL = ("threads", "progress")
_DATA = {"X", "y"}
_DEFAULTS = {k: v for k, v in (train.__kwdefaults__ or {}).items() if k not in _OF_THE_CALL}


def train_many(
    net: Model | None, X: ArrayLike | None, y: ArrayLike | None, points: Grid, **shared: Any
) -> list[Run]:
    """Train one run for each point of a grid, on all threads.

    Where that is faster, runs share the processor's SIMD lanes, with one run in each lane. They
    need the same network, built-in loss and kind of optimiser: `GD` with a step size, `Adam`,
    `AdamW`, `Mirror` or sign descent. Their seeds, starts, step sizes, rates, decay and stops may
    differ. That holds for small networks of dense and embedding layers, which may also have
    minibatches and data of their own. On shared data and full batches it also holds for diagonal,
    full-width convolutional and depth-1 linear networks of one output.

    Each run agrees with `train`'s to rounding, and its bits do not depend on the other points.
    Histories have a `direction` if all together fit in 1 GB, or if `keep` names it.

    Parameters
    ----------
    net, X, y
        As for `train`. Each may be None if every point has its own.
    points : dict of lists, or list of dicts
        Arguments of `train`, among them `net`, `X` and `y`. A dict of lists stands for their
        product, with the last name varying fastest. All are checked before any training.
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
    troubled = [i for i, one in enumerate(outcomes) if not one.run.converged]
    for diverged, what in ((True, "diverged"), (False, "missed log_loss")):
        if found := [
            i for i in troubled if (outcomes[i].run.stop_reason == "diverged") == diverged
        ]:
            trouble = outcomes[found[0]].trouble()
            warn_unconverged(
                f"{len(found)} of {len(outcomes)} runs {what}. In points[{found[0]}], {trouble}"
            )
    return [one.run for one in outcomes]


def outcomes_of(net: Any, X: Any, y: Any, points: Grid, **shared: Any) -> list[Outcome]:
    """The same runs, each with what `train` would have raised or warned."""
    threads, progress = resolve_threads(shared.pop("threads", None)), shared.pop("progress", None)
    scheduler = _scheduled({"net": net, "X": X, "y": y}, listed := expand(points, "points"), shared)
    with Progress(progress, "train", len(listed), "run") as bar:
        return scheduler.run(threads, bar)


def fits_lanes(net: Model, X: ArrayLike, y: ArrayLike, point: Point) -> bool:
    """Whether such a run gains from company."""
    return _scheduled({"net": net, "X": X, "y": y}, [point], {}).in_lanes(0)


def _scheduled(problem: Point, points: list[Point], shared: Point) -> Scheduler:
    _require_known(shared)
    given = {name: value for name, value in problem.items() if value is not None}
    common = {name: CHECKS[name](value) for name, value in (_DEFAULTS | shared | given).items()}
    checked: dict[tuple[str, int], Any] = {}  # the points of a grid share their values
    scheduler, names = Scheduler(), None
    for i, point in enumerate(points):
        try:
            if point.keys() != names:
                _require_fit(point, shared, given)
                names = point.keys()
            own = common.copy()
            for name, value in point.items():
                if (name, id(value)) not in checked:
                    checked[name, id(value)] = CHECKS[name](value)
                own[name] = checked[name, id(value)]
            scheduler.add(Options(**own), own_data=not _DATA.isdisjoint(point))
        except (ValueError, TypeError) as error:
            error.add_note(f"This was found in points[{i}].")
            raise
    return scheduler


def _require_fit(point: Point, shared: Point, given: Point) -> None:
    _require_known(point)
    if both := point.keys() & shared.keys():
        raise ValueError(f"{min(both)} is both shared and in points; expected one or the other")
    if missing := {"net", "X", "y"} - point.keys() - given.keys():
        raise TypeError(f"{min(missing)} is None; expected it as an argument, or in every point")


def _require_known(options: Point) -> None:
    for name in options.keys() - CHECKS.keys():
        if name in _OF_THE_CALL:
            raise TypeError(f"{name} is in points; expected it as an argument of train_many")
        hint = "; give optimizer=ib.GD(step_size)" if name in ("step_size", "lr") else ""
        raise TypeError(f"{name!r} is no option of train; expected {', '.join(CHECKS)}{hint}")
