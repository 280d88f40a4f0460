"""The sweep itself."""

from __future__ import annotations

import contextlib
import pickle
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor
from typing import Any, cast

from pandas import DataFrame

from ibfast._util import checks
from ibfast._util.grids import Grid, Point, expand
from ibfast._util.progress import Progress
from ibfast._util.storage import PathLike
from ibfast.sweeps._cluster import Cluster
from ibfast.sweeps._code import Fingerprint, module_of
from ibfast.sweeps._dispatch import Dispatcher
from ibfast.sweeps._folder import Folder
from ibfast.sweeps._grid import check_calls, keys_of, objects_of, share
from ibfast.sweeps._identity import is_plain
from ibfast.sweeps._isolation import routed_warnings
from ibfast.sweeps._outcome import PointResult
from ibfast.sweeps._parcel import Parcel
from ibfast.sweeps._pools import Borrowed, Local, WorkerPool
from ibfast.sweeps._table import ResultTable, write_points
from ibfast.sweeps._work import Batching, KeyedPoint, SweepJob


def sweep(
    function: Callable[..., Any],
    grid: Grid,
    *,
    fixed: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    version: object = None,
    keep: str | None = None,
    workers: int | None = None,
    executor: Any = None,
    shard: tuple[int, int] | None = None,
    batch: int | None = None,
    progress: bool | None = None,
) -> DataFrame:
    """Call ``function(**point, **fixed)`` at each point of a grid, in parallel.

    Parameters
    ----------
    function : callable
        Returns a dict of scalars, arrays, lists of arrays, or results that have `.save`. Either of
        the last two may also stand alone, as the column `result`. A lambda or a closure will do.
    grid : dict of lists, or list of dicts
        The product of the lists, with the last varying fastest, or the points themselves.
    fixed : dict, optional
        Arguments that all points share. They travel once per worker, and each point gets a copy.
    out : str or path, optional
        A folder that keeps each result as it comes, and the table as `results.parquet`. A later
        call runs only what is missing or failed. It refuses other `fixed` values, and other code.
        ``ib.load(out)`` returns the table so far, at any time.
    version : optional
        A folder of another version is refused. Change it for what cannot be seen from the code,
        such as a file that the function reads, or a library's version.
    keep : str, optional
        The token in a refusal of changed code. The folder's rows then count as the new code's.
    workers : int, optional
        By default one per core, or as many as `executor` has. At most four per core are started.
    executor : dask.distributed.Client or concurrent.futures.Executor, optional
        It is left running.
    shard : (int, int), optional
        ``(i, n)`` runs every n-th point from the i-th, counted from 0. Shards can share `out`, and
        the table then has the points that any of them has finished.
    batch : int, optional
        Call ``function(points, **fixed)`` on a list of up to this many points, and expect a list
        with a dict for each. That suits `train_many`. If a call raises, its points are tried again
        in halves, so that only those to blame fail. Points share their call's time and warnings.
    progress : bool, optional

    Returns
    -------
    pandas.DataFrame
        One row per point, in the grid's order: the point, the returned values, `_seconds`, and
        `_error`, which is what the point raised and where, or null. If any point gave a warning,
        `_warnings` has each point's, one a line.

    Raises
    ------
    concurrent.futures.BrokenExecutor
        If `executor` breaks or closes. The error's `partial` is the table of the finished points.

    Notes
    -----
    Global random generators, and any that points would share, are seeded for each point from its
    values. So draws differ between points, and are the same on every worker and in every call.

    Examples
    --------
    >>> table = ib.sweep(lambda n, power: {"value": n**power}, {"n": [2, 3]}, fixed={"power": 2})
    >>> table["value"].tolist()
    [4, 9]
    """
    if not callable(function):
        raise TypeError(f"function is {function!r:.60}; expected a function")
    fixed = {} if fixed is None else dict(checks.instance("fixed", fixed, Mapping, "a dict"))  # type: ignore[type-abstract]
    points, pool = expand(grid), _pool(executor, workers)
    given = cast(object, batch)
    batch, alone = given if isinstance(given, Batching) else (batch, None)
    batch = None if batch is None else checks.integer("batch", batch, least=1)
    check_calls(function, points, fixed, batch is not None)
    keep = None if keep is None else checks.instance("keep", keep, str, "a refusal's token")
    own = share(len(points), shard)
    bar = Progress(progress, "sweep", len(own), "point")
    keys, (objects, private) = keys_of(points, out is not None), objects_of(points)
    code = Fingerprint(module_of(function), data=out is not None)
    code.add_sweep(function, fixed, objects)
    job = SweepJob(function, fixed, code, executor is None, batch)
    if executor is None:
        _check_travels(job)
    folder = None
    if out is not None:
        code.require_current()
        folder = Folder(out, fixed, version, code.table, keep)
    outcomes = folder.read() if folder else {}
    wanted = [i for i in own if keys[i] not in outcomes or outcomes[keys[i]].error is not None]
    if folder and wanted and folder.unverified and version is None:
        warnings.warn(
            f"{out} is from an ibfast that kept no record of the code, so its rows are taken to be "
            "this function's; if they are not, choose another out",
            stacklevel=2,
        )

    def point_at(i: int) -> KeyedPoint:
        plain = all(map(is_plain, points[i].values()))
        return keys[i], points[i] if plain else Parcel(points[i], private, job.by_value)

    with contextlib.ExitStack() as stack:
        record = (
            stack.enter_context(folder.writing()) if folder and (wanted or not outcomes) else None
        )
        if folder:
            write_points(folder.points, points, keys)
        done = len(own) - len(wanted)
        stack.enter_context(bar)
        if executor is not None:
            # Its workers may be threads, and a catch_warnings here would undo their own set-up.
            stack.enter_context(routed_warnings())
        single = {i for i in wanted if alone and alone(points[i])}
        dispatcher = stack.enter_context(Dispatcher(pool, job, point_at, wanted, single))
        for found in dispatcher:
            named = {keys[i]: outcome for i, outcome in found.items()}
            if record and named:
                record(named.items())
            outcomes |= named
            bar.update(done := done + len(found))
    table = _tabulate(points, keys, outcomes, folder)
    if broken := dispatcher.broken:
        kept = f"in {out}, where a new run resumes" if folder else "in this error's .partial"
        error = BrokenExecutor(
            f"{broken}. {done} of {len(own)} points had finished, and are {kept}"
        )
        error.partial = table  # type: ignore[attr-defined]
        raise error from broken.__cause__
    return table


