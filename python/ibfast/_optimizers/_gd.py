"""Gradient descent."""

from __future__ import annotations

import dataclasses

from ibfast._optimizers._bias import Bias, Settings
from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._rule import Rule
from ibfast._util import checks
from ibfast._util.schedules import Schedule


@dataclasses.dataclass(frozen=True)
class GD(BuiltIn):
    """Gradient descent on the loss summed over examples.

    Parameters
    ----------
    step_size : float or callable, optional
        A number, or a function of the step number counted from 0. By default each step is chosen
        by backtracking on the log of the loss plus any decay, and stays below the inverse of the
        local curvature unless it meets a kink. Where the limit depends on the path, as it does
        beyond two layers, such steps and `flow` can end at different stationary points. `momentum`
        and `batch_size` need a `step_size`.
    normalized : bool
        Divide the gradient by the loss. Plain steps slow down as the loss falls; these do not.
    momentum, weight_decay : float
        As in `torch.optim.SGD`. The loss that a run reports leaves the decay out.
    batch_size : int, optional
        Each epoch takes the examples in a new order. A batch's loss is scaled by N / batch_size,
        to estimate the whole sum.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> rule = ib.GD(0.001, momentum=0.9, batch_size=8)
    >>> ib.train(ib.Diagonal(2), X, y, optimizer=rule).margin > 0
    True
    """

    step_size: Schedule | None = None
    _: dataclasses.KW_ONLY
    normalized: bool = False
    momentum: float = 0.0
    weight_decay: float = 0.0
    batch_size: int | None = None

    _chooses_steps = True

    def __post_init__(self) -> None:
        self._check(
            normalized=checks.flag("normalized", self.normalized),
            momentum=checks.fraction("momentum", self.momentum),
            weight_decay=checks.nonnegative("weight_decay", self.weight_decay),
        )
        for name in ("momentum", "batch_size"):
            if self.step_size is None and getattr(self, name):
                raise ValueError(f"{name} is {getattr(self, name)}, which needs a step_size")

    @classmethod
    def _bias(cls, settings: Settings) -> Bias:
        if "weight_decay" not in settings:
            return Bias()
        chosen = settings.get("step_size", 1) is None
        # Beside a normalised gradient, decay is added to the log of the loss.
        decay = settings["weight_decay"] * (chosen or not settings.get("normalized"))
        remark = "" if chosen else "That needs small enough steps, with an infinite sum."
        return Bias(2, remark, any_model=True, decay=decay)

    def _rule(self) -> Rule:
        traits = {"in_any_basis": True, "entrywise": False}
        if self.step_size is None:
            decay = {"weight_decay": self.weight_decay} if self.weight_decay else {}
            title = "descent with decay" if decay else "descent"
            return self._native("automatic", decay, "step size", title, **traits)
        settings = {
            "momentum": self.momentum,
            "normalized": self.normalized,
            "weight_decay": self.weight_decay,
        }
        velocity = "normalised velocity" if self.normalized else "velocity"
        extras = " with momentum" if self.momentum else " with decay" if self.weight_decay else ""
        title = f"{'normalised' if self.normalized else 'plain'} descent{extras}"
        return self._native(
            "gradient descent", settings, velocity if self.momentum else None, title, **traits
        )
