"""Muon."""

from __future__ import annotations

import dataclasses
import math

from ibfast._optimizers._bias import Bias, Settings, with_falling_steps
from ibfast._optimizers._built_in import BuiltIn
from ibfast._optimizers._rule import Rule
from ibfast._optimizers._steepest import steepest
from ibfast._util import checks
from ibfast._util.schedules import Schedule


@dataclasses.dataclass(frozen=True)
class Muon(BuiltIn):
    """Steepest descent in each layer's spectral norm, with momentum.

    A layer's step is the polar factor ``U @ V.T`` of its velocity, to about ten digits, without the
    singular values below 1e-10 of the largest. A vector counts as one column, and a layer of more
    axes as a matrix with its first axis for the rows. So a convolutional network's layers have a
    row for each channel, even if there is only one. Given separable data, full batches and steps
    that fall like ``step ** -0.5``, one layer tends to the widest margin in the spectral norm.

    Parameters
    ----------
    step_size : float or callable
        The spectral norm of each layer's step. It is not adjusted for the layer's shape.
    momentum : float
        The velocity is ``momentum * velocity + gradient``.
    nesterov : bool
        Step for ``gradient + momentum * velocity`` instead.
    weight_decay : float
        Decoupled, as for `AdamW`. If the run converges, no singular value ends above
        ``1 / weight_decay``.
    batch_size : int, optional
        As for `GD`.

    Examples
    --------
    >>> net, start = ib.FullyConnected(1, outputs=2), [np.zeros((2, 2))]
    >>> X, Y, rule = np.eye(2), np.diag([3, -0.5]), ib.Muon(0.1)
    >>> run = ib.train(net, X, Y, loss="squared", optimizer=rule, steps=1, init=start)
    >>> run.predictor.diagonal()
    array([ 0.1, -0.1])
    """

    step_size: Schedule
    _: dataclasses.KW_ONLY
    momentum: float = 0.95
    nesterov: bool = True
    weight_decay: float = 0.0
    batch_size: int | None = None

    def __post_init__(self) -> None:
        self._check(
            momentum=checks.fraction("momentum", self.momentum),
            nesterov=checks.flag("nesterov", self.nesterov),
            weight_decay=checks.nonnegative("weight_decay", self.weight_decay),
        )

    @classmethod
    def _bias(cls, settings: Settings) -> Bias:
        return with_falling_steps("Muon", settings, math.inf, True)

    def _rule(self) -> Rule:
        others = {"nesterov": self.nesterov, "weight_decay": self.weight_decay}
        return self._native(*steepest(math.inf, True, self.momentum, **others))
