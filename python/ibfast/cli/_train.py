"""ibfast train"""

import argparse
from pathlib import Path

from ibfast.cli import _options
from ibfast.cli._data import Data
from ibfast.cli._report import Figures, run_figures
from ibfast.cli._task import Task
from ibfast.training import GD, Run, train


def _add_options(parser: argparse.ArgumentParser) -> None:
    _options.add_network(parser)
    add = parser.add_argument
    add("--steps", type=_options.count, default=10_000, metavar="N", help="(default 10000)")
    add("--log-loss", type=float, metavar="LEVEL", help="stop once the log loss is this low")
    add("--step-size", type=float, metavar="SIZE", help="a fixed step (default: chosen each step)")
    add("--normalized", action="store_true", help="divide the fixed step by the loss")


def _optimizer(options: argparse.Namespace) -> GD:
    return GD(options.step_size, normalized=options.normalized)


def _check(options: argparse.Namespace, data: Data) -> None:
    _options.network(options, data)
    _optimizer(options)


def _fit(options: argparse.Namespace, data: Data) -> tuple[Run, Figures]:
    settings = {
        name: getattr(options, name) for name in ("loss", "steps", "log_loss", "init", "seed")
    }
    result = train(
        _options.network(options, data), data.X, data.y, optimizer=_optimizer(options), **settings
    )
    return result, run_figures(result, data)


def _draw(options: argparse.Namespace, result: Run, path: Path) -> None:
    from ibfast.plot._pages import write_predictors

    write_predictors(path, {f"{options.net}, depth {options.depth}": result})


TASK = Task(
    "train", "train a linear network on two classes", "run", _add_options, _check, _fit, _draw
)
