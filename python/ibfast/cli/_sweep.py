"""ibfast sweep, and ibfast status"""

import argparse
import contextlib
import re
import warnings
from pathlib import Path
from typing import Any

from ibfast import sweeps
from ibfast.cli import _batches, _data, _options
from ibfast.cli._report import Figures, print_figures
from ibfast.cli._spec import SELECTIONS, TASKS, parsed, read_spec

_MOST_SHOWN = 20  # failures, in text


def register(commands: _options.Commands) -> None:
    parser = commands.add_parser("sweep", help="run train, compare, settle or ccnn over a grid")
    add = parser.add_argument
    add("spec", type=Path, metavar="SPEC.toml", help="the task, its data, and the grid")
    add("--out", type=Path, required=True, metavar="DIR", help="keeps results; a rerun resumes")
    add("--workers", type=_options.count, metavar="N", help="(default: one per core)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster")
    add("--shard", metavar="I/N", help="run every N-th point from the I-th, counted from 0")
    _options.add_json(parser)
    parser.set_defaults(run=run)
    parser = commands.add_parser("status", help="count a sweep's points, and name its failures")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the out of any sweep")
    _options.add_json(parser)
    parser.set_defaults(run=_status)


def run(options: argparse.Namespace) -> None:
    spec, shard = read_spec(options.spec), _shard(options.shard)
    shared = parsed(spec.task, spec.data | spec.fixed, spec.path)
    data, fixed = _data.read(shared), spec.fixed
    if not any(key in point for point in spec.points for key in SELECTIONS):
        # Only the chosen examples need to travel.
        data = _data.select(data, shared)
        fixed = {key: fixed[key] for key in fixed if key not in SELECTIONS}
    for point in spec.points:
        own = parsed(spec.task, fixed | point)
        TASKS[spec.task].check(own, _data.select(data, own))
    arrays = {"X": data.X, "y": data.y, "test": data.test}
    batch: Any = _batches.batching(spec.points, fixed, data) if spec.task == "train" else None
    with _client(options.scheduler) as client:
        table = sweeps.sweep(
            _batches.run_points if batch else _run_point,
            spec.points,
            fixed={"task": spec.task, **arrays, **fixed},
            out=options.out,
            workers=options.workers,
            executor=client,
            shard=shard,
            batch=batch,
        )
    errors = table["_error"].dropna()
    if len(errors):
        first = errors.iloc[0].splitlines()[0]
        warnings.warn(f"{len(errors)} points failed; the first with {first}", stacklevel=1)
    if "_warnings" in table:
        warned = table["_warnings"].dropna()
        warnings.warn(f"{len(warned)} points warned; the first with {warned.iloc[0]}", stacklevel=1)
    results = {"results": str(options.out / "results.parquet")}
    print_figures(_counts(table, len(spec.points)) | results, options.json)


def _counts(table: Any, points: int | None) -> Figures:
    failed = int(table["_error"].count())
    verdicts = table.get("converged", ())
    return {
        "points": points,
        "finished": len(table) - failed,
        "failed": failed,
        "waiting": None if points is None else points - len(table),
        "unconverged": sum(verdict is False for verdict in verdicts),
    }


def _status(options: argparse.Namespace) -> None:
    options.folder.stat()  # which says if it does not exist
    table, names, points = sweeps.read_folder(options.folder)
    failed = table[table["_error"].notna()]
    # Without a record of the grid: a failed point has returned nothing, so the rest is its own.
    given = failed.reindex(columns=names or failed.columns[: list(table).index("_seconds")])
    failures = [
        " ".join(f"{name}={value!s:.40}" for name, value in point.dropna().items()) + f": {error}"
        for (_, point), error in zip(given.astype(object).iterrows(), failed["_error"], strict=True)
    ]
    if options.json:
        return print_figures(_counts(table, points) | {"failures": failures}, True)
    print_figures(_counts(table, points), False)
    for failure in failures[:_MOST_SHOWN]:
        print(f"\n{failure}")
    if more := failures[_MOST_SHOWN:]:
        print(f"\n--json lists {len(more)} more")


def _run_point(task: str, X: Any, y: Any, test: Any, **settings: Any) -> Figures:
    options = parsed(task, settings)
    return TASKS[task].fit(options, _data.select(_data.Data(X, y, test), options))[1]


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ValueError(f"--shard is {text!r}; expected I/N, as in 0/8")
    return int(parts[1]), int(parts[2])


def _client(address: str | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'ibfast[dask]'") from None
    client: contextlib.AbstractContextManager[Any] = Client(address, set_as_default=False)
    return client
