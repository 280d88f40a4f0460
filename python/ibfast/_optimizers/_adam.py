"""Adam, and AdamW."""

from __future__ import annotations

import dataclasses

import numpy as np

from ibfast._optimizers._bias import Bias, Settings, with_falling_steps
from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._rule import Rule
from ibfast._util import checks
from ibfast._util.schedules import Schedule


@dataclasses.dataclass(frozen=True)
class Adam(BuiltIn):
    """Adam, as in `torch.optim.Adam`, but without underflow.

    Once the gradient falls below `eps`, Adam acts like gradient descent with momentum. With
    ``eps=0`` it never does. A network of one layer then tends to the widest margin in the infinity
    norm, given separable data, full batches and steps that fall like ``step ** -0.5``. With a
    constant step or with minibatches it can stay far from that.

    Parameters
    ----------
    step_size : float or callable
    betas : (float, float)
    eps : float
        In the units of the gradient of the summed loss. It may be 0.
    weight_decay, batch_size
        As for `GD`.

    Examples
    --------
    >>> X, y = ib.datasets.make_separable(32, 64)
    >>> rule = ib.Adam(0.01, betas=(0.5, 0.5), eps=0)
    >>> ib.train(ib.Diagonal(1), X, y, optimizer=rule).log_loss < -100
    True
    """

    step_size: Schedule
    _: dataclasses.KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    batch_size: int | None = None

    _decoupled = False

    def __post_init__(self) -> None:
        if np.shape(self.betas) != (2,):
            raise ValueError(f"betas is {self.betas!r}; expected two numbers")
        self._check(
            betas=tuple(checks.fraction("betas", value) for value in self.betas),
            eps=checks.nonnegative("eps", self.eps),
            weight_decay=checks.nonnegative("weight_decay", self.weight_decay),
        )

    @classmethod
    def _bias(cls, settings: Settings) -> Bias:
        if "eps" not in settings:
            return Bias()
        remark = (
            "Adam needs full batches and small enough steps, and acts more like sign descent "
            "until the gradient is below eps."
        )
        bias = Bias(2, remark, applies=not settings.get("batch_size"))
        if settings["eps"] == 0:
            bias = with_falling_steps("Adam with eps=0", settings, np.inf, False)
        return bias._replace(decay=0.0 if cls._decoupled else settings.get("weight_decay", 0.0))

    def _rule(self) -> Rule:
        added, decoupled = (0.0, self.weight_decay) if self._decoupled else (self.weight_decay, 0.0)
        settings = {"beta1": self.betas[0], "beta2": self.betas[1], "eps": self.eps}
        return self._native(
            "adam", settings | {"weight_decay": added, "decoupled": decoupled}, "moments"
        )


@dataclasses.dataclass(frozen=True)
class AdamW(Adam):
    """`Adam` with decoupled weight decay, as in `torch.optim.AdamW`.

    Each step first multiplies the weights by ``1 - step_size * weight_decay``. So they end in the
    box where no entry exceeds ``1 / weight_decay``.

    Examples
    --------
    >>> rule = ib.AdamW(0.01, weight_decay=1)
    >>> run = ib.train(ib.Diagonal(1), np.eye(2), [3, -2], loss="squared", optimizer=rule)
    >>> run.predictor.round(2)
    array([ 1., -1.])
    """

    weight_decay: float = dataclasses.field(default=0.01, kw_only=True)

    _decoupled = True
