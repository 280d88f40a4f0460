"""ibfast train"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from ibfast._problem.criterion import CLASSIFIES
from ibfast._util import storage
from ibfast._util.checks import nonnegative
from ibfast.cli import _networks, _optimizers, _options
from ibfast.cli._data import Data
from ibfast.cli._report import Figures, run_figures
from ibfast.cli._task import Task
from ibfast.datasets import Arrays
from ibfast.sweeps import Deferred
from ibfast.training import Outcome, Run, fits_lanes, outcomes_of, sharpness, train


def _add_options(parser: argparse.ArgumentParser) -> None:
    _networks.add_options(parser)
    add = parser.add_argument
    add("--steps", type=_options.count, default=10_000, metavar="N", help="(default 10000)")
    add("--log-loss", type=float, metavar="LEVEL", help="stop once the log loss is this low")
    add(
        "--label-noise",
        type=float,
        default=0.0,
        metavar="SIZE",
        help="at each step: the chance of another label, or the deviation added to a real target",
    )
    add("--sharpness", action="store_true", help="report the Hessian's largest eigenvalue")
    add(
        "--records",
        type=_options.count,
        default=200,
        metavar="N",
        help="rows of the history that --out saves (default 200)",
    )
    _optimizers.add_options(parser)


def _check(options: argparse.Namespace, data: Data) -> None:
    _networks.network(options, data)
    if nonnegative("--label-noise", options.label_noise) and options.step_size is None:
        raise ValueError("--label-noise needs --step-size")
    _optimizers.stepping(options)


def _settings(options: argparse.Namespace, data: Data) -> dict[str, Any]:
    names = ("loss", "steps", "log_loss", "init", "seed", "label_noise", "records")
    settings = {name: getattr(options, name) for name in names} | _optimizers.stepping(options)
    if not options.out:  # nobody sees the history, and its curves would only cost time
        return settings | {"records": 0}
    return settings | {
        "test": _known_test(options, data),
        "keep": ["sharpness"] * options.sharpness,
    }


def _fit(options: argparse.Namespace, data: Data) -> tuple[Run, Figures]:
    result = train(_networks.network(options, data), data.X, data.y, **_settings(options, data))
    return result, _figures(options, data, result)


def shares_lanes(options: argparse.Namespace, data: Data) -> bool:
    try:
        return fits_lanes(
            _networks.network(options, data), data.X, data.y, _settings(options, data)
        )
    except ValueError:  # which the point's own row will report
        return False


def fit_many(many: list[argparse.Namespace], data: Data) -> list[Deferred]:
    """For options with the same network."""
    settings = [_settings(options, data) for options in many]
    outcomes = outcomes_of(_networks.network(many[0], data), data.X, data.y, settings)

    def deferred(options: argparse.Namespace, outcome: Outcome) -> Deferred:
        return Deferred(lambda: _figures(options, data, outcome.result()))

    return list(map(deferred, many, outcomes))


def _figures(options: argparse.Namespace, data: Data, result: Run) -> Figures:
    figures = run_figures(result, data)
    if options.sharpness:
        figures["sharpness"] = sharpness(
            result.net, result.weights, data.X, data.y, loss=options.loss
        )
    if options.out:
        figures["history"] = str(options.out / "history.csv")
        _write_history(figures["history"], result)
    return figures


def _known_test(options: argparse.Namespace, data: Data) -> Arrays | None:
    """The test split, unless it has classes that training never meets, and so has no loss."""
    if data.test is None or not len(data.test[1]):
        return None
    labels = data.test[1]
    alike = (labels.dtype.kind == "U") == (data.y.dtype.kind == "U")
    known = not CLASSIFIES[options.loss] or (alike and np.isin(labels, data.y).all())
    return data.test if known else None


def _write_history(path: str, run: Run) -> None:
    columns = {name: values.tolist() for name, values in run.history.items() if values.ndim == 1}
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    with storage.replacing(path) as file:
        file.write("".join(",".join(map(str, row)) + "\n" for row in rows).encode())


def draw(options: argparse.Namespace, data: Data, result: Run, path: Path) -> None:
    from ibfast.plot import write_predictors

    write_predictors(path, {_networks.title(options): result}, data=(data.X, data.y))


TASK = Task("train", "train a network", "run", _add_options, _check, _fit, draw)
