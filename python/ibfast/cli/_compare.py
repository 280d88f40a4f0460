"""ibfast compare"""

import argparse
from pathlib import Path

from ibfast._comparison import Comparison, compare
from ibfast._problem.coupled import LOSSES
from ibfast.cli import _options
from ibfast.cli._data import Data
from ibfast.cli._report import Figures, comparison_figures
from ibfast.cli._task import Task
from ibfast.networks import Network


def _add_options(parser: argparse.ArgumentParser) -> None:
    _options.add_network(parser, LOSSES)
    parser.add_argument("--tol", type=float, default=1e-6, help="of the certificate (default 1e-6)")
    parser.add_argument(
        "--steps", type=_options.count, metavar="N", help="mlp and convnet: (default 10000 or more)"
    )


def _check(options: argparse.Namespace, data: Data) -> None:
    if isinstance(_options.network(options, data), Network) and options.steps is not None:
        raise ValueError(f"--steps does not apply to --net {options.net}, which takes the flow")


def _fit(options: argparse.Namespace, data: Data) -> tuple[Comparison, Figures]:
    settings = {name: getattr(options, name) for name in ("loss", "init", "seed", "tol")}
    settings |= {} if options.steps is None else {"steps": options.steps}
    result = compare(_options.network(options, data), data.X, data.y, **settings)
    return result, comparison_figures(result, data)


def _draw(options: argparse.Namespace, data: Data, result: Comparison, path: Path) -> None:
    from ibfast.plot import write_predictors

    write_predictors(
        path, {f"{options.net}, depth {options.depth}": result}, [()], (data.X, data.y)
    )


_SUMMARY = "check a network's limit against the theory"
TASK = Task("compare", _SUMMARY, "comparison", _add_options, _check, _fit, _draw, explains=True)
