"""ibfast train"""

import argparse
import math
from pathlib import Path
from typing import Any

from ibfast._optimizers import GD, Adam, Optimizer, Steepest
from ibfast.cli import _options
from ibfast.cli._data import Data
from ibfast.cli._report import Figures, run_figures
from ibfast.cli._task import Task
from ibfast.training import Run, train

_OPTIMIZERS: dict[str, tuple[Any, tuple[float, ...]]] = {
    "gd": (GD, ()),
    "adam": (Adam, ()),
    "coordinate": (Steepest, (1,)),
    "sign": (Steepest, (math.inf,)),
}


def _add_options(parser: argparse.ArgumentParser) -> None:
    _options.add_network(parser)
    add = parser.add_argument
    add("--steps", type=_options.count, default=10_000, metavar="N", help="(default 10000)")
    add("--log-loss", type=float, metavar="LEVEL", help="stop once the log loss is this low")
    add = parser.add_argument_group("optimiser").add_argument
    add("--optimizer", choices=_OPTIMIZERS, default="gd", help="(default gd)")
    add("--step-size", type=float, metavar="SIZE", help="a fixed step (gd can choose its own)")
    add("--normalized", action="store_true", default=None, help="gd: divide the step by the loss")
    add("--momentum", type=float, metavar="SHARE", help="gd")
    add("--weight-decay", type=float, metavar="RATE", help="gd and adam")
    add("--eps", type=float, help="adam (default 1e-8)")
    add("--batch-size", type=_options.count, metavar="N", help="(default: all examples)")


def _optimizer(options: argparse.Namespace) -> Optimizer:
    (kind, first), choice = _OPTIMIZERS[options.optimizer], f"--optimizer {options.optimizer}"
    if kind is not GD and options.step_size is None:
        raise ValueError(f"{choice} needs --step-size")
    names = ("normalized", "momentum", "weight_decay", "eps", "batch_size")
    rule: Optimizer = kind(
        *first, options.step_size, **_options.given(options, names, kind, choice)
    )
    return rule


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


TASK = Task("train", "train a linear network", "run", _add_options, _check, _fit, _draw)