def _pool(executor: Any, workers: int | None) -> WorkerPool:
    workers = None if workers is None else checks.integer("workers", workers, least=1)
    if executor is None:
        return Local(workers)
    if isinstance(executor, Executor):
        return Borrowed(executor, workers)
    if hasattr(executor, "get_executor"):
        return Cluster(executor, workers)
    raise TypeError(
        f"executor is {executor!r:.60}; expected a Dask Client or a concurrent.futures.Executor"
    )


def _check_travels(job: SweepJob) -> None:
    try:
        job.parcel.__getstate__()
    except (TypeError, AttributeError, RuntimeError, pickle.PicklingError) as error:
        raise TypeError(f"function or fixed cannot be sent to a worker: {error}") from error


def _tabulate(
    points: list[Point], keys: list[str], outcomes: dict[str, PointResult], folder: Folder | None
) -> DataFrame:
    def table_of(known: dict[str, PointResult]) -> ResultTable:
        return ResultTable(
            [(point, known[key]) for point, key in zip(points, keys, strict=True) if key in known]
        )

    if folder is None:
        return table_of(outcomes).frame()
    # A shard may have finished meanwhile, and its whole table may just have been overwritten.
    outcomes, written = folder.read(), None
    while written is None or (
        written != _states(keys, outcomes) and None not in _states(keys, outcomes)
    ):
        table, written = table_of(outcomes), _states(keys, outcomes)
        table.write(folder.table)
        if not all(written):
            outcomes = folder.read()
    return table.frame()


def _states(keys: list[str], outcomes: dict[str, PointResult]) -> list[bool | None]:
    """Whether each point succeeded, if it has run."""
    return [outcomes[key].error is None if key in outcomes else None for key in keys]
