"""The options of one run, checked."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ibfast._optimizers import Stepper, stepper_of
from ibfast._problem.criterion import checked_loss
from ibfast._problem.own_loss import Loss
from ibfast._util import checks
from ibfast.networks import Model
from ibfast.training._history import checked_keep, checked_records
from ibfast.training._problem import Init, Problem, pose
from ibfast.training._run import Run

_MOST_STEPS = 2**53
COPIES = 14  # of the weights, that a run holds


@dataclasses.dataclass(frozen=True)
class Options:
    """As `train` describes them."""

    loss: str | Loss
    stepper: Stepper
    steps: int
    level: float  # of the log loss, or minus infinity
    init: Init
    seed: int
    records: int | list[int]
    kept: set[str]
    test: object
    callback: Callable[[Run], object] | None
    sample_weight: ArrayLike | None
    label_noise: float

    def pose(self, net: Model, X: ArrayLike, y: ArrayLike) -> Problem:
        return pose(
            *(net, X, y, self.loss, self.init, self.seed),
            copies=COPIES,
            plainly=not self.stepper.in_any_basis,
            adaptive=self.stepper.in_changing_basis,
            sample_weight=self.sample_weight,
            label_noise=self.label_noise,
        )


def checked_options(net: Model, **given: Any) -> Options:
    """It takes every keyword of `train` but `threads` and `progress`."""
    stepper, level, callback = stepper_of(given["optimizer"]), given["log_loss"], given["callback"]
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is {callback!r:.40}; expected a function of the run so far")
    noise = checks.nonnegative("label_noise", given["label_noise"])
    if stepper.step_size is None and noise:
        raise ValueError(f"label_noise is {noise}, which needs a step_size, as in ib.GD(0.01)")
    return Options(
        loss=checked_loss(given["loss"]),
        stepper=stepper,
        steps=min(checks.integer("steps", given["steps"], least=0), _MOST_STEPS),
        level=-math.inf if level is None else checks.finite("log_loss", level),
        init=given["init"],
        seed=checks.integer("seed", given["seed"], least=0),
        records=checked_records(given["records"]),
        kept=checked_keep(given["keep"], net),
        test=given["test"],
        callback=callback,
        sample_weight=given["sample_weight"],
        label_noise=noise,
    )
