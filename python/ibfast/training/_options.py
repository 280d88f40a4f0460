"""The options of one run, checked."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ibfast._optimizers import Rule, rule_of
from ibfast._problem.criterion import checked_loss
from ibfast._problem.own_loss import Loss
from ibfast._util import checks
from ibfast.networks import Model, checked_model
from ibfast.training._history import checked_keep, checked_records
from ibfast.training._problem import Init
from ibfast.training._run import Run

_MOST_STEPS = 2**53


class Options(NamedTuple):
    """The arguments of `train` that belong to a run. A new one also goes into `CHECKS`."""

    net: Model
    X: ArrayLike
    y: ArrayLike
    loss: str | Loss
    reduction: str
    optimizer: Rule
    rates: tuple[float, ...] | None
    steps: int
    log_loss: float  # minus infinity for none
    init: Init
    seed: int
    dtype: Any
    records: int | tuple[int, ...]
    keep: frozenset[str]
    test: object
    callback: Callable[[Run], object] | None
    sample_weight: ArrayLike | None
    label_noise: float

    @property
    def frozen(self) -> bool:
        return self.rates is not None and 0 in self.rates


def _callback(callback: Any) -> Any:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is {callback!r:.40}; expected a function of the run so far")
    return callback


def _dtype(dtype: Any) -> type:
    for known in (np.float64, np.float32):
        if dtype is known or str(dtype).removeprefix("torch.") == known.__name__:
            return known
    raise ValueError(f"dtype is {dtype!r}; expected 'float64' or 'float32'")


def _init(init: Any) -> Any:
    if isinstance(init, numbers.Real):
        return checks.positive("init", init)
    if not isinstance(init, list | tuple | Run) and not (isinstance(init, str) and init == "he"):
        raise TypeError(f"init is {init!r:.40}; expected a scale, 'he', a list of layers or a Run")
    return init


def _rates(rates: Any) -> tuple[float, ...] | None:
    if rates is None:
        return None
    if isinstance(rates, np.ndarray) and rates.ndim == 1:
        rates = rates.tolist()
    if isinstance(rates, str) or not isinstance(rates, Sequence):
        raise TypeError(f"rates is {rates!r:.40}; expected a list with one factor for each array")
    factors = tuple([checks.nonnegative("a factor in rates", rate) for rate in rates])
    if not any(factors):
        raise ValueError(f"rates is {rates!r:.40}; expected some factor above 0")
    return factors


# Each takes an argument as it was given, and returns it as `Options` has it. The data are checked
# when they are posed.
CHECKS: dict[str, Callable[[Any], Any]] = dict.fromkeys(Options._fields, lambda value: value) | {
    "net": checked_model,
    "loss": checked_loss,
    "reduction": lambda name: checks.one_of("reduction", name, ("sum", "mean")),
    "optimizer": rule_of,
    "rates": _rates,
    "steps": lambda steps: min(checks.integer("steps", steps, least=0), _MOST_STEPS),
    "log_loss": lambda level: -math.inf if level is None else checks.finite("log_loss", level),
    "init": _init,
    "seed": lambda seed: checks.integer("seed", seed, least=0),
    "dtype": _dtype,
    "records": checked_records,
    "keep": checked_keep,
    "callback": _callback,
    "label_noise": lambda noise: checks.nonnegative("label_noise", noise),
}
