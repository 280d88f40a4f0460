"""ibfast compare"""

import argparse
from pathlib import Path

from ibfast._comparison import Comparison, compare
from ibfast._problem.coupled import LOSSES
from ibfast.cli import _networks, _optimizers, _options
from ibfast.cli._data import Data
from ibfast.cli._report import Figures, comparison_figures
from ibfast.cli._task import Task
from ibfast.training import train


def _add_options(parser: argparse.ArgumentParser) -> None:
    _networks.add_options(parser, LOSSES)
    parser.add_argument("--tol", type=float, default=1e-6, help="of the certificate (default 1e-6)")
    parser.add_argument(
        "--steps",
        type=_options.count,
        metavar="N",
        help="in place of the flow (default 10000 or more)",
    )
    _optimizers.add_options(parser)


def _check(options: argparse.Namespace, data: Data) -> None:
    _networks.network(options, data)
    _optimizers.stepping(options)


def _fit(options: argparse.Namespace, data: Data) -> tuple[Comparison, Figures]:
    net = _networks.network(options, data)
    settings = {name: getattr(options, name) for name in ("loss", "init", "seed")}
    settings |= {} if options.steps is None else {"steps": options.steps}
    if (chosen := _optimizers.chosen(options)) == {"weight_decay"} and "steps" not in settings:
        settings["weight_decay"] = options.weight_decay
    elif chosen or "steps" in settings:
        settings = {"run": train(net, data.X, data.y, **settings | _optimizers.stepping(options))}
    result = compare(net, data.X, data.y, tol=options.tol, **settings)
    return result, comparison_figures(result, data)


def _draw(options: argparse.Namespace, data: Data, result: Comparison, path: Path) -> None:
    from ibfast.plot import write_predictors

    write_predictors(path, {_networks.title(options): result}, [()], (data.X, data.y))


_SUMMARY = "check a network's limit against the theory"
TASK = Task("compare", _SUMMARY, "comparison", _add_options, _check, _fit, _draw, explains=True)
