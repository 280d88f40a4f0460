"""The options that choose an optimiser."""

import argparse
import math
from typing import Any

from ibfast._optimizers import GD, SAM, Adam, AdamW, Mirror, Muon, Optimizer, Steepest
from ibfast._util.checks import positive
from ibfast._util.schedules import Vectorized
from ibfast.cli import _options
from ibfast.solvers import Hyperbolic, Lp, Schatten

_KINDS: dict[str, Any] = {
    "gd": GD,
    "adam": Adam,
    "adamw": AdamW,
    "muon": Muon,
    "sam": SAM,
    "mirror": Mirror,
    **dict.fromkeys(("coordinate", "sign", "steepest", "spectral"), Steepest),
}
_ORDERS = {"coordinate": 1.0, "sign": math.inf, "spectral": math.inf}
_SETTINGS = ("normalized", "momentum", "nesterov", "weight_decay", "eps", "radius", "batch_size")
_NAMES = ("optimizer", "step_size", "norm", "alpha", "schedule", *_SETTINGS)
_OF_TRAIN = ("reduction", "rates", "dtype")  # which act on steps, but are no part of the rule


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("optimiser").add_argument
    add("--optimizer", choices=_KINDS, help="(default gd)")
    add("--step-size", type=float, metavar="SIZE", help="a fixed step (gd can choose its own)")
    add("--schedule", choices=("constant", "sqrt"), help="sqrt divides step t by its root")
    add("--normalized", action="store_true", default=None, help="divide the step by the loss")
    add("--momentum", type=float, metavar="SHARE", help="gd, muon and steepest descents")
    add("--nesterov", action=argparse.BooleanOptionalAction, help="muon (default: on)")
    add("--weight-decay", type=float, metavar="RATE", help="gd, adam, adamw and muon")
    add("--eps", type=float, help="adam and adamw (default 1e-8)")
    add(
        "--norm",
        type=float,
        metavar="P",
        help="steepest, mirror and spectral (there inf by default)",
    )
    add("--alpha", type=float, help="mirror: of the hyperbolic potential, in place of --norm")
    add("--radius", type=float, help="sam: how far uphill")
    add("--batch-size", type=_options.count, metavar="N", help="(default: all examples)")
    add("--reduction", choices=("sum", "mean"), help="of the loss over the examples (default sum)")
    add(
        "--rates",
        nargs="+",
        type=float,
        metavar="FACTOR",
        help="on the steps of each array of weights; 0 freezes it",
    )
    add("--dtype", choices=("float64", "float32"), help="(default float64)")


def chosen(options: argparse.Namespace) -> set[str]:
    return {name for name in _NAMES + _OF_TRAIN if getattr(options, name) is not None}


def stepping(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `train` that these options set."""
    given = {name: value for name in _OF_TRAIN if (value := getattr(options, name)) is not None}
    return given | {"optimizer": _optimizer(options)}


def _optimizer(options: argparse.Namespace) -> Optimizer:
    name, size = options.optimizer or "gd", options.step_size
    kind, choice = _KINDS[name], f"--optimizer {name}"
    if size is None and (kind is not GD or options.schedule):
        raise ValueError(f"{'--schedule' if kind is GD else choice} needs --step-size")
    if kind is SAM and options.radius is None:
        raise ValueError(f"{choice} needs --radius")
    step_size = _Falling(positive("--step-size", size)) if options.schedule == "sqrt" else size
    settings = _options.given(options, _SETTINGS, kind, choice)
    rule: Optimizer = kind(*_geometry(options, name), step_size, **settings)
    return rule


def _geometry(options: argparse.Namespace, name: str) -> list[Any]:
    """The argument before the step size, if the rule has one."""
    norm, alpha = options.norm, options.alpha
    if alpha is not None and (name != "mirror" or norm is not None):
        raise ValueError("--alpha applies only to --optimizer mirror, in place of --norm")
    if norm is not None and name not in ("steepest", "spectral", "mirror"):
        raise ValueError(f"--norm does not apply to --optimizer {name}")
    if alpha is not None:
        return [Hyperbolic(alpha)]
    if (norm := _ORDERS.get(name) if norm is None else norm) is None:
        if name in ("steepest", "mirror"):
            raise ValueError(f"--optimizer {name} needs --norm")
        return []
    return [Schatten(norm) if name == "spectral" else Lp(norm)]


class _Falling(Vectorized):
    def __init__(self, first: float) -> None:
        self._first = first

    def __call__(self, step: Any) -> Any:
        return self._first / (step + 1.0) ** 0.5
