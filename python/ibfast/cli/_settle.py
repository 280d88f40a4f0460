"""ibfast settle"""

import argparse
import math
from typing import Any

from ibfast._problem.coupled import LOSSES
from ibfast._problem.vectors import length
from ibfast._settling import STEPS, NeuronNorm, settle
from ibfast.cli import _networks, _options
from ibfast.cli._data import Data
from ibfast.cli._report import Figures, run_figures
from ibfast.cli._task import Task
from ibfast.cli._train import draw
from ibfast.training import Run

_SETTINGS = ("loss", "init", "seed", "weight_decay", "reduction", "tol", "steps", "max_seconds")


def _add_options(parser: argparse.ArgumentParser) -> None:
    _networks.add_options(parser, LOSSES)
    add = parser.add_argument
    add("--weight-decay", type=float, default=0.0, metavar="RATE", help="(default: the margin)")
    add("--reduction", choices=("sum", "mean"), default="sum", help="of the loss (default sum)")
    add("--neuron-norm", type=float, metavar="P", help="of two layers, for the sum of squares")
    add("--tol", type=float, default=1e-6, help="of the certificate (default 1e-6)")
    add("--steps", type=_options.count, default=STEPS, metavar="N", help="the most gradients")
    add("--max-seconds", type=float, metavar="TIME", help="stop after about this long")


def _arguments(options: argparse.Namespace, data: Data) -> dict[str, Any]:
    penalty = None if options.neuron_norm is None else NeuronNorm(options.neuron_norm)
    settings = {name: getattr(options, name) for name in _SETTINGS}
    return settings | {"net": _networks.network(options, data), "penalty": penalty}


def _fit(options: argparse.Namespace, data: Data) -> tuple[Run, Figures]:
    run = settle(X=data.X, y=data.y, **_arguments(options, data))
    squares = math.hypot(*map(length, run.weights)) ** 2
    return run, run_figures(run, data) | {"sum_of_squares": squares}


_SUMMARY = "take a network straight to a stationary point"
TASK = Task("settle", _SUMMARY, "run", _add_options, _arguments, _fit, draw)
